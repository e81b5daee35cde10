package jobfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/glob"
)

// Upload is a local file that a job takes as an input.
type Upload struct {
	// Source is on this machine, and Path in the batch's folder.
	Source, Path string
	Size         int64
	Executable   bool
}

// LocalInput is a local file, folder or pattern that a job names.
type LocalInput struct {
	// From is as a plain job would have it: with no variables, and with wildcards unless they are escaped.
	From string `json:"from"`
	// Remote is what the job has in place of From.
	Remote string `json:"remote"`
	// Files has the Path of each Upload that it came to. Only an optional input may have none.
	Files []string `json:"files"`
}

// Path is Remote as a path in the batch's folder.
func (l LocalInput) Path() string { return pathOf(glob.Plain(l.Remote)) }

func pathOf(remote string) string { return path.Clean(strings.TrimPrefix(remote, batchScheme)) }

// Inputs gathers the local files that jobs name.
type Inputs struct {
	// Dir is what relative paths start from.
	Dir string
	// Folder is where in the batch's folder the files go.
	Folder string
	// Named has each input once, and Uploads each file, in the order in which they were named.
	Named   []LocalInput
	Uploads []Upload
	// EmptyFolders are those within the inputs. No Upload stands for them.
	EmptyFolders []string

	// named has the inputs so far, by their From.
	named map[string]LocalInput
	// walked has the files under each path in the batch that was already looked at.
	walked map[string][]string
	// listings has the names in each local folder that a pattern was matched against.
	listings map[string][]string
}

// Paths that start outside Dir get folders of their own, so that no two files get the same path.
const (
	homeSuffix = ".home"
	rootSuffix = ".root"
	upSuffix   = ".up"
)

// remoteFor returns the batch:// path to which a local path is uploaded.
func (in *Inputs) remoteFor(from string) string {
	folder, rest := in.Folder, path.Clean(filepath.ToSlash(from))
	if inHome, ok := strings.CutPrefix(rest+"/", "~/"); ok && from != "~" {
		folder += homeSuffix
		rest = inHome
	} else if filepath.IsAbs(from) {
		folder += rootSuffix
	}
	for rest == ".." || strings.HasPrefix(rest, "../") {
		folder += upSuffix
		rest = strings.TrimPrefix(rest[2:], "/")
	}
	remote := batchScheme + path.Join(folder, rest)
	if strings.HasSuffix(from, "/") {
		remote += "/"
	}
	return remote
}

// SourceOf returns the local file that would be uploaded to a path in the batch's folder.
func (in *Inputs) SourceOf(target string) string {
	folder, rest, _ := strings.Cut(target, "/")
	starts := strings.NewReplacer(homeSuffix, "~/", rootSuffix, "/", upSuffix, "../")
	start := starts.Replace(strings.TrimPrefix(folder, in.Folder))
	source, err := in.locate(start + rest)
	if err != nil {
		return start + rest
	}
	return source
}

// locate returns where on this machine a local input is.
func (in *Inputs) locate(from string) (string, error) {
	source := filepath.Clean(from)
	if inHome, ok := strings.CutPrefix(filepath.ToSlash(source)+"/", "~/"); ok && from != "~" {
		home, err := os.UserHomeDir()
		return filepath.Join(home, inHome), err
	}
	if filepath.IsAbs(source) {
		return source, nil
	}
	return filepath.Join(in.Dir, source), nil
}

// Add finds the files of one input. As in a job, from is taken for a file, or else a folder, or else a pattern.
func (in *Inputs) Add(from string, optional bool) (LocalInput, error) {
	if in.named == nil {
		in.named = map[string]LocalInput{}
		in.walked = map[string][]string{}
		in.listings = map[string][]string{}
	}
	input, known := in.named[from]
	if known && (optional || len(input.Files) > 0) {
		return input, nil
	}
	input = LocalInput{From: from, Remote: in.remoteFor(from)}
	files, err := in.find(input)
	_, isMissing := errors.AsType[missingError](err)
	if err != nil && !(isMissing && optional) {
		return LocalInput{}, err
	}
	input.Files = files
	in.named[from] = input
	in.Named = append(in.Named, input)
	return input, nil
}

// missingError means that there is nothing to upload, which is no fault of an optional input.
type missingError struct{ error }

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func cannotUpload(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot upload %q: %w", pathErr.Path, pathErr.Err)
	}
	return err
}

func (in *Inputs) find(input LocalInput) (files []string, _ error) {
	source, err := in.locate(glob.Plain(input.From))
	if err != nil {
		return nil, err
	}
	_, err = os.Stat(source)
	nothing := fmt.Errorf("the folder %q has no file to upload; have the command make it instead", source)
	switch {
	case !isAbsent(err):
		files, err = in.walk(source, input.Path(), nil)
	case glob.HasWildcard(input.From):
		nothing = fmt.Errorf("no file matches %q", source)
		files, err = in.findMatches(input.From)
	default:
		return nil, missingError{cannotUpload(err)}
	}
	if err == nil && len(files) == 0 {
		return nil, missingError{nothing}
	}
	return files, cannotUpload(err)
}

// walk adds a file, or those in a folder, and returns their paths in the batch. It follows links,
// since a job cannot.
func (in *Inputs) walk(source, target string, parents []fs.FileInfo) (files []string, _ error) {
	if files, ok := in.walked[target]; ok {
		return files, nil
	}
	info, err := os.Stat(source)
	if err != nil {
		return nil, err
	}
	switch {
	case info.Mode().IsRegular():
		files = []string{target}
		err = in.addFile(Upload{Source: source, Path: target, Size: info.Size(), Executable: info.Mode()&0o100 != 0})
	case !info.IsDir():
		err = fmt.Errorf("%q is neither a file nor a folder", source)
	case isAmong(info, parents):
		err = fmt.Errorf("%q is a link to a folder that contains it", source)
	default:
		files, err = in.walkFolder(source, target, append(parents, info))
	}
	if err != nil {
		return nil, err
	}
	in.walked[target] = files
	return files, nil
}

func isAmong(folder fs.FileInfo, parents []fs.FileInfo) bool {
	return slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, folder) })
}

func (in *Inputs) walkFolder(source, target string, parents []fs.FileInfo) (files []string, _ error) {
	entries, err := os.ReadDir(source)
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		in.EmptyFolders = append(in.EmptyFolders, source)
	}
	for _, entry := range entries {
		inside, err := in.walk(filepath.Join(source, entry.Name()), target+"/"+entry.Name(), parents)
		if err != nil {
			return nil, err
		}
		files = append(files, inside...)
	}
	return files, nil
}

// addFile opens the file once now, so that one which cannot be read is found before a batch is created.
func (in *Inputs) addFile(u Upload) error {
	if err := filecopy.CheckFilePath(u.Path); err != nil {
		return err
	}
	file, err := os.Open(u.Source)
	if err != nil {
		return err
	}
	in.Uploads = append(in.Uploads, u)
	return file.Close()
}

package jobfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/decode"
)

// Upload is a local file that a job takes as an input.
type Upload struct {
	// Source is on this machine, and Path in the batch's folder.
	Source, Path string
	Size         int64
	Executable   bool
	Changed      time.Time
}

// Inputs gathers the local files that jobs name.
type Inputs struct {
	// Dir is what relative paths start from.
	Dir string
	// Folder is where in the batch's folder the files go.
	Folder string
	// Uploads has each file once, in the order in which they were named.
	Uploads []Upload
	seen    map[string]bool
}

// InputVarPrefix and an input's index name the variable that an array's items may get for its path.
const InputVarPrefix = "SHEAF_INPUT_"

const batchScheme = "batch://"

func isRemote(from string) bool { return from == "" || strings.Contains(from, "://") }

// HasLocalInputs reports whether the job has an input that is, or may expand to, a local path.
func (v Value) HasLocalInputs() bool {
	return slices.ContainsFunc(v.inputs(), func(c batch.FileCopy) bool { return !isRemote(c.From) })
}

// inputs leaves a faulty list for the server to report.
func (v Value) inputs() (copies []batch.FileCopy) {
	if list := v.member("input_files"); list == nil || json.Unmarshal(list, &copies) != nil {
		return nil
	}
	return copies
}

// Rewrite points a job's local inputs at the batch's folder, and adds them to Uploads. Its error
// has faults with pointers into the job.
func (in *Inputs) Rewrite(job Value) (Value, error) {
	if !job.HasLocalInputs() {
		return job, nil
	}
	spec, err := decode.Spec(job.JSON)
	if err != nil {
		return job, err
	}
	var faults batch.Faults
	copies, elements := spec.InputFiles, elementsOf(spec, &faults)
	for i := 0; i < len(copies) && faults.Len() == 0; i++ {
		from, err := in.rewrite(copies[i].From, elements, InputVarPrefix+strconv.Itoa(i))
		if copies[i].From = from; err != nil {
			faults.Addf(fmt.Sprintf("/input_files/%d/from", i), "%v", err)
		}
	}
	if faults.Len() > 0 {
		return job, faults.Err()
	}
	list, _ := json.Marshal(copies)
	if job = job.with("input_files", list); elements != nil && elements.changed {
		array, _ := json.Marshal(map[string]any{"items": elements.items})
		job = job.with("array", array)
	}
	return job, nil
}

// elements has the variables of an array's jobs.
type elements struct {
	env map[string]string
	// items has a nil for each element of a counted array.
	items   []map[string]string
	changed bool
}

func elementsOf(spec *batch.Spec, faults *batch.Faults) *elements {
	if spec.Array == nil {
		return nil
	}
	// The server refuses an array beyond these bounds.
	count := min(max(spec.Array.Len(), 0), batch.DefaultLimits().IDsPerBatch)
	e := &elements{env: valuesOf(spec.Env), items: make([]map[string]string, count)}
	for i, raw := range spec.Array.Items[:min(len(spec.Array.Items), len(e.items))] {
		var own batch.Faults
		e.items[i] = valuesOf(decode.Item(nil, raw, &own))
		faults.Merge("/array/items/"+strconv.Itoa(i), &own)
	}
	return e
}

func valuesOf(vars []batch.Var) map[string]string {
	values := make(map[string]string, len(vars))
	for _, v := range vars {
		values[v.Name] = v.Value
	}
	return values
}

func (e *elements) expand(text string, index int) (string, error) {
	return batch.Path{Text: &text}.Expand(func(name string) (string, bool) {
		if name == batch.ArrayIndexVar {
			return strconv.Itoa(index), true
		}
		if value, ok := e.items[index][name]; ok {
			return value, true
		}
		value, ok := e.env[name]
		return value, ok
	})
}

// rewrite keeps an array's path as one pattern where it can. Where the values bring their own "..",
// root or bucket, each item gets its path in the spare variable.
func (in *Inputs) rewrite(from string, e *elements, spare string) (string, error) {
	if isRemote(from) {
		return from, nil
	}
	if e == nil || !strings.Contains(from, "${") {
		return in.add(from)
	}
	pattern, remotes := in.remoteFor(from), make([]string, len(e.items))
	patternFits, anyLocal := true, false
	for i := range e.items {
		own, err := e.expand(from, i)
		if remotes[i] = own; err == nil && !isRemote(own) {
			anyLocal = true
			remotes[i], err = in.add(own)
		}
		if err != nil {
			return "", fmt.Errorf("for element %d: %w", i, err)
		}
		byPattern, _ := e.expand(pattern, i)
		patternFits = patternFits && byPattern == remotes[i]
	}
	switch {
	case !anyLocal:
		return from, nil
	case patternFits:
		return pattern, nil
	}
	for i, remote := range remotes {
		if e.items[i] == nil {
			e.items[i] = map[string]string{}
		}
		e.items[i][spare], e.changed = remote, true
	}
	return "${" + spare + "}", nil
}

// remoteFor gives paths that start outside Dir folders of their own, so that no two files meet.
func (in *Inputs) remoteFor(from string) string {
	folder, rest := in.Folder, path.Clean(filepath.ToSlash(from))
	if inHome, ok := strings.CutPrefix(rest, "~/"); ok {
		folder, rest = folder+".home", inHome
	} else if filepath.IsAbs(from) {
		folder += ".root"
	}
	for rest == ".." || strings.HasPrefix(rest, "../") {
		folder, rest = folder+".up", strings.TrimPrefix(rest[2:], "/")
	}
	remote := batchScheme + path.Join(folder, rest)
	if strings.HasSuffix(from, "/") {
		remote += "/"
	}
	return remote
}

func (in *Inputs) add(from string) (remote string, err error) {
	source := filepath.Clean(from)
	if inHome, ok := strings.CutPrefix(filepath.ToSlash(source), "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		source = filepath.Join(home, inHome)
	} else if !filepath.IsAbs(source) {
		source = filepath.Join(in.Dir, source)
	}
	remote = in.remoteFor(from)
	found, err := in.walk(source, path.Clean(strings.TrimPrefix(remote, batchScheme)), nil)
	switch pathErr, _ := errors.AsType[*fs.PathError](err); {
	case pathErr != nil:
		return "", fmt.Errorf("cannot upload %q: %w", pathErr.Path, pathErr.Err)
	case err == nil && !found:
		return "", fmt.Errorf("the folder %q has no file to upload", source)
	}
	return remote, err
}

// walk follows links, since a job cannot. It reports whether there is any file.
func (in *Inputs) walk(source, target string, parents []fs.FileInfo) (found bool, _ error) {
	if found, ok := in.seen[target]; ok {
		return found, nil
	}
	info, err := os.Stat(source)
	switch {
	case err != nil:
	case info.Mode().IsRegular():
		found, err = true, in.addFile(Upload{source, target, info.Size(), info.Mode()&0o100 != 0, info.ModTime()})
	case !info.IsDir():
		err = fmt.Errorf("%q is neither a file nor a folder", source)
	case slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
		err = fmt.Errorf("%q is a link to a folder that contains it", source)
	default:
		var entries []fs.DirEntry
		entries, err = os.ReadDir(source)
		for i := 0; i < len(entries) && err == nil; i++ {
			var inside bool
			inside, err = in.walk(filepath.Join(source, entries[i].Name()), target+"/"+entries[i].Name(), append(parents, info))
			found = found || inside
		}
	}
	if err != nil {
		return false, err
	}
	if in.seen == nil {
		in.seen = map[string]bool{}
	}
	in.seen[target] = found
	return found, nil
}

// addFile tries the file now, so that no batch is left open for want of it.
func (in *Inputs) addFile(u Upload) error {
	if err := batch.CheckFilePath(u.Path); err != nil {
		return err
	}
	file, err := os.Open(u.Source)
	if err != nil {
		return err
	}
	in.Uploads = append(in.Uploads, u)
	return file.Close()
}

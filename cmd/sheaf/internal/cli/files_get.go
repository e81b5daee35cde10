package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
)

// placeFolder returns where a folder goes: it gets the name base within dir. Only the spelling of
// local decides that, and not what exists, so the same command always means the same place.
func placeFolder(source, local string) (dir, base string) {
	_, last := filepath.Split(local)
	if last == "" || last == "." || last == ".." {
		return local, path.Base(source)
	}
	return local, "."
}

// placeFile is placeFolder for a single file, which cannot take the place of a folder and so goes into it.
func placeFile(source, local string) (dir, base string) {
	dir, base = filepath.Split(local)
	info, err := os.Stat(local)
	if base == "" || err == nil && info.IsDir() {
		return local, path.Base(source)
	}
	return cmp.Or(dir, "."), base
}

// downloader is one run of files get. Jobs choose the names and the links, so it writes only
// through root, and never through a link.
type downloader struct {
	*session
	folder client.Folder
	// source is the path in the batch, and base its name within root.
	source, base string
	root         *os.Root

	// placed has each name in root that belongs to the download, with true for a folder.
	placed map[string]bool
	// printing lets one copy at a time print its name.
	printing sync.Mutex
}

func (s *session) download(folder client.Folder, name string, rest []string) error {
	local := "."
	if len(rest) > 0 {
		local = rest[0]
	}
	if local == "" {
		return errors.New("LOCAL is empty")
	}
	d := &downloader{session: s, folder: folder, source: strings.TrimSuffix(name, "/"), placed: map[string]bool{}}
	defer d.close()

	copies := newCopyGroup(s.ctx)
	links, err := d.startCopies(copies, name, local)
	copyErr := copies.wait()
	if err := cmp.Or(copyErr, err); err != nil {
		return err
	}
	if d.root == nil { // The folder is empty.
		if err := d.open(placeFolder(d.source, local)); err != nil {
			return err
		}
		if err := d.makeFolder(d.base); err != nil {
			return err
		}
	}
	for _, link := range links {
		if err := d.report(link, d.saveLink(link)); err != nil {
			return err
		}
	}
	d.noteOtherFiles()
	return nil
}

func (d *downloader) open(dir, base string) (err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	d.base = base
	d.root, err = os.OpenRoot(dir)
	return err
}

func (d *downloader) close() {
	if d.root != nil {
		d.root.Close()
	}
}

// startCopies makes the folders and starts to copy the files. It returns the links, which are made last.
func (d *downloader) startCopies(copies *copyGroup, name, local string) (links []client.Entry, _ error) {
	for entry, err := range d.entriesAt(d.folder, name) {
		if err != nil {
			return nil, err
		}
		if d.root == nil {
			place := placeFolder
			if entry.Path == d.source {
				place = placeFile
			}
			if err := d.open(place(d.source, local)); err != nil {
				return nil, err
			}
		}
		target := d.target(entry)
		if entry.IsFolder {
			if err := d.report(entry, d.makeFolder(target)); err != nil {
				return nil, err
			}
			continue
		}
		if err := d.makeFolder(filepath.Dir(target)); err != nil {
			return nil, d.report(entry, err)
		}
		d.placed[target] = false
		if entry.Link != "" {
			links = append(links, entry)
			continue
		}
		save := func(ctx context.Context) error { return d.report(entry, d.saveFile(ctx, entry)) }
		if !copies.start(entry.Size, save) {
			break
		}
	}
	return links, nil
}

// target is an entry's name within root.
func (d *downloader) target(entry client.Entry) string {
	return filepath.Join(d.base, filepath.FromSlash(strings.TrimPrefix(entry.Path, d.source)))
}

// localPath is a name within root as the user would write it.
func (d *downloader) localPath(name string) string {
	return filepath.Join(d.root.Name(), name)
}

// report prints where an entry went or, given an error, returns it with the entry's path.
func (d *downloader) report(entry client.Entry, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", entry.Path, err)
	}
	d.printing.Lock()
	defer d.printing.Unlock()
	return d.print(entryForJSON(entry), func() { d.printf("%s", clean(d.localPath(d.target(entry)))) })
}

// makeFolder makes a folder and its parents. Unlike MkdirAll, it takes no link for a folder.
func (d *downloader) makeFolder(name string) error {
	if name == "." || d.placed[name] {
		return nil
	}
	if err := d.makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	mkdirErr := d.root.Mkdir(name, 0o777)
	info, err := d.root.Lstat(name)
	switch {
	case err != nil:
		return cmp.Or(mkdirErr, err)
	case !info.IsDir():
		return fmt.Errorf("%s must be a folder, but is a link or a file; move it away", d.localPath(name))
	}
	d.placed[name] = true
	return nil
}

// replace calls create with a temporary name, and then renames what that made to target.
// So target is never half written, and a link that was there is replaced and not followed.
func (d *downloader) replace(target string, create func(temporary string) error) error {
	info, err := d.root.Lstat(target)
	if err == nil && info.IsDir() {
		return fmt.Errorf("the folder %s is in the way; move it away", d.localPath(target))
	}
	temporary := filepath.Join(filepath.Dir(target), ".sheaf-"+rand.Text())
	if err := create(temporary); err != nil {
		_ = d.root.Remove(temporary)
		return err
	}
	if err := d.root.Rename(temporary, target); err != nil {
		_ = d.root.Remove(temporary)
		return err
	}
	return nil
}

func (d *downloader) saveLink(link client.Entry) error {
	return d.replace(d.target(link), func(temporary string) error { return d.root.Symlink(link.Link, temporary) })
}

func (d *downloader) saveFile(ctx context.Context, file client.Entry) error {
	return d.replace(d.target(file), func(temporary string) error { return d.write(ctx, file.File, temporary) })
}

func (d *downloader) write(ctx context.Context, file batch.File, name string) error {
	content, err := d.folder.Open(ctx, file.Path)
	if err != nil {
		return err
	}
	defer content.Close()
	mode := fs.FileMode(0o666)
	if file.Executable {
		mode = 0o777
	}
	out, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	err = errors.Join(err, out.Close())
	if err != nil || file.ModifiedAt == nil {
		return err
	}
	return d.root.Chtimes(name, time.Time{}, *file.ModifiedAt)
}

// noteOtherFiles names what the downloaded folders hold beside the download. It may be left from an
// earlier one and pass for a result of this batch, but it may as well be the user's, so it stays.
func (d *downloader) noteOtherFiles() {
	// The user's own files are to be expected in the current folder.
	if d.base == "." && filepath.Clean(d.root.Name()) != "." {
		d.placed["."] = true
	}
	var others []string
	for _, folder := range slices.Sorted(maps.Keys(d.placed)) {
		if !d.placed[folder] {
			continue
		}
		entries, _ := fs.ReadDir(d.root.FS(), filepath.ToSlash(folder)) // A folder may be writable and not readable.
		for _, entry := range entries {
			name := filepath.Join(folder, entry.Name())
			if _, ours := d.placed[name]; !ours {
				others = append(others, d.localPath(name))
			}
		}
	}
	if len(others) > 0 {
		d.notef("Not from this download, and left in place: %s.", clean(firstFew(others, ", ")))
	}
}

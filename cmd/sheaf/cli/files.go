package cli

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
)

func (a *app) filesCommand() *cobra.Command {
	cmd := a.inFolder("files BATCH [PATH]", "List a batch's files, or those under a path", func(s *session, folder client.Folder, name string, _ []string) error {
		return lister[batch.File]{headings: []any{"SIZE", "WRITTEN", "PATH"}, cells: func(f batch.File) []any {
			return []any{f.Size, when(&f.WrittenAt), f.Path}
		}}.print(s, s.filesAt(folder, name))
	})
	cmd.AddCommand(
		a.inFolder("cat BATCH PATH", "Print a file", func(s *session, folder client.Folder, name string, _ []string) error {
			content, err := folder.Open(s.ctx, name)
			if err != nil {
				return err
			}
			defer content.Close()
			return s.copyText(content, false)
		}),
		a.inFolder("get BATCH PATH [LOCAL]", "Download a file or a folder; the PATH . is all of them", (*session).download),
		a.inFolder("put BATCH PATH LOCAL", "Upload a local file to a path", (*session).uploadOne),
	)
	return cmd
}

// inFolder is define for a command whose arguments begin with a batch and a path in its folder.
func (a *app) inFolder(use, short string, run func(s *session, folder client.Folder, name string, rest []string) error) *cobra.Command {
	return a.define(use, short, func(s *session, args []string) error {
		batchID, err := parseID("batch", args[0])
		if err != nil {
			return err
		}
		var name string
		if len(args) > 1 && args[1] != "." {
			name = strings.TrimPrefix(args[1], "batch://")
		}
		return run(s, s.client.BatchFiles(batchID), name, args[min(2, len(args)):])
	})
}

// filesAt yields the files under a folder, or else the one file of that name.
func (s *session) filesAt(folder client.Folder, name string) func(func(batch.File, error) bool) {
	return func(yield func(batch.File, error) bool) {
		for file, err := range folder.List(s.ctx, name) {
			if batch.CodeOf(err) == batch.CodeNotFound && name != "" && !strings.HasSuffix(name, "/") {
				parent, _ := path.Split(name)
				for sibling, siblingErr := range folder.List(s.ctx, parent) {
					if siblingErr == nil && sibling.Path == name {
						file, err = sibling, nil
						break
					}
				}
			}
			if !yield(file, err) {
				return
			}
		}
	}
}

// download follows cp: a file or folder goes into LOCAL if that is a folder, and otherwise becomes it.
func (s *session) download(folder client.Folder, name string, rest []string) error {
	local, source := ".", strings.TrimSuffix(name, "/")
	if len(rest) > 0 {
		local = rest[0]
	}
	dir, base := filepath.Split(local)
	if info, err := os.Stat(local); err == nil && info.IsDir() || base == "" || source == "" {
		dir, base = local, path.Base(source)
	}
	dir = cmp.Or(dir, ".")
	for file, err := range s.filesAt(folder, name) {
		if err != nil {
			return err
		}
		to := filepath.Join(base, filepath.FromSlash(strings.TrimPrefix(file.Path, source)))
		if err := s.save(folder, file, dir, to); err != nil {
			return fmt.Errorf("%s: %w", file.Path, err)
		}
		if err := s.print(file, func() { s.printf("%s", clean(filepath.Join(dir, to))) }); err != nil {
			return err
		}
	}
	return nil
}

// save writes a file whole or not at all, and never outside dir, since jobs choose the names.
func (s *session) save(folder client.Folder, file batch.File, dir, to string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	content, err := folder.Open(s.ctx, file.Path)
	if err != nil {
		return err
	}
	defer content.Close()
	partial, mode := filepath.Join(filepath.Dir(to), ".sheaf-"+rand.Text()), fs.FileMode(0o666)
	if file.Executable {
		mode = 0o777
	}
	out, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer func() { _ = root.Remove(partial) }()
	_, err = io.Copy(out, content)
	if err = errors.Join(err, out.Close()); err != nil {
		return err
	}
	return root.Rename(partial, to)
}

func (s *session) uploadOne(folder client.Folder, name string, rest []string) error {
	content, err := os.Open(rest[0])
	if err != nil {
		return err
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return fmt.Errorf("%s is a folder; put takes one file", rest[0])
	}
	if name == "" || strings.HasSuffix(name, "/") {
		name += info.Name()
	}
	file, err := folder.Put(s.ctx, name, content, client.PutOptions{Executable: info.Mode()&0o100 != 0})
	return s.result(file, err, func() { s.printf("batch://%s has %s.", clean(file.Path), count(file.Size, "byte")) })
}

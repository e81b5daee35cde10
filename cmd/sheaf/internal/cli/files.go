package cli

import (
	"fmt"
	"iter"
	"os"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
)

func (cs *commandSet) filesCommand() *cobra.Command {
	const listing = "List a batch's files, or those under a path"
	get := cs.defineInFolder("get BATCH PATH [LOCAL]",
		"Download a file or a folder; the PATH . is all of them", (*session).download)
	get.Long = get.Short + ".\n\n" +
		"A folder's files go straight into LOCAL, whether or not that exists. If LOCAL is left out, is . or ends\n" +
		"in a slash, the folder keeps its own name there. Files of the same name are replaced, and no other is removed."
	cmd := cs.defineInFolder("files BATCH [PATH]", listing, (*session).listFiles)
	cmd.AddCommand(
		cs.defineInFolder("ls BATCH [PATH]", listing, (*session).listFiles),
		cs.defineInFolder("cat BATCH PATH", "Print a file", (*session).printFile),
		get,
		cs.defineInFolder("put BATCH PATH LOCAL", "Upload a local file to a path", (*session).uploadOne),
	)
	return cmd
}

// defineInFolder is define for a command whose arguments begin with a batch and a path in its folder.
func (cs *commandSet) defineInFolder(
	use, short string, run func(s *session, folder client.Folder, name string, rest []string) error,
) *cobra.Command {
	return cs.define(use, short, func(s *session, args []string) error {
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

func (s *session) printFile(folder client.Folder, name string, _ []string) error {
	content, err := folder.Open(s.ctx, name)
	if err != nil {
		return err
	}
	defer content.Close()
	return s.copyText(content, false)
}

func (s *session) listFiles(folder client.Folder, name string, _ []string) error {
	cells := func(e client.Entry) []any {
		switch {
		case e.IsFolder:
			return []any{"", "", e.Path + "/"}
		case e.Link != "":
			return []any{"", "", e.Path + " -> " + e.Link}
		}
		return []any{e.Size, formatTime(&e.WrittenAt), e.Path}
	}
	list := lister[client.Entry]{headings: []any{"SIZE", "WRITTEN", "PATH"}, cells: cells, forJSON: entryForJSON}
	return list.print(s, s.entriesAt(folder, name))
}

func entryForJSON(e client.Entry) any {
	switch {
	case e.IsFolder:
		return struct {
			Path   string `json:"path"`
			Folder bool   `json:"folder"`
		}{e.Path, true}
	case e.Link != "":
		return batch.Link{Path: e.Path, Target: e.Link}
	}
	return e.File
}

// entriesAt yields the entries under a folder, or else the one file or link of that name.
func (s *session) entriesAt(folder client.Folder, name string) iter.Seq2[client.Entry, error] {
	return func(yield func(client.Entry, error) bool) {
		for entry, err := range folder.Entries(s.ctx, name) {
			if batch.CodeOf(err) == batch.CodeNotFound && name != "" && !strings.HasSuffix(name, "/") {
				entry, err = s.findEntry(folder, name, err)
			}
			if !yield(entry, err) {
				return
			}
		}
	}
}

// findEntry looks for a file or a link in the listing of its parent. It returns notFound if there is none.
func (s *session) findEntry(folder client.Folder, name string, notFound error) (client.Entry, error) {
	parent, _ := path.Split(name)
	for entry, err := range folder.Entries(s.ctx, parent) {
		if batch.CodeOf(err) == batch.CodeNotFound || entry.Path > name {
			break
		}
		if err != nil || entry.Path == name {
			return entry, err
		}
	}
	return client.Entry{}, notFound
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

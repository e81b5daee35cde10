package cli

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/jobfile"
)

// earlierUpload is what a batch has of some local inputs.
type earlierUpload struct {
	folder client.Folder
	// record is nil if nothing was uploaded yet, or if the uploader kept no record.
	record *uploadRecord
	stored map[string]batch.File
	// complete is false if the upload may have had more files than the record and the store show.
	complete bool
}

// findEarlierUpload lists the folders that the inputs go to. Jobs' outputs are elsewhere, and are not read.
func findEarlierUpload(
	ctx context.Context, folder client.Folder, record *uploadRecord, inputs []jobfile.LocalInput,
) (*earlierUpload, error) {
	tops := map[string]bool{}
	for _, input := range inputs {
		top, _, _ := strings.Cut(input.Path(), "/")
		tops[top] = true
	}
	e := &earlierUpload{folder: folder, record: record, stored: map[string]batch.File{}, complete: true}
	for top := range tops {
		for file, err := range folder.List(ctx, top) {
			if batch.CodeOf(err) == batch.CodeNotFound {
				break
			}
			if err != nil {
				return nil, err
			}
			e.stored[file.Path] = file
		}
	}
	return e, nil
}

// paths returns the files of the upload: those of its record or, without one, those stored within the inputs.
func (e *earlierUpload) paths(inputs []jobfile.LocalInput) []string {
	if e.record != nil {
		return slices.Sorted(maps.Keys(e.record.Files))
	}
	named := map[string]bool{}
	for _, input := range inputs {
		named[input.Path()] = true
	}
	isOutside := func(name string) bool {
		for name != "." && !named[name] {
			name = path.Dir(name)
		}
		return name == "."
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.stored)), isOutside)
}

// change is one file that is not as it was uploaded.
type change struct {
	// path is in the batch, and text for the user.
	path, text string
}

func describeChanges(changes []change) []string {
	texts := make([]string, len(changes))
	for i, c := range changes {
		texts[i] = c.text
	}
	return texts
}

// changes finds how the local files in now, which u has digested, differ from the upload. before is the paths
// that the upload had.
func (e *earlierUpload) changes(
	ctx context.Context, u *uploader, before []string, now []jobfile.Upload,
) ([]change, error) {
	uploaded := map[string]bool{}
	for _, name := range before {
		uploaded[name] = true
	}
	changes := make([]change, len(now))
	err := u.eachFile(ctx, now, "files compared", func(ctx context.Context, i int) error {
		file := now[i]
		same, err := e.holds(ctx, file, u.digests[file.Path])
		if err != nil || same {
			return err
		}
		switch {
		case uploaded[file.Path]:
			changes[i] = change{file.Path, file.Source + " has changed"}
		case e.complete:
			changes[i] = change{file.Path, file.Source + " was added"}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, file := range now {
		delete(uploaded, file.Path)
	}
	for _, name := range slices.Sorted(maps.Keys(uploaded)) {
		changes = append(changes, change{name, u.inputs.SourceOf(name) + " was removed"})
	}
	return slices.DeleteFunc(changes, func(c change) bool { return c == change{} }), nil
}

// holds reports whether the upload has a file as it is now. Where the record does not say so, the
// stored file decides, since `files put` may have replaced it.
func (e *earlierUpload) holds(ctx context.Context, file jobfile.Upload, digest fileDigest) (bool, error) {
	if e.record != nil && e.record.Files[file.Path] == digest {
		return true, nil
	}
	stored, ok := e.stored[file.Path]
	if !ok || stored.Size != file.Size || stored.Executable != file.Executable {
		return false, nil
	}
	content, err := e.folder.Open(ctx, file.Path)
	if err != nil {
		return false, err
	}
	defer content.Close()
	sum, err := sha256Of(ctx, content)
	return sum == digest.SHA256, err
}

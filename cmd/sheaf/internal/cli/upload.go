package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/jobfile"
)

const uploadsFolder = "uploads"

// laterUploadsFolder keeps new files from replacing those that a batch's earlier jobs will read.
// The same key gives the same folder.
func laterUploadsFolder(key string) string {
	sum := sha256.Sum256([]byte(cmp.Or(key, rand.Text())))
	return fmt.Sprintf("%s-%x", uploadsFolder, sum[:6])
}

// uploader sends the local inputs of one command to one folder of a batch.
type uploader struct {
	*session
	inputs jobfile.Inputs
	bar    *progressBar

	// digests has the content of the files that have been read, by their paths in the batch.
	digests map[string]fileDigest
	sent    []jobfile.Upload
}

func (s *session) newUploader(dir, folder string, bar *progressBar) *uploader {
	inputs := jobfile.Inputs{Dir: dir, Folder: folder}
	return &uploader{session: s, inputs: inputs, bar: bar, digests: map[string]fileDigest{}}
}

// sendAll uploads the inputs of jobs that are not committed yet. Under a key it sends only what an
// earlier run has not stored, so it replaces no file.
func (u *uploader) sendAll(ctx context.Context, batchID int64, key string) error {
	if err := u.digest(ctx, u.inputs.Uploads); err != nil {
		return err
	}
	earlier := &earlierUpload{}
	if key != "" {
		var err error
		earlier, err = u.compareWithKey(ctx, batchID, key, false)
		if err != nil {
			return err
		}
	}
	// The record goes first, so that another run with this key is held to the same content even
	// while the files are on their way.
	if err := u.saveRecord(ctx, batchID); err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(u.inputs.Uploads), func(file jobfile.Upload) bool {
		_, isStored := earlier.stored[file.Path]
		return isStored
	})
	return u.send(ctx, batchID, missing)
}

// sendNew uploads the files that were added to the inputs since its last call.
func (u *uploader) sendNew(ctx context.Context, batchID int64) error {
	files := u.inputs.Uploads[len(u.sent):]
	if err := u.digest(ctx, files); err != nil {
		return err
	}
	return u.send(ctx, batchID, files)
}

// checkRepeat fails unless the inputs are those of the jobs that the key has already committed.
func (u *uploader) checkRepeat(ctx context.Context, batchID int64, key string) error {
	if err := u.digest(ctx, u.inputs.Uploads); err != nil {
		return err
	}
	_, err := u.compareWithKey(ctx, batchID, key, true)
	return err
}

// compareWithKey returns what earlier runs with the key have uploaded, or an error if the inputs differ from that.
func (u *uploader) compareWithKey(
	ctx context.Context, batchID int64, key string, committed bool,
) (*earlierUpload, error) {
	folder := u.client.BatchFiles(batchID)
	record, err := readRecord(ctx, folder, recordPath(u.inputs.Folder))
	if err != nil {
		return nil, err
	}
	earlier, err := findEarlierUpload(ctx, folder, record, u.inputs.Named)
	if err != nil {
		return nil, err
	}
	earlier.complete = committed || record != nil
	changes, err := earlier.changes(ctx, u, earlier.paths(u.inputs.Named), u.inputs.Uploads)
	if err != nil || len(changes) == 0 {
		return earlier, err
	}
	// It is no *client.Error, since Submit would give that its own words, which name no file.
	return nil, fmt.Errorf(
		"%s: the key %s was used for batch %d with other local inputs: %s. Restore them, or use a new key",
		batch.CodeKeyReused, batch.Quote(key), batchID, clean(firstFew(describeChanges(changes), "; ")))
}

// eachFile calls do for several files at a time, and shows the progress with a text.
func (u *uploader) eachFile(
	ctx context.Context, files []jobfile.Upload, text string, do func(context.Context, int) error,
) error {
	copies := newCopyGroup(ctx)
	var done atomic.Int64
	u.bar.show(0, int64(len(files)), text)
	for i, file := range files {
		started := copies.start(file.Size, func(ctx context.Context) error {
			if err := do(ctx, i); err != nil {
				return err
			}
			u.bar.show(done.Add(1), int64(len(files)), text)
			return nil
		})
		if !started {
			break
		}
	}
	return copies.wait()
}

// digest reads the files and adds them to digests.
func (u *uploader) digest(ctx context.Context, files []jobfile.Upload) error {
	sums := make([]string, len(files))
	err := u.eachFile(ctx, files, "files read", func(ctx context.Context, i int) error {
		content, err := os.Open(files[i].Source)
		if err != nil {
			return err
		}
		defer content.Close()
		sums[i], err = sha256Of(ctx, content)
		return err
	})
	if err != nil {
		return err
	}
	for i, file := range files {
		u.digests[file.Path] = fileDigest{SHA256: sums[i], Executable: file.Executable}
	}
	return nil
}

func (u *uploader) send(ctx context.Context, batchID int64, files []jobfile.Upload) error {
	err := u.eachFile(ctx, files, "files uploaded", func(ctx context.Context, i int) error {
		if err := putFile(ctx, u.client.BatchFiles(batchID), files[i]); err != nil {
			return fmt.Errorf("uploading %s: %w", clean(files[i].Source), err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	u.sent = append(u.sent, files...)
	return nil
}

func putFile(ctx context.Context, folder client.Folder, file jobfile.Upload) error {
	content, err := os.Open(file.Source)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = folder.Put(ctx, file.Path, content, client.PutOptions{Executable: file.Executable})
	return err
}

// noteEmptyFolders names what an uploaded folder arrives without, since only files can be uploaded.
func (u *uploader) noteEmptyFolders() {
	if folders := u.inputs.EmptyFolders; len(folders) > 0 {
		u.notef("Empty folders are not uploaded: %s.", clean(firstFew(folders, ", ")))
	}
}

// describeUploads returns a text such as "2 files (1.5M)".
func describeUploads(uploads []jobfile.Upload) string {
	var size int64
	for _, u := range uploads {
		size += u.Size
	}
	return fmt.Sprintf("%s (%s)", count(len(uploads), "file"), roundedBytes(size))
}

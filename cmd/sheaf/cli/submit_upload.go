package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/jobfile"
)

const (
	uploadsFolder = "uploads"
	// requestsAtOnce is for uploads and replacements.
	requestsAtOnce = 4
	// clockDoubt is how far this machine's clock may be behind the server's.
	clockDoubt = 5 * time.Minute
)

// laterUploadsFolder keeps new files from replacing those that a batch's earlier jobs will read.
// The same key gives the same folder.
func laterUploadsFolder(key string) string {
	sum := sha256.Sum256([]byte(cmp.Or(key, rand.Text())))
	return fmt.Sprintf("%s-%x", uploadsFolder, sum[:6])
}

func (s *session) upload(ctx context.Context, batchID int64, uploads []jobfile.Upload, bar *progressBar) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	var mu sync.Mutex
	var done int64
	bar.show(0, int64(len(uploads)), "files uploaded")
	for _, u := range uploads {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			file, err := os.Open(u.Source)
			if err != nil {
				return err
			}
			defer file.Close()
			if _, err := s.client.BatchFiles(batchID).Put(groupCtx, u.Path, file, client.PutOptions{Executable: u.Executable}); err != nil {
				return fmt.Errorf("uploading %s: %w", clean(u.Source), err)
			}
			mu.Lock()
			defer mu.Unlock()
			done++
			bar.show(done, int64(len(uploads)), "files uploaded")
			return nil
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// stillToUpload leaves out what an interrupted submission stored: a file of the same size, which
// has not been changed since before the batch was made.
func (s *session) stillToUpload(ctx context.Context, batchID int64, uploads []jobfile.Upload) (left []jobfile.Upload, _ error) {
	status, err := s.client.Batch(ctx, batchID)
	if err != nil {
		return nil, err
	}
	stored := map[string]batch.File{}
	for file, err := range s.client.BatchFiles(batchID).List(ctx, "") {
		if err != nil {
			return nil, err
		}
		stored[file.Path] = file
	}
	for _, u := range uploads {
		file, ok := stored[u.Path]
		if !ok || file.Size != u.Size || file.Executable != u.Executable || u.Changed.After(status.CreatedAt.Add(-clockDoubt)) {
			left = append(left, u)
		}
	}
	return left, nil
}

// describeUploads is such as "2 files (1.5M)".
func describeUploads(uploads []jobfile.Upload) string {
	var size int64
	for _, u := range uploads {
		size += u.Size
	}
	return fmt.Sprintf("%s (%s)", count(len(uploads), "file"), roughBytes(size))
}

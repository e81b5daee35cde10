package transfer

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path"

	"example.com/sheaf/batch"
)

var errEnough = errors.New("no more files are wanted")

// ExistingOutputs yields the files that Outputs would copy from a scratch directory now, with their
// names there. It passes over what Outputs would fail on.
func ExistingOutputs(ctx context.Context, scratchDir string, copies []batch.FileCopy) iter.Seq2[string, fs.FileInfo] {
	return func(yield func(string, fs.FileInfo) bool) {
		root, err := os.OpenRoot(scratchDir)
		if err != nil {
			return
		}
		defer root.Close()
		for _, output := range copies {
			from, err := scratchName(output.From)
			if err != nil {
				continue
			}
			err = scratch{root}.walk(ctx, from, func(name string, _ *os.File, info fs.FileInfo) error {
				if !yield(path.Join(from, name), info) {
					return errEnough
				}
				return nil
			})
			if errors.Is(err, errEnough) {
				return
			}
		}
	}
}

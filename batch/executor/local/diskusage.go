//go:build linux || darwin

package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/shortage"
)

// diskUsage is what the files of one job take.
type diskUsage struct {
	// bytes is what they take of the disk, and charged what counts against the job's limit.
	bytes, charged int64
	files          int64
}

// diskCount adds up a diskUsage.
type diskCount struct {
	diskUsage
	// limit ends the count once more than that is charged.
	limit int64
	// inodes has every file that was counted. Even one with a single name is met twice if the job moves it meanwhile.
	inodes map[uint64]struct{}
}

// measureScratch counts a job's folders, and the files that its processes have deleted there and still hold open.
// The job may be changing them meanwhile, so only a shortage of the machine is an error.
func measureScratch(ctx context.Context, s *scratch, pids []int, limit int64) (diskUsage, error) {
	count := diskCount{limit: limit, inodes: map[uint64]struct{}{}}
	err := errors.Join(count.addTree(ctx, s.dir), count.addTree(ctx, s.ownDir), count.addDeleted(s, pids))
	return count.diskUsage, err
}

func (c *diskCount) add(stat *unix.Stat_t) {
	if _, counted := c.inodes[stat.Ino]; counted {
		return
	}
	c.inodes[stat.Ino] = struct{}{}
	const blockBytes = 512 // stat(2) counts in this unit on every file system.
	allocated := max(stat.Blocks*blockBytes, shortage.LeastFileBytes)
	c.bytes += allocated
	c.charged += shortage.ChargedBytes(stat.Size, allocated)
	c.files++
}

// addTree starts again if the job moves a folder under the walk. What it still misses is left to the next measurement.
func (c *diskCount) addTree(ctx context.Context, dir string) error {
	const mostWalks = 3
	for range mostWalks {
		err := walkTree(dir, func(stat *unix.Stat_t) bool {
			c.add(stat)
			return c.charged <= c.limit && ctx.Err() == nil
		})
		if !errors.Is(err, errFolderMoved) {
			return err
		}
	}
	return nil
}

// addDeleted finds nothing on macOS, which has no /proc.
func (c *diskCount) addDeleted(s *scratch, pids []int) error {
	// These are the job's two folders, as it sees them with a sandbox and without.
	folders := []string{batch.ScratchPath, ownDirPath, s.dir, s.ownDir}
	for _, pid := range pids {
		dir := fmt.Sprintf("/proc/%d/fd/", pid)
		descriptors, err := os.ReadDir(dir)
		if onlyShortage(err) != nil {
			return err
		}
		for _, descriptor := range descriptors {
			target, _ := os.Readlink(dir + descriptor.Name())
			if !strings.HasSuffix(target, " (deleted)") || !withinAny(folders, target) {
				continue
			}
			var stat unix.Stat_t
			if unix.Stat(dir+descriptor.Name(), &stat) == nil && stat.Nlink == 0 {
				c.add(&stat)
			}
		}
	}
	return nil
}

func onlyShortage(err error) error {
	if executor.ShortageOf(err) == "" {
		return nil
	}
	return err
}

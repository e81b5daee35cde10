package transfer

import (
	"context"
)

// Snapshot tells, by their paths, the entries of scratch that a job has not changed. Its JSON form
// is how one container of a pod passes it to another.
type Snapshot map[string]fileVersion

// fileVersion is what changes with a file. A program can set the modification time back, but not the change time.
type fileVersion struct {
	Size       int64 `json:"size"`
	ModifiedAt int64 `json:"modified_at"`
	ChangedAt  int64 `json:"changed_at"`
}

func versionOf(e entry) fileVersion {
	return fileVersion{Size: e.info.Size(), ModifiedAt: e.info.ModTime().UnixNano(), ChangedAt: changeTime(e.info)}
}

func (s Snapshot) isUnchanged(e entry) bool {
	before, ok := s[e.path]
	return ok && before == versionOf(e)
}

// Snapshot notes the inputs, if Outputs will need to tell them from what the job made. It must come
// after any change of their owner or mode, and before the command.
func (c *Copier) Snapshot(ctx context.Context) (Snapshot, error) {
	if c.cfg.Plan.KeepIn == "" || len(c.cfg.Plan.Inputs) == 0 {
		return nil, nil
	}
	entries, err := c.scratch.list(ctx, ".", followNoLinks, nil)
	snapshot := make(Snapshot, len(entries))
	for _, e := range entries {
		snapshot[e.path] = versionOf(e)
	}
	return snapshot, err
}

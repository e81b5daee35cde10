package app

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func TestBacklogsShareBoundedMemoryAndLoseNothing(t *testing.T) {
	area := &spillArea{dir: filepath.Join(t.TempDir(), "new"), memoryLimit: 2 * logPartBytes}
	output := make([]byte, 8*logPartBytes+100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(output) // It never fails.
	backlogs := []*logBacklog{{area: area}, {area: area}, {area: area}}
	inMemory := 0
	for _, b := range backlogs {
		err := b.write(output)
		if err != nil {
			t.Fatal(err)
		}
		for _, part := range b.queue {
			inMemory += len(part.content)
		}
	}
	if want := (len(backlogs) + 2) * logPartBytes; inMemory != want {
		t.Errorf("%d bytes are queued in memory, want the shared %d and one part each: %d", inMemory, area.memoryLimit, want)
	}
	if names, err := os.ReadDir(area.dir); err != nil || len(names) > 0 {
		t.Errorf("the folder has %v (%v), want nothing that a crash could leave", names, err)
	}
	for _, b := range backlogs {
		got, err := b.read(10, b.end()-10)
		if err != nil || !bytes.Equal(got, output[10:len(output)-10]) {
			t.Errorf("a read across all parts gave other bytes (%v)", err)
		}
		var stored []byte
		for len(b.queue) > 0 {
			part, err := b.firstPart()
			if err != nil {
				t.Fatal(err)
			}
			stored = append(stored, part...)
			b.dropFirstPart()
		}
		if !bytes.Equal(append(stored, b.open...), output) || b.file != nil {
			t.Errorf("the parts do not make up the output, or the file %v is still open", b.file)
		}
	}
	if used := area.memoryUsed.Load(); used != 0 {
		t.Errorf("%d bytes are still reserved", used)
	}
}

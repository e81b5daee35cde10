package leftover

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

// When to wait is tested with real jobs, in the executors' tests.

func createFile(t *testing.T, name string) (*os.File, fileID) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), name))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	info, err := file.Stat()
	if err != nil {
		t.Fatal(err)
	}
	return file, identify(info)
}

func TestWrittenFilesAreFoundAndReadOnesAreNot(t *testing.T) {
	written, writtenID := createFile(t, "written")
	input, _ := createFile(t, "read")
	read, err := os.Open(input.Name())
	if err != nil {
		t.Fatal(err)
	}
	defer read.Close()
	sleep := exec.Command("sleep", "600")
	sleep.Stdin, sleep.Stdout = read, written
	if err := sleep.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = sleep.Process.Kill()
		_ = sleep.Wait() // it reports the kill
	}()

	for name, inspect := range map[string]func([]int) []process{"proc": inspect, "lsof": inspectWithLsof} {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath("lsof"); err != nil && name == "lsof" && os.Getenv("CI") != "true" {
				t.Skip("this test needs lsof")
			}
			got := inspect([]int{sleep.Process.Pid})
			if len(got) != 1 || !slices.Equal(got[0].writtenFiles, []fileID{writtenID}) {
				t.Errorf("found %+v, want one process that writes only %v", got, writtenID)
			}
		})
	}
}

func TestAFileWrittenThroughMemoryIsFound(t *testing.T) {
	file, id := createFile(t, "mapped")
	memory, err := syscall.Mmap(int(file.Fd()), 0, 4096, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Munmap(memory) }()
	file.Close()

	// Some file systems show another device in the mappings than in a file's status.
	found := inspect([]int{os.Getpid()})[0].writtenFiles
	if !slices.ContainsFunc(found, func(f fileID) bool { return f.inode == id.inode }) {
		t.Errorf("found %v, want %v among them", found, id)
	}
}

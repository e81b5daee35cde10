package leftover

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// inspect reads what processes are doing from /proc, as proc(5) describes it.
func inspect(pids []int) []process {
	processes := make([]process, len(pids))
	for i, pid := range pids {
		processes[i] = inspectOne("/proc/" + strconv.Itoa(pid))
	}
	return processes
}

func inspectOne(dir string) process {
	name, err := os.ReadFile(dir + "/comm")
	if err != nil {
		return process{} // It has just ended.
	}
	p := process{name: strings.TrimSuffix(string(name), "\n")}
	p.running = isRunning(dir)
	p.readDescriptors(dir)
	p.readMappings(dir)
	return p
}

// isRunning looks at every thread, since the first often sleeps while the others work.
func isRunning(dir string) bool {
	threads, _ := os.ReadDir(dir + "/task")
	for _, thread := range threads {
		stat, _ := os.ReadFile(dir + "/task/" + thread.Name() + "/stat")
		// The state follows the name, which is in parentheses and may hold anything.
		state := stat[bytes.LastIndexByte(stat, ')')+1:]
		if bytes.HasPrefix(state, []byte(" R")) || bytes.HasPrefix(state, []byte(" D")) {
			return true
		}
	}
	return false
}

func (p *process) readDescriptors(dir string) {
	descriptors, _ := os.ReadDir(dir + "/fd")
	for _, descriptor := range descriptors {
		name := dir + "/fd/" + descriptor.Name()
		link, linkErr := os.Lstat(name)
		file, fileErr := os.Stat(name)
		if linkErr != nil || fileErr != nil {
			continue // It has just been closed.
		}
		// The link's own permissions show how the file was opened.
		writes := link.Mode()&0o200 != 0
		isPipe := file.Mode()&fs.ModeNamedPipe != 0
		switch {
		case writes && file.Mode().IsRegular():
			p.writtenFiles = append(p.writtenFiles, identify(file))
		case writes && isPipe:
			p.writtenPipes = append(p.writtenPipes, identify(file))
		case isPipe && descriptor.Name() == "0":
			p.inputPipe = new(identify(file))
		}
	}
}

// readMappings finds the files that are written through memory, which need not stay open.
func (p *process) readMappings(dir string) {
	mappings, _ := os.ReadFile(dir + "/maps")
	for line := range strings.Lines(string(mappings)) {
		var addresses, permissions, offset string
		var major, minor uint32
		var inode uint64
		_, err := fmt.Sscanf(line, "%s %s %s %x:%x %d", &addresses, &permissions, &offset, &major, &minor, &inode)
		if err == nil && strings.Contains(permissions, "w") && strings.Contains(permissions, "s") {
			p.writtenFiles = append(p.writtenFiles, fileID{device: unix.Mkdev(major, minor), inode: inode})
		}
	}
}

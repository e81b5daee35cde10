package leftover

import (
	"os/exec"
	"strconv"
	"strings"
)

// inspectWithLsof serves macOS, which has no /proc and comes with lsof. It finds the files that
// processes write, but nothing about pipes. Nor can it tell who is running.
func inspectWithLsof(pids []int) []process {
	list := make([]string, len(pids))
	for i, pid := range pids {
		list[i] = strconv.Itoa(pid)
	}
	// Each line is one field: a letter that names it, and its value. Lsof fails if one of the
	// processes has ended, but still lists the others.
	output, _ := exec.Command("lsof", "-n", "-P", "-w", "-F", "cfatDi", "-p", strings.Join(list, ",")).Output()

	var processes []process
	file := map[byte]string{}
	for line := range strings.Lines(string(output)) {
		field, value := line[0], strings.TrimSpace(line[1:])
		file[field] = value
		switch field {
		case 'c':
			processes = append(processes, process{name: value})
		case 'f':
			clear(file)
		case 'i': // the last of a file's fields
			if len(processes) > 0 && file['t'] == "REG" && (file['a'] == "w" || file['a'] == "u") {
				device, _ := strconv.ParseUint(file['D'], 0, 64)
				inode, _ := strconv.ParseUint(value, 10, 64)
				p := &processes[len(processes)-1]
				p.writtenFiles = append(p.writtenFiles, fileID{device: device, inode: inode})
			}
		}
	}
	return processes
}

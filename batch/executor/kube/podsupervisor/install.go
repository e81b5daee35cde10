package podsupervisor

import (
	"debug/elf"
	"errors"
	"io"
	"os"
	"slices"
)

const (
	// OwnDir holds all that Sheaf adds to the job's container, other than scratch and secrets.
	OwnDir = "/.sheaf"
	// Path is where the job's container finds the pod supervisor, in a volume that an earlier container fills.
	Path = OwnDir + "/bin/sheaf"
)

// Install copies this program to a path. It copies nothing if the program needs shared libraries,
// which the job's image may lack. The job's container then cannot start, and the server says why.
func Install(path string) error {
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer program.Close()
	headers, err := elf.NewFile(program)
	if err != nil {
		return err
	}
	needsLoader := slices.ContainsFunc(headers.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if needsLoader {
		return nil
	}

	installed, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(installed, program)
	return errors.Join(err, installed.Close())
}

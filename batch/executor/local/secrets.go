//go:build linux || darwin

package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/local/launcher"
)

var errSandboxPath = errors.New("the sandbox uses that path")

// maxSecretDepth ends a loop of links within a secret.
const maxSecretDepth = 8

// secret is a folder of the machine, and where the job wants it.
type secret struct{ name, dir, at string }

func findSecrets(secretsDir string, granted []batch.Secret) ([]secret, error) {
	var secrets []secret
	for _, s := range granted {
		if secretsDir == "" {
			return nil, fmt.Errorf("the secret %q does not exist: the server has no executor.secrets_dir", s.Name)
		}
		dir := filepath.Join(secretsDir, s.Name)
		info, err := os.Stat(dir)
		if filepath.Dir(dir) != secretsDir || err != nil || !info.IsDir() {
			return nil, fmt.Errorf("the secret %q does not exist: executor.secrets_dir has no folder of that name", s.Name)
		}
		secrets = append(secrets, secret{name: s.Name, dir: dir, at: s.Path()})
	}
	return secrets, nil
}

func credentialsDir(secrets []secret) string {
	for _, s := range secrets {
		if s.at == batch.CredentialsPath {
			return s.dir
		}
	}
	return ""
}

// linkSecrets makes a folder with a link to each secret, for a job that has no sandbox.
func linkSecrets(dir string, secrets []secret) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, s := range secrets {
		// A job may name one secret twice, with two mount paths, and a probe finds its instance's links.
		if err := os.Symlink(s.dir, filepath.Join(dir, s.name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (v *view) addSecrets(secrets []secret, forNobody bool) error {
	var taken []string
	for _, s := range secrets {
		at, err := v.prepareMountPoint(s.at)
		if err == nil && slices.ContainsFunc(taken, func(other string) bool { return overlap(other, at) }) {
			err = errors.New("one secret cannot be inside another")
		}
		if err != nil {
			return fmt.Errorf("the secret %q cannot be mounted at %q: %w; "+
				"choose another mount_path, such as /secrets/%s", s.name, s.at, err, s.name)
		}
		taken = append(taken, at)
		if !forNobody {
			v.add(fromSandbox, at, "--ro-bind", s.dir)
			continue
		}
		// The user nobody could not read root's files, so it gets copies in memory.
		v.add(fromSandbox, at, "--tmpfs")
		v.readOnlyDirs = append(v.readOnlyDirs, at)
		if err := v.copyFolder(s.dir, at, maxSecretDepth); err != nil {
			return fmt.Errorf("reading the secret %q: %w", s.name, err)
		}
	}
	return nil
}

func overlap(a, b string) bool { return within(a, b) || within(b, a) }

// prepareMountPoint sees to it that bubblewrap makes the mount point in memory and not on the machine, and
// that the mount replaces nothing on which confinement rests. It returns the path to mount at.
func (v *view) prepareMountPoint(at string) (string, error) {
	if !filepath.IsAbs(at) || at == "/" || withinAny(ownFolders, at) {
		return "", errSandboxPath
	}
	onMachine := v.inSystemFolder(at)
	for _, m := range v.mounts {
		if (m.kind == fromConfig && overlap(m.at, at)) || (v.confined && within(at, m.at)) {
			return "", errSandboxPath
		}
		if m.kind == fromMachine && within(m.at, at) {
			onMachine = true
		}
	}
	if !onMachine {
		return at, nil
	}

	dir, rest := splitExisting(at)
	resolved := filepath.Join(dir, rest)
	first, _, _ := strings.Cut(rest, "/")
	_, err := os.Lstat(filepath.Join(dir, first))
	switch {
	case rest != "" && !errors.Is(err, fs.ErrNotExist):
		return "", errors.New("the path runs through a file, a broken link or a closed folder")
	case v.confined && (rest == "" || resolved != at || !withinAny([]string{"/etc", "/opt"}, at)):
		return "", errors.New("in the system folders a secret can take only a new path under /etc or /opt")
	case resolved == "/" || withinAny(ownFolders, resolved):
		return "", errSandboxPath
	case rest == "":
		return resolved, nil
	}
	return resolved, v.rebuild(dir)
}

// rebuild replaces a folder of the machine by one in memory with the same entries.
func (v *view) rebuild(dir string) error {
	if dir == "/" || slices.Contains(v.readOnlyDirs, dir) {
		return nil
	}
	if info, err := os.Stat(dir); err == nil && info.Mode()&fs.ModeSticky != 0 {
		return fmt.Errorf("%s would have to become read-only", dir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	// An entry that is already mounted, as a covered one is, stays as it is.
	earlier := v.mounts
	v.mounts = nil
	for _, entry := range entries {
		v.mirror(filepath.Join(dir, entry.Name()), entry.Type())
	}
	v.mounts = slices.DeleteFunc(v.mounts, func(m mount) bool {
		return slices.ContainsFunc(earlier, func(e mount) bool { return e.at == m.at })
	})
	v.mounts = append(earlier, v.mounts...)
	v.add(fromSandbox, dir, "--tmpfs")
	v.readOnlyDirs = append(v.readOnlyDirs, dir)
	return nil
}

// copyFolder follows links, as in a secret that Kubernetes has mounted.
func (v *view) copyFolder(dir, at string, depth int) error {
	if depth == 0 {
		return errors.New("its folders are nested too deeply")
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		from, to := filepath.Join(dir, entry.Name()), filepath.Join(at, entry.Name())
		info, err := os.Stat(from)
		switch {
		case err != nil:
			return err
		case info.IsDir():
			v.add(fromSandbox, to, "--dir")
			if err := v.copyFolder(from, to, depth-1); err != nil {
				return err
			}
		case info.Mode().IsRegular():
			content, err := os.ReadFile(from)
			if err != nil {
				return err
			}
			perms := "0444"
			if info.Mode()&0o100 != 0 {
				perms = "0555"
			}
			v.add(fromSandbox, to, "--perms", perms, "--file", fmt.Sprint(launcher.FirstFreeFD+len(v.files)))
			v.files = append(v.files, content)
		}
	}
	return nil
}

//go:build linux || darwin

package local

import (
	"cmp"
	"os"
	"os/user"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch"
	"example.com/sheaf/specstore/gcs"
)

const (
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
	// scratchVar is also a mark by which a job's processes are found.
	scratchVar = "SHEAF_IO"
	secretsVar = "SHEAF_SECRETS"
)

// account is what the server passes on to jobs from its own user and environment.
type account struct {
	user string
	// home is "" if the server has no home that a job could write to.
	home string
	path string
	// passed is the variables that Config.PassEnv names.
	passed []batch.Var
}

func serverAccount(passEnv []string) account {
	a := account{user: strconv.Itoa(os.Geteuid()), path: cmp.Or(os.Getenv("PATH"), defaultPath)}
	home := os.Getenv("HOME")
	// A server in a container may run as a user with no name.
	if current, err := user.Current(); err == nil {
		a.user = current.Username
		home = cmp.Or(home, current.HomeDir)
	}
	if path.IsAbs(home) && path.Clean(home) != "/" && isWritableFolder(home) {
		a.home = path.Clean(home)
	}
	for _, name := range passEnv {
		// The server's PATH is passed in any case, but not into an image.
		if value, ok := os.LookupEnv(name); ok && name != "PATH" {
			a.passed = append(a.passed, batch.Var{Name: name, Value: value})
		}
	}
	return a
}

func isWritableFolder(name string) bool {
	return unix.Access(name+"/.", unix.W_OK) == nil
}

// utf8Locale needs no locale files, so it works in any image. It sorts by bytes, as no locale at all does.
func utf8Locale() string {
	if runtime.GOOS == "darwin" {
		return "en_US.UTF-8" // older versions have no C.UTF-8
	}
	return "C.UTF-8"
}

// jobFolders are the folders that a job's variables name, at the paths where the job sees them.
type jobFolders struct {
	scratch, home, tmp string
	// credentials and secretLinks are "" if the job has none.
	credentials, secretLinks string
}

// home returns the job's HOME, given where it sees its scratch.ownDir. In an image even an
// administrator's is private, or the libraries in the server's ~/.local would replace the image's.
func (r *run) home(ownDir string) string {
	if r.Admin && r.image == nil && r.e.account.home != "" {
		return r.e.account.home
	}
	return path.Join(ownDir, homeName)
}

// environment lists each of a job's variables once.
func (r *run) environment(folders jobFolders) []batch.Var {
	system := []batch.Var{{Name: "PATH", Value: r.e.account.path}, {Name: "LANG", Value: utf8Locale()}}
	if r.image != nil {
		system = append(system, imageVars(r.image)...)
	}
	return mergeVars(system, r.defaultVars(folders), r.e.account.passed, r.Spec.Env, r.Env, r.fixedVars(folders))
}

// defaultVars are the variables that the operator or the job may replace.
func (r *run) defaultVars(folders jobFolders) []batch.Var {
	userName := r.e.account.user
	if r.scratch.forNobody {
		userName = "nobody"
	}
	vars := append(r.DefaultVars(),
		batch.Var{Name: "HOME", Value: folders.home},
		batch.Var{Name: "TMPDIR", Value: folders.tmp},
		batch.Var{Name: "USER", Value: userName},
		batch.Var{Name: "LOGNAME", Value: userName})
	if r.e.info.GPUs > 0 {
		// A job that asked for no GPU must not use one that another job was given.
		vars = append(vars, batch.Var{Name: visibleDevicesVar})
	}
	return vars
}

// fixedVars are the variables that nothing replaces.
func (r *run) fixedVars(folders jobFolders) []batch.Var {
	vars := slices.Concat(r.Identity(), r.portVars(), []batch.Var{{Name: scratchVar, Value: folders.scratch}})
	if folders.credentials != "" {
		key := path.Join(folders.credentials, gcs.KeyFile)
		vars = append(vars, batch.Var{Name: "GOOGLE_APPLICATION_CREDENTIALS", Value: key})
	}
	if folders.secretLinks != "" {
		vars = append(vars, batch.Var{Name: secretsVar, Value: folders.secretLinks})
	}
	if len(r.gpus) > 0 {
		vars = append(vars, batch.Var{Name: visibleDevicesVar, Value: strings.Join(r.gpus, ",")})
	}
	return vars
}

// mergeVars lists each name once, with its value from the last layer that has it.
func mergeVars(layers ...[]batch.Var) []batch.Var {
	var merged []batch.Var
	index := map[string]int{}
	for _, v := range slices.Concat(layers...) {
		if i, ok := index[v.Name]; ok {
			merged[i] = v
		} else {
			index[v.Name] = len(merged)
			merged = append(merged, v)
		}
	}
	return merged
}

// asStrings writes variables in the form that execve takes.
func asStrings(vars []batch.Var) []string {
	entries := make([]string, len(vars))
	for i, v := range vars {
		entries[i] = v.Name + "=" + v.Value
	}
	return entries
}

func valueOf(name string, vars []batch.Var) string {
	for _, v := range vars {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

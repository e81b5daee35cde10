package jobfile

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// usage is what a sheet's jobs are known to read. The programs that they start may read more.
type usage struct {
	// spellings has the variables that the jobs would not have without a sheet, by their normalized spelling.
	spellings map[string][]string
	// own has those that they read but would have anyway. Only a column spelt just so replaces one.
	own map[string]bool
	// needed has, in order, those without which a job surely goes wrong.
	needed []string
}

// normalizeName drops the differences of case and underscores, which people do not keep straight.
func normalizeName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

func (used usage) reads(column string) bool {
	return used.own[column] || used.spellings[normalizeName(column)] != nil
}

var (
	// envName finds a name in the JSON of env, in either of its forms.
	envName = regexp.MustCompile(`"name":"(\w+)","value"|"(\w+)":"`)
	// usualVariables are set in any shell. They are listed so that a column "path" does not become $PATH.
	usualVariables = []string{
		"PATH", "HOME", "USER", "LOGNAME", "PWD", "TMPDIR", "HOSTNAME", "SHELL", "LANG", "TERM", "TZ", "RANDOM", "SECONDS",
		"UID", "IFS", "NF", "NR",
	}
	// mayBeProvided matches other variables that Sheaf, bash or a usual environment sets.
	mayBeProvided = regexp.MustCompile(`^((SHEAF|SLURM|BASH|CUDA|CONDA|LC|LD)_.*|.*_(THREADS|HOME)|_|BASH(PID|OPTS)?|` +
		`PYTHONPATH|VIRTUAL_ENV|OLDPWD|EUID|PPID|GROUPS|LINENO|FUNCNAME|PIPESTATUS|REPLY|MAPFILE|OPTARG|OPTIND|` +
		`SHLVL|SHELLOPTS|SRANDOM|EPOCH(SECONDS|REALTIME)|(OS|HOST|MACH)TYPE)$`)
)

func usageOf(jobs []Value) usage {
	used := usage{spellings: map[string][]string{}, own: map[string]bool{}}
	needed := map[string]bool{}
	for _, job := range jobs {
		given := map[string]bool{}
		for _, name := range usualVariables {
			given[name] = true
		}
		for _, match := range envName.FindAllSubmatch(job.member("env"), -1) {
			given[string(bytes.Join(match[1:], nil))] = true
		}
		for _, read := range job.variablesRead() {
			if given[read.name] || read.setFirst {
				used.own[read.name] = true
				continue
			}
			normalized := normalizeName(read.name)
			if len(used.spellings[normalized]) < maxSpellings && !slices.Contains(used.spellings[normalized], read.name) {
				used.spellings[normalized] = append(used.spellings[normalized], read.name)
			}
			if read.needed && !needed[read.name] && !mayBeProvided.MatchString(read.name) {
				needed[read.name] = true
				used.needed = append(used.needed, read.name)
			}
		}
	}
	return used
}

// maxSpellings keeps the work linear for a script that spells one name in every possible way.
const maxSpellings = 16

// variablesRead lists what a job reads in its command, its paths and its other fields.
func (v Value) variablesRead() []variableRead {
	command := v.member("command")
	var reads []variableRead
	var script string
	var arguments []string
	// A faulty command is left for the server to report.
	if json.Unmarshal(command, &script) == nil {
		reads = readsOfScript(script)
	} else if json.Unmarshal(command, &arguments) == nil {
		reads = readsOfArguments(arguments)
	}
	for _, field := range []string{"input_files", "output_files"} {
		for _, match := range pathVariable.FindAllSubmatch(v.member(field), -1) {
			reads = append(reads, variableRead{name: string(match[1]), needed: true})
		}
	}
	if command != nil {
		v = v.with("command", nil)
	}
	return append(reads, mentionsIn(string(v.JSON))...)
}

var pathVariable = regexp.MustCompile(`\$\{([\pL_][\pL\pN_]*)\}`)

// Respeller returns a function that spells the variables of a sheet's row as [ReadSheet] would for this job.
// It is safe for concurrent use.
func (v Value) Respeller() func(item map[string]string) (map[string]string, error) {
	return usageOf([]Value{v}).respellItem
}

func (used usage) respellItem(item map[string]string) (map[string]string, error) {
	names := slices.Sorted(maps.Keys(item))
	spellings := slices.Clone(names)
	if err := used.respell(spellings, 0); err != nil {
		return nil, err
	}
	respelt := make(map[string]string, len(item))
	for i, name := range names {
		respelt[spellings[i]] = item[name]
	}
	return respelt, nil
}

// respell gives each column the jobs' spelling of its name. Otherwise a difference of one capital letter
// would leave them with an empty variable.
func (used usage) respell(names []string, line int) error {
	for i, name := range names {
		spellings := used.spellings[normalizeName(name)]
		if name == "" || slices.Contains(spellings, name) {
			continue
		}
		missing := slices.DeleteFunc(slices.Clone(spellings), func(spelling string) bool {
			return slices.Contains(names, spelling)
		})
		if len(missing) == 0 {
			continue
		}
		hasLookalike := slices.ContainsFunc(names[i+1:], func(other string) bool {
			return normalizeName(other) == normalizeName(name)
		})
		if len(missing) > 1 || hasLookalike {
			return errorAt(line, "it is not clear whether $%s is the column %s; spell each variable as its header does",
				missing[0], name)
		}
		names[i] = missing[0]
	}
	return nil
}

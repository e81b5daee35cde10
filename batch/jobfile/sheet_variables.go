package jobfile

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// usage has the variables that jobs use and would not have without a sheet, by their loose spelling.
type usage map[string][]string

func loosely(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

var (
	variableUse = regexp.MustCompile(`\$\{?([\pL_][\pL\pN_]*)`)
	// variableSet finds an assignment, a loop's variable or a name in env, in a job's JSON.
	variableSet = regexp.MustCompile(`(?:\\[nt]|\b)(\w+)=|for (\w+) in|read (?:-r )?(\w+)|"(\w+)":"|"name":"(\w+)","value"`)
	// A column "path" must not become $PATH.
	usualVariables = []string{"PATH", "HOME", "USER", "LOGNAME", "PWD", "TMPDIR", "HOSTNAME", "SHELL", "LANG", "TERM", "TZ", "RANDOM", "SECONDS", "UID", "IFS", "NF", "NR"}
)

func usageOf(jobs []Value) usage {
	own, used := slices.Clone(usualVariables), usage{}
	for _, job := range jobs {
		for _, match := range variableSet.FindAllSubmatch(slices.Concat(job.member("command"), job.member("env")), -1) {
			own = append(own, string(bytes.Join(match[1:], nil)))
		}
	}
	for _, job := range jobs {
		for _, match := range variableUse.FindAllSubmatch(job.JSON, -1) {
			if name := string(match[1]); !slices.Contains(own, name) && !slices.Contains(used[loosely(name)], name) {
				used[loosely(name)] = append(used[loosely(name)], name)
			}
		}
	}
	return used
}

// respell gives each column the jobs' spelling of its name, or they would run with an empty
// variable for want of a capital letter.
func (used usage) respell(names []string, line int) error {
	for i, name := range names {
		spellings := used[loosely(name)]
		if name == "" || slices.Contains(spellings, name) {
			continue
		}
		missing := slices.DeleteFunc(slices.Clone(spellings), func(spelling string) bool { return slices.Contains(names, spelling) })
		switch {
		case len(missing) == 0:
		case len(missing) > 1 || slices.ContainsFunc(names[i+1:], func(other string) bool { return loosely(other) == loosely(name) }):
			return errorAt(line, "it is not clear whether $%s is the column %s; spell each variable as its header does", missing[0], name)
		default:
			names[i] = missing[0]
		}
	}
	return nil
}

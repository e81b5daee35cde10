package jobfile

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// usage has the variables that jobs use and would not have without a sheet, by their loose spelling.
type usage map[string][]string

func loosely(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

var (
	variableUse = regexp.MustCompile(`\$\{?([\pL_][\pL\pN_]*)`)
	// variableSet finds an assignment, which unlike --flag=value starts a word, or the variable of a loop or a read.
	variableSet = regexp.MustCompile(`(?:^|[\s;&|({'"])(\w+)=|\bfor (\w+) in|\bread (?:-r )?(\w+)`)
	// envName finds a name in the JSON of env, in either of its forms.
	envName = regexp.MustCompile(`"name":"(\w+)","value"|"(\w+)":"`)
	// A column "path" must not become $PATH.
	usualVariables = []string{"PATH", "HOME", "USER", "LOGNAME", "PWD", "TMPDIR", "HOSTNAME", "SHELL", "LANG", "TERM", "TZ", "RANDOM", "SECONDS", "UID", "IFS", "NF", "NR"}
)

func usageOf(jobs []Value) usage {
	used := usage{}
	for _, job := range jobs {
		own := slices.Concat(usualVariables, setByScript(job.script()))
		for _, match := range envName.FindAllSubmatch(job.member("env"), -1) {
			own = append(own, string(bytes.Join(match[1:], nil)))
		}
		for _, match := range variableUse.FindAllSubmatch(job.JSON, -1) {
			if name := string(match[1]); !slices.Contains(own, name) && !slices.Contains(used[loosely(name)], name) {
				used[loosely(name)] = append(used[loosely(name)], name)
			}
		}
	}
	return used
}

// script is a job's command, with a line for each argument if it is a list.
func (v Value) script() string {
	lines := []string{""}
	if command := v.member("command"); json.Unmarshal(command, &lines[0]) != nil {
		_ = json.Unmarshal(command, &lines) // a faulty command is left for the server to report
	}
	return strings.Join(lines, "\n")
}

// setByScript lists the variables that a script sets before it reads them. X=$X needs X from outside.
func setByScript(script string) (names []string) {
	firstUse := map[string]int{}
	for _, at := range slices.Backward(variableUse.FindAllStringSubmatchIndex(script, -1)) {
		firstUse[script[at[2]:at[3]]] = at[0]
	}
	for _, at := range variableSet.FindAllStringSubmatchIndex(script, -1) {
		name := string(variableSet.ExpandString(nil, "$1$2$3", script, at))
		if firstUse[name] > at[1]+statementLength(script[at[1]:]) {
			names = append(names, name)
		}
	}
	return names
}

// statementLength finds the first separator that is outside parentheses.
func statementLength(script string) int {
	depth := 0
	for i, c := range script {
		switch {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case depth <= 0 && strings.ContainsRune(";&|\n", c):
			return i
		}
	}
	return len(script)
}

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

package plan

import (
	"fmt"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// What Linux lets execve pass to a program.
const (
	// maxStringBytes is MAX_ARG_STRLEN, less the NUL that ends an argument or a NAME=value.
	maxStringBytes = 128<<10 - 1
	// kernelTotalBytes is a quarter of the default stack. Each string also takes a NUL and a pointer.
	kernelTotalBytes = 2 << 20
	stringOverhead   = 1 + 8
	// maxTotalBytes leaves room for a script that is passed as an argument, and for the variables
	// and wrappers that an executor or an image adds.
	maxTotalBytes = kernelTotalBytes - 256<<10
)

// argumentsPerVariable is what a variable counts for against Rules.MaxArguments.
const argumentsPerVariable = 3

const tooLong = "is %d bytes, and Linux takes less than 128 KiB (131072 bytes) in one %s; put it in an input file"

// execSize is the size of the arguments and variables that a process is started with.
type execSize struct {
	bytes, arguments, variables int
}

func (s *execSize) addVariable(name, value string) {
	s.bytes += variableBytes(name, value) + stringOverhead
	s.variables++
}

func variableBytes(name, value string) int { return len(name) + len("=") + len(value) }

// problem says why no process of this size can start, or returns "".
func (s execSize) problem(maxArguments int) string {
	const advice = "; put the data in an input file"
	count := s.arguments + argumentsPerVariable*s.variables
	switch {
	case s.bytes > maxTotalBytes:
		return fmt.Sprintf("the arguments and variables take %d bytes together, counting %d more for each, "+
			"and Linux leaves room for %d"+advice, s.bytes, stringOverhead, maxTotalBytes)
	case maxArguments > 0 && count > maxArguments:
		return fmt.Sprintf("%d arguments and %d variables are more than this server's sandbox takes: "+
			"%d, where a variable counts as %d"+advice, s.arguments, s.variables, maxArguments, argumentsPerVariable)
	}
	return ""
}

// checkExecSize refuses a spec whose command or probe could never start, and returns the size of
// the larger, without an array's variables.
func checkExecSize(spec *batch.Spec, maxArguments int, faults *validate.Faults) execSize {
	// A string command that is long goes in a file, so it has no limit here.
	size := checkArguments(spec.Command.Argv, "/command", faults)
	if spec.Service != nil && spec.Service.Ready != nil && spec.Service.Ready.Command != nil {
		probe := checkProbe(*spec.Service.Ready.Command, faults)
		size.bytes = max(size.bytes, probe.bytes)
		size.arguments = max(size.arguments, probe.arguments)
	}
	withoutEnv := size
	for _, v := range spec.Env {
		size.addVariable(v.Name, v.Value)
		if n := variableBytes(v.Name, v.Value); n > maxStringBytes {
			faults.Addf("/env", "with its name, %s "+tooLong, batch.Quote(v.Name), n, "variable")
		}
	}
	// Of two variables with one name only the later is passed. Few jobs are worth a map to find that out.
	if spec.Array == nil && size.problem(maxArguments) == "" {
		return size
	}
	size = withoutEnv
	for name, value := range asMap(spec.Env) {
		size.addVariable(name, value)
	}
	if problem := size.problem(maxArguments); problem != "" {
		pointer := "/command"
		if size.variables > size.arguments {
			pointer = "/env"
		}
		faults.Addf(pointer, "%s", problem)
	}
	return size
}

func checkArguments(argv []string, pointer string, faults *validate.Faults) execSize {
	size := execSize{arguments: len(argv)}
	for i, argument := range argv {
		size.bytes += len(argument) + stringOverhead
		if len(argument) > maxStringBytes {
			faults.Addf(pointer+"/"+strconv.Itoa(i), tooLong, len(argument), "argument")
		}
	}
	return size
}

func checkProbe(command batch.Command, faults *validate.Faults) execSize {
	const pointer = "/service/ready/command"
	if len(command.Argv) > 0 {
		return checkArguments(command.Argv, pointer, faults)
	}
	if len(command.Shell) > maxStringBytes {
		faults.Addf(pointer, tooLong, len(command.Shell), "argument, as a probe's script is")
	}
	return execSize{bytes: len(command.Shell) + stringOverhead, arguments: 1}
}

// checkItemSize refuses an item with which its template, of this size and env, could never start.
// The pointers are relative to the item.
func checkItemSize(
	template execSize, env map[string]string, item []batch.Var, maxArguments int, faults *validate.Faults,
) {
	size := template
	for _, v := range item {
		if overridden, ok := env[v.Name]; ok {
			size.bytes += len(v.Value) - len(overridden)
		} else {
			size.addVariable(v.Name, v.Value)
		}
		if n := variableBytes(v.Name, v.Value); n > maxStringBytes {
			faults.Addf(validate.PointerTo("", v.Name), "with its name, this "+tooLong, n, "variable")
		}
	}
	// A template that is too large by itself has its own fault.
	if problem := size.problem(maxArguments); problem != "" && template.problem(maxArguments) == "" {
		faults.Addf("", "with its template, %s", problem)
	}
}

package plan

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// An interpreter is a program that takes code among its arguments, in which a $ may have a meaning.
type interpreter struct {
	// code returns the indexes of the arguments that are code.
	code func(args []string) []int
	// understands returns a test of whether a reference in that code means something there.
	understands func(args []string) func(variableRef) bool
	// readsEnvironment is how such code reads the variable NAME.
	readsEnvironment string
}

var (
	shell = &interpreter{code: shellScript, understands: everyReference}
	// commandRunner hands the value of one option to a shell, or expands it as a shell would.
	commandRunner = &interpreter{code: afterOption(`-\w*c|--command|--run|--wrap`), understands: everyReference}
	envProgram    = &interpreter{code: afterOption(`-\w*S|--split-string`), understands: everyReference}
	// expander expands variables in all its arguments, or has a shell do so.
	expander = &interpreter{code: everyArgument, understands: everyReference}

	awk = &interpreter{
		code:             firstOperand(map[string]int{"-v": 1, "-F": 1, "-f": 1, "-i": 1}),
		understands:      awkFields,
		readsEnvironment: `ENVIRON["NAME"]`,
	}
	jq = &interpreter{
		code:             firstOperand(jqOptions),
		understands:      bareReferences,
		readsEnvironment: "env.NAME",
	}
	// columnTool is for programs in whose expressions $name is a column.
	columnTool = &interpreter{
		code:        expressions,
		understands: bareReferences,
	}

	perl = &interpreter{
		code:             afterOption(`-\w*[eE]`),
		understands:      assignedVariables,
		readsEnvironment: "$ENV{NAME}",
	}
	php = &interpreter{
		code:             afterOption(`-[rR]`),
		understands:      assignedVariables,
		readsEnvironment: `getenv("NAME")`,
	}
	ruby = &interpreter{
		code:             afterOption(`-\w*e`),
		understands:      assignedVariables,
		readsEnvironment: `ENV["NAME"]`,
	}
	pwsh = &interpreter{
		code:             afterOption(`(?i)-c|-command`),
		understands:      assignedVariables,
		readsEnvironment: "$env:NAME",
	}
	rLang = &interpreter{
		code:             afterOption(`-e`),
		understands:      memberAccesses,
		readsEnvironment: `Sys.getenv("NAME")`,
	}
	node = &interpreter{
		code:             afterOption(`-e|-p|-pe|--eval|--print`),
		understands:      declaredNames,
		readsEnvironment: "process.env.NAME",
	}
	julia = &interpreter{
		code:             afterOption(`-[eE]|--eval`),
		understands:      declaredNames,
		readsEnvironment: `ENV["NAME"]`,
	}
	python = &interpreter{
		code:             afterOption(`-\w*c`),
		understands:      noReference,
		readsEnvironment: `os.environ["NAME"]`,
	}
)

var jqOptions = map[string]int{"--arg": 2, "--argjson": 2, "--slurpfile": 2, "--rawfile": 2, "--indent": 1, "-L": 1}

// interpreters is by a program's name, without its folder or its version.
var interpreters = map[string]*interpreter{
	"sh": shell, "bash": shell, "dash": shell, "ash": shell, "zsh": shell, "ksh": shell, "mksh": shell,
	"csh": shell, "tcsh": shell, "fish": shell,
	"su": commandRunner, "runuser": commandRunner, "sg": commandRunner, "flock": commandRunner,
	"script": commandRunner, "nix-shell": commandRunner, "sbatch": commandRunner, "env": envProgram,
	"make": expander, "gmake": expander, "envsubst": expander,
	"parallel": expander, "watch": expander, "hyperfine": expander,
	"awk": awk, "gawk": awk, "mawk": awk, "nawk": awk, "jq": jq, "gojq": jq, "jaq": jq,
	"bioawk": columnTool, "mlr": columnTool, "csvtk": columnTool, "yq": columnTool,
	"perl": perl, "php": php, "ruby": ruby, "pwsh": pwsh, "R": rLang, "Rscript": rLang,
	"node": node, "nodejs": node, "julia": julia, "python": python,
}

// wrappers run a command that is given in their arguments.
var wrappers = []string{
	"env", "timeout", "time", "nice", "ionice", "nohup", "setsid", "stdbuf", "taskset", "numactl", "flock", "sudo",
	"xargs", "xvfb-run", "busybox", "conda", "mamba", "micromamba", "pixi", "uv", "poetry", "apptainer", "singularity",
}

// programName returns "" for a script or an assignment, even one that ends in a program's path.
func programName(argument string) string {
	if strings.ContainsAny(argument, " \t\n$=") {
		return ""
	}
	return strings.TrimRight(path.Base(argument), "0123456789.")
}

// interpreterAt returns the interpreter that argv[i] names, or nil. Any program may be a wrapper,
// so an interpreter counts wherever it stands. But an expander's name is a common word, and needs no
// option after it, so it counts only where it is known to be run.
func interpreterAt(argv []string, i int) *interpreter {
	found := interpreters[programName(argv[i])]
	if found == expander && i > 0 && !slices.Contains(wrappers, programName(argv[0])) {
		return nil
	}
	return found
}

// codeArgument is what reads an argument as code.
type codeArgument struct {
	*interpreter
	isUnderstood func(variableRef) bool
}

// findCode returns the arguments of a command that are code, by their index. An interpreter's
// arguments are taken to end where the next one is named, as in `env A=b bash -c …`.
func findCode(argv []string) map[int]codeArgument {
	found := map[int]codeArgument{}
	for next := 0; next < len(argv); {
		program := interpreterAt(argv, next)
		next++
		if program == nil {
			continue
		}
		first := next
		for next < len(argv) && (program == expander || interpreterAt(argv, next) == nil) {
			next++
		}
		args := argv[first:next]
		understands := program.understands(args)
		for _, i := range program.code(args) {
			if startsShell.MatchString(args[i]) {
				found[first+i] = codeArgument{program, everyReference(args)}
			} else {
				found[first+i] = codeArgument{program, understands}
			}
		}
	}
	return found
}

// startsShell matches code, in any of these languages, that may pass its strings to a shell or expand them itself.
var startsShell = regexp.MustCompile(
	`\b(system2?|popen|shell_exec|execSync|getoutput|expandvars|Template)\s*[("']|shell\s*=\s*True`)

// shellScript finds a shell's script: with the option c, the first argument that is no option.
func shellScript(args []string) []int {
	hasScript := false
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--rcfile" || arg == "--init-file":
			i++
		case strings.HasPrefix(arg, "--"):
		case strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "+"):
			hasScript = hasScript || strings.Contains(arg, "c")
			i += strings.Count(arg, "o") + strings.Count(arg, "O") // Each takes the name of a setting.
		case hasScript:
			return []int{i}
		default:
			return nil
		}
	}
	return nil
}

// afterOption finds the values of the options that match a pattern, as in `-e CODE`, `--eval=CODE`
// or `-eCODE`.
func afterOption(pattern string) func([]string) []int {
	alone := regexp.MustCompile(`^(?:` + pattern + `)$`)
	joined := regexp.MustCompile(`^(?:` + pattern + `)(?:=|\S*\s)`)
	return func(args []string) (found []int) {
		for i, arg := range args {
			if joined.MatchString(arg) || i > 0 && alone.MatchString(args[i-1]) {
				found = append(found, i)
			}
		}
		return found
	}
}

// firstOperand finds the first argument that is neither an option nor one of the values that it takes.
func firstOperand(valueCounts map[string]int) func([]string) []int {
	return func(args []string) []int {
		for i := 0; i < len(args); i++ {
			if !strings.HasPrefix(args[i], "-") {
				return []int{i}
			}
			i += valueCounts[args[i]]
		}
		return nil
	}
}

// expressions finds the arguments that have spaces, brackets or operators, as a file's name seldom does.
func expressions(args []string) (found []int) {
	for i, arg := range args {
		if strings.ContainsAny(arg, ` "{([<>=+*|`) {
			found = append(found, i)
		}
	}
	return found
}

func everyArgument(args []string) []int {
	found := make([]int, len(args))
	for i := range found {
		found[i] = i
	}
	return found
}

func everyReference([]string) func(variableRef) bool { return func(variableRef) bool { return true } }

func noReference([]string) func(variableRef) bool { return func(variableRef) bool { return false } }

// bareReferences is for a language that has $name and not ${name}.
func bareReferences([]string) func(variableRef) bool { return variableRef.isBare }

var endsOperand = regexp.MustCompile("[\\w.)\\]`]$")

// memberAccesses understands R's df$name.
func memberAccesses([]string) func(variableRef) bool {
	return func(ref variableRef) bool { return ref.isBare() && ref.follows(endsOperand) }
}

// declaration matches a name without a $ that is given a value, as in `n=2`, `-vn=2`, `n++` or `for n in`.
var declaration = regexp.MustCompile(
	`(?:^-v|^|[^\w$])(\w+)\s*(?:=(?:[^=]|$)|\+\+|\+=|\s(?:in|of)\b)|\{\s*(\w+)\s*\}\s*=`)

// declaredNames understands a reference to a name that the code, or an option before it, gives a value.
func declaredNames(args []string) func(variableRef) bool {
	declared := map[string]bool{}
	for _, arg := range args {
		for _, match := range declaration.FindAllStringSubmatch(arg, -1) {
			declared[match[1]+match[2]] = true
		}
	}
	return func(ref variableRef) bool { return declared[ref.name] }
}

// awkFields understands $n and $(n) if n is declared. Otherwise awk takes them for the whole line.
func awkFields(args []string) func(variableRef) bool {
	isDeclared := declaredNames(args)
	return func(ref variableRef) bool { return !strings.HasPrefix(ref.written, "${") && isDeclared(ref) }
}

// What stands around a variable where Perl, PHP and their like give it a value, or where it can be
// nothing but theirs: a hash, a list, or an operand of sort.
var (
	beforeAssigned = regexp.MustCompile(`(?:\b(?:my|our|local|for|foreach|as|cmp)|\+\+|<=>)\s*(?:\([\s,$@\w]*)?$`)
	afterAssigned  = regexp.MustCompile(`^(?:[\[{]|\s*(?:\+\+|--|<=>|cmp\b|[-+*/.|&]{0,2}=[^=~]|[\s,$@\w]*\)\s*=[^=~]))`)
)

// assignedVariables understands a reference to a variable of the code's own.
func assignedVariables(args []string) func(variableRef) bool {
	assigned := map[string]bool{}
	for _, arg := range args {
		for ref := range variableRefs(arg) {
			if ref.isBare() && (ref.follows(beforeAssigned) || ref.precedes(afterAssigned)) {
				assigned[ref.name] = true
			}
		}
	}
	return func(ref variableRef) bool { return assigned[ref.name] }
}

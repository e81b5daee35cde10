package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/validate"
)

// Variables reach a job only through its environment and, in an array, its paths. Sheaf never pastes
// their values into a command, where they could become code. So a reference that no shell reads
// would stay as it is written, and the job would run with the wrong text.

// unexpanded has, by name, the first reference in a spec that nothing would replace by a value.
type unexpanded map[string]misuse

// misuse is a reference and where it stands.
type misuse struct {
	variableRef
	pointer string
	// envName is the variable in whose value it stands, if any.
	envName string
	// problem continues a sentence that starts with the reference. In it, NAME stands for the reference's name.
	problem string
}

const (
	inArgument = `would reach the program as it is written, because no shell reads this argument. ` +
		`Write the command as one string, as in: PROGRAM "${NAME}". ` +
		`If the text is meant as it is, put it in single quotes there`
	inCode = `would not be the variable's value, because no shell reads this argument. Write %s in the code instead. ` +
		`If the text is meant as it is, write the command as one string, with the code in single quotes`
	inEnv = `would stay as it is written, because values in env are not expanded. ` +
		`Set that variable in a string command instead, as in: export VARIABLE="${NAME}"`
	inPath       = `would stay as it is written, and be the same for every element. In a path, write ${NAME}`
	inImage      = `would stay as it is written, because an array has one image. Write a job for each image`
	notShellName = `would not be the variable's value, because a shell's names have only ASCII letters, digits and _. ` +
		`Rename the variable, and use it in a string command`
)

func findUnexpanded(spec *batch.Spec) unexpanded {
	found := unexpanded{}
	found.inCommand(spec.Command)
	found.inEnv(spec)
	for p := range filecopy.Paths(spec) {
		for ref := range variableRefs(*p.Text) {
			if !strings.HasPrefix(ref.written, "${") {
				found.add(misuse{variableRef: ref, pointer: p.Pointer(), problem: inPath})
			}
		}
	}
	for ref := range variableRefs(spec.Image) {
		found.add(misuse{variableRef: ref, pointer: "/image", problem: inImage})
	}
	return found
}

func (u unexpanded) add(use misuse) {
	if _, known := u[use.name]; !known {
		u[use.name] = use
	}
}

func (u unexpanded) inCommand(command batch.Command) {
	// Only a shell's script is known not to mean such a name.
	if !strings.HasPrefix(command.Shell, "#!") {
		for ref := range variableRefs(command.Shell) {
			if !ref.isIdentifier() {
				u.add(misuse{variableRef: ref, pointer: "/command", problem: notShellName})
			}
		}
	}
	u.inArguments(command.Argv, "/command/")
}

// inArguments takes the pointer of the list, up to an argument's index.
func (u unexpanded) inArguments(argv []string, pointerPrefix string) {
	if !slices.ContainsFunc(argv, hasDollar) {
		return
	}
	code := findCode(argv)
	for i, argument := range argv {
		reader, isCode := code[i]
		for ref := range variableRefs(argument) {
			pointer := pointerPrefix + strconv.Itoa(i)
			switch {
			case !ref.isIdentifier() && (!isCode || reader.interpreter == shell):
				u.add(misuse{variableRef: ref, pointer: pointer, problem: notShellName})
			case isCode && reader.isUnderstood(ref):
			case isCode && reader.readsEnvironment != "":
				u.add(misuse{variableRef: ref, pointer: pointer, problem: fmt.Sprintf(inCode, reader.readsEnvironment)})
			default:
				u.add(misuse{variableRef: ref, pointer: pointer, problem: inArgument})
			}
		}
	}
}

func hasDollar(text string) bool { return strings.Contains(text, "$") }

// evaluates matches what comes before a variable whose value a script runs as code.
var evaluates = regexp.MustCompile(`(?:\beval|sh\s+-\w*c)\s+"?$`)

func (u unexpanded) inEnv(spec *batch.Spec) {
	if !slices.ContainsFunc(spec.Env, func(v batch.Var) bool { return hasDollar(v.Value) }) {
		return
	}
	evaluated := map[string]bool{}
	for ref := range variableRefs(spec.Command.Shell + strings.Join(spec.Command.Argv, " ")) {
		evaluated[ref.name] = evaluated[ref.name] || ref.follows(evaluates)
	}
	for _, v := range spec.Env {
		if evaluated[v.Name] {
			continue
		}
		for ref := range variableRefs(v.Value) {
			// In {lr: "${lr}"} the item's own value takes the place of the whole text.
			if ref.name != v.Name {
				u.add(misuse{variableRef: ref, pointer: "/env", envName: v.Name, problem: inEnv})
			}
		}
	}
}

// refuse adds a fault if a variable is among the references, once for each name.
func (u unexpanded) refuse(name string, faults *validate.Faults) {
	use, ok := u[name]
	if !ok {
		return
	}
	delete(u, name)
	faults.Addf(use.pointer, "%s", use.describe())
}

func (m misuse) describe() string {
	subject := batch.Quote(m.written)
	if m.envName != "" {
		subject += " in the value of " + batch.Quote(m.envName)
	}
	return subject + " " + strings.ReplaceAll(m.problem, "NAME", m.name)
}

// refuseInElement is for a plain job. If that is an array's element, as clients send to split an
// array or to replace one element, its item's variables are those that are also its attributes.
func refuseInElement(spec *batch.Spec, faults *validate.Faults) {
	if !isElement(spec) {
		return
	}
	// Its paths and env already hold the variable's values, which may be any text.
	found := unexpanded{}
	found.inCommand(spec.Command)
	found.refuse(batch.ArrayIndexVar, faults)
	for _, v := range spec.Env {
		if _, isAttribute := spec.Attributes[v.Name]; isAttribute {
			found.refuse(v.Name, faults)
		}
	}
}

func isElement(spec *batch.Spec) bool {
	return slices.ContainsFunc(spec.Env, func(v batch.Var) bool { return v.Name == batch.ArrayIndexVar })
}

var (
	sheafVariable = regexp.MustCompile(`^SHEAF_\w+$`)
	// usualVariable matches the other variables that Sheaf gives a job.
	usualVariable = regexp.MustCompile(
		`^(HOME|TMPDIR|USER|LOGNAME|CUDA_VISIBLE_DEVICES|[A-Z]+_(NUM|MAX|MAXIMUM)_THREADS)$`)
)

// refuseJobVariables is for the variables that any job has: Sheaf's own, and those of its env. It
// comes after the checks of an array's variables, and leaves alone what those have refused.
func refuseJobVariables(spec *batch.Spec, faults *validate.Faults) {
	// Hail's clients count on Hail's rule, by which such text is passed on as it is.
	if spec.IsFromHail() {
		return
	}
	inArguments := unexpanded{}
	inArguments.inArguments(spec.Command.Argv, "/command/")
	if spec.Service != nil && spec.Service.Ready != nil && spec.Service.Ready.Command != nil {
		inArguments.inArguments(spec.Service.Ready.Command.Argv, "/service/ready/command/")
	}
	if len(inArguments) > 0 {
		env := asMap(spec.Env)
		inArguments.refuseMatching(func(name string) bool {
			_, isSet := env[name]
			return isSet || sheafVariable.MatchString(name) || usualVariable.MatchString(name)
		}, faults)
	}
	// A value in env is often a template or a password, so only a name that can be nothing but
	// Sheaf's counts there. An element's env holds its item's values, which may be any text.
	inValues := unexpanded{}
	inValues.inEnv(spec)
	if len(inValues) > 0 && !isElement(spec) {
		inValues.refuseMatching(sheafVariable.MatchString, faults)
	}
}

// refuseMatching adds a fault for each reference whose name matches, unless its field already has one.
func (u unexpanded) refuseMatching(matches func(name string) bool, faults *validate.Faults) {
	for _, name := range slices.Sorted(maps.Keys(u)) {
		if matches(name) && !faults.Covers(u[name].pointer) {
			u.refuse(name, faults)
		}
	}
}

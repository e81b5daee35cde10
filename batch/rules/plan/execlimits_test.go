package plan_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/sheaf/batch"
)

const longestString = 128<<10 - 1

// requireLinuxLimits skips the test where the kernel's limits are not the usual ones of Linux.
func requireLinuxLimits(t *testing.T) {
	t.Helper()
	stack, _ := exec.Command("/bin/sh", "-c", "ulimit -s").Output()
	if runtime.GOOS != "linux" || os.Getpagesize() != 4096 || string(stack) != "8192\n" {
		t.Skip("needs Linux, with pages of 4 KiB and the default stack of 8 MiB")
	}
}

// kernelStarts reports whether execve takes these arguments and variables.
func kernelStarts(t *testing.T, args []string, env ...string) bool {
	t.Helper()
	cmd := exec.Command("true", args...)
	cmd.Env = append([]string{}, env...)
	err := cmd.Run()
	if err != nil && !errors.Is(err, syscall.E2BIG) {
		t.Fatal(err)
	}
	return err == nil
}

func TestLimitOnOneStringIsTheKernels(t *testing.T) {
	requireLinuxLimits(t)
	for _, size := range []int{longestString, longestString + 1} {
		text := strings.Repeat("x", size)
		value := text[len("A="):]
		takesArgument, takesVariable := kernelStarts(t, []string{text}), kernelStarts(t, nil, "A="+value)
		if takesArgument != (size == longestString) || takesVariable != takesArgument {
			t.Fatalf("of %d bytes, the kernel takes an argument: %t, and a variable: %t", size, takesArgument, takesVariable)
		}
		const service = `"name":"s","command":"x","service":{"ready":{"command":`
		for pointer, members := range map[string]string{
			"/command/1":               `"command":["true","` + text + `"]`,
			"/env":                     `"command":"x","env":{"A":"` + value + `"}`,
			"/array/items/1/A":         `"command":"x","array":{"items":[{},{"A":"` + value + `"}]}`,
			"/service/ready/command":   service + `"` + text + `"}}`,
			"/service/ready/command/1": service + `["true","` + text + `"]}}`,
		} {
			r := request{body: "{" + members + "}"}
			if takesArgument {
				r.accepted(t)
			} else {
				r.refused(t, pointer+": input file")
			}
		}
	}
}

func TestScriptMayBeAsLongAsASpec(t *testing.T) {
	request{body: `{"command":"` + strings.Repeat("x", 1_000_000) + `"}`}.accepted(t)
}

func TestLimitOnAllStringsLeavesRoomBelowTheKernels(t *testing.T) {
	requireLinuxLimits(t)
	// Each takes 10 bytes, with its NUL and its pointer.
	argv := slices.Repeat([]string{"x"}, 1792<<10/10)
	request{body: `{"command":` + toJSON(t, argv) + `}`}.accepted(t)
	request{body: `{"command":` + toJSON(t, append(argv, "x")) + `}`}.refused(t, "/command: input file")
	request{body: `{"command":` + toJSON(t, argv) + `,"array":{"items":[{},{"A":"b"}]}}`}.refused(t, "/array/items/1: input file")

	large := strings.Repeat("x", 125<<10)
	if !kernelStarts(t, argv, "A="+large, "B="+large) {
		t.Error("the largest job that is accepted leaves no room for 250 KiB more")
	}
	if kernelStarts(t, argv, "A="+large, "B="+large, "C="+large[:10<<10]) {
		t.Error("the kernel takes much more than is accepted")
	}
}

func TestExecutorsBoundCountsEachVariableOnceAsThreeArguments(t *testing.T) {
	const command = `"command":["a","b"],"env":[{"name":"A","value":"1"},{"name":"A","value":"2"},{"name":"B","value":""}]`
	bounded := func(members string, most int) request {
		return request{body: "{" + members + "}", maxArguments: most}
	}
	bounded(command, 8).accepted(t)
	bounded(command, 7).refused(t, "/command: 2 arguments and 2 variables")
	bounded(command+`,"array":{"items":[{"A":"3"}]}`, 8).accepted(t)
	bounded(command+`,"array":{"items":[{"A":"3"},{"C":""}]}`, 10).refused(t, "/array/items/1: 2 arguments and 3 variables")
	bounded(command+`,"array":{"items":[{"C":""},{"C":""}]}`, 7).refused(t, "/command: sandbox")

	var env batch.Env
	for i := range 5000 {
		env = append(env, batch.Var{Name: fmt.Sprint("V", i)})
	}
	bounded(`"command":"x","env":`+toJSON(t, env), 0).accepted(t)
}

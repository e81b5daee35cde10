package jobfile_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/jobfile"
)

func open(name string, format jobfile.Format, text string) (*jobfile.File, error) {
	return jobfile.Open(name, format, io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
}

// read decides the format as the command line does, and reads the whole text in it.
func read(name, text string) (*jobfile.Document, error) {
	f, err := open(name, "", text)
	if err != nil {
		return nil, err
	}
	return jobfile.Parse(name, f.Format, []byte(text))
}

func parse(t *testing.T, name, text string) *jobfile.Document {
	t.Helper()
	d, err := read(name, text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return d
}

func wantBody(t *testing.T, text, want string) {
	t.Helper()
	if got := string(parse(t, "", text).Body()); got != want {
		t.Errorf("%q\n got %s\nwant %s", text, got, want)
	}
}

func wantError(t *testing.T, err error, line int, cause string) {
	t.Helper()
	if e, ok := errors.AsType[*batch.Error](err); !ok || e.Line != line || !strings.Contains(e.Detail, cause) {
		t.Errorf("got %#v, want line %d and %q", err, line, cause)
	}
}

// asSaved returns the text as various editors would write it.
func asSaved(text string) []string {
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	return []string{
		text, little, big, "\uFEFF" + text, text + "\x1A", "\n\n" + text + "\n\n", strings.TrimSuffix(text, "\n"),
		strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), strings.ReplaceAll(text, "\n", " \n"),
	}
}

func TestEveryFormGivesTheSameJobs(t *testing.T) {
	for _, text := range []string{
		"echo é\n\n# a comment\n  { date; } && true\n",
		"{\"command\": \"echo é\"}\n\uFEFF{\"command\": \"{ date; } && true\"}\n",
		"[\n{\"command\": \"echo é\"},\n{\"command\": \"{ date; } && true\"}]\n",
		"{\n\"jobs\": [{\"command\": \"echo é\"}, {\"command\": \"{ date; } && true\"}]}\n",
		"# a comment\njobs:\n- command: echo é\n- command: '{ date; } && true'\n",
		"- command: echo é\n- {command: '{ date; } && true'}\n",
		"---\ncommand: echo é\n---\ncommand: '{ date; } && true'\n---\n",
	} {
		for _, saved := range asSaved(text) {
			wantBody(t, saved, `{"jobs":[{"command":"echo é"},{"command":"{ date; } && true"}]}`)
		}
	}
}

func TestSettingsMayFollowTheJobs(t *testing.T) {
	const want = `{"name":"007","priority":3,"jobs":[{"command":"a"}]}`
	wantBody(t, `{"name": "007", "jobs": [{"command": "a"}], "priority": 3}`, want)
	wantBody(t, "name: 007\njobs: [{command: a}]\npriority: 3", want)
}

func TestCommandsThatLookLikeOtherFormats(t *testing.T) {
	for _, command := range []string{`[ -f a ] || b`, `{ a; b; } > c`, `echo a: b`, `[[ a ]]`, `echo a\\`, "a \\\n  b"} {
		wantBody(t, command+"\n", fmt.Sprintf(`{"jobs":[{"command":%q}]}`, command))
	}
}

func TestYAMLValuesFollowTheTypeOfTheirField(t *testing.T) {
	for text, want := range map[string]string{
		"command: true": `"command":"true"`,
		"command: [seq, 007, 1.10, no, 1e3, ~, null]":           `"command":["seq","007","1.10","no","1e3","~","null"]`,
		"env: {A: 007, 1: 2024-01-02, no: 0x1F, E: , T: 12:30}": `"env":{"A":"007","1":"2024-01-02","no":"0x1F","E":"","T":"12:30"}`,
		"env: [{name: N, value: 1.10}]":                         `"env":[{"name":"N","value":"1.10"}]`,
		"array: {items: [{S: 007, T: true}]}":                   `"array":{"items":[{"S":"007","T":"true"}]}`,
		"name: 1.10\nafter: [007]\nsecrets: [1, {name: 2}]":     `"name":"1.10","after":["007"],"secrets":["1",{"name":"2"}]`,
		"always_run: yes\nimage: null\narray: {count: 1_000}":   `"always_run":true,"array":{"count":1000}`,
		"resources: {cpu: .5, memory: 1Gi, gpu: 010}":           `"resources":{"cpu":".5","memory":"1Gi","gpu":10}`,
		"timeout: 90\nparent_ids: [1, 2-5]\npriority: '3'":      `"timeout":90,"parent_ids":[1,"2-5"],"priority":"3"`,
		"service: {ready: {command: [true]}, keep: true}":       `"service":{"ready":{"command":["true"]},"keep":true}`,
		"newer: {a: 1, b: true, c: no}":                         `"newer":{"a":1,"b":true,"c":"no"}`,
		"command: |\n  ! a\n  b\n":                              `"command":"! a\nb\n"`,
	} {
		wantBody(t, text, `{"jobs":[{`+want+`}]}`)
	}
}

const anchored = `defaults: &small
  resources: {cpu: 1}
  image: a
x-other: [&gpu {image: b, priority: 1}]
jobs:
  - <<: [*small, *gpu]
    command: &number 7
  - resources:
      gpu: *number
    <<: *small
`

func TestAnchorsAndMergeKeys(t *testing.T) {
	wantBody(t, anchored, `{"jobs":[{"command":"7","resources":{"cpu":1},"image":"a","priority":1},{"resources":{"gpu":7},"image":"a"}]}`)
}

func TestPointersLeadToLines(t *testing.T) {
	for text, lines := range map[string]map[string]int{
		anchored: {"": 1, "/jobs": 5, "/jobs/0": 6, "/jobs/0/image": 3, "/jobs/1/resources/gpu": 9, "/jobs/1/command": 8, "/jobs/9": 5},
		"\n{\"jobs\": [\n{\"command\":\n[\"a\",\n\"b\"],\n\"env\": {\n\"a/b\": 1}}],\n\"attributes\": {\n\"k\": 1}}": {
			"": 2, "/jobs/0": 3, "/jobs/0/command": 3, "/jobs/0/command/1": 5, "/jobs/0/env/a~1b": 7, "/jobs/0/env/c": 6,
			"/attributes": 8, "/attributes/k": 9, "/name": 2,
		},
		"{}\r\n\r\n{\"a\": 1}\r\n": {"/jobs/0/command": 1, "/jobs/1/a": 3},
		"# c\necho \\\nb\n\ntrue":  {"/jobs/0/command": 2, "/jobs/1": 5},
	} {
		d := parse(t, "", text)
		for pointer, want := range lines {
			if got := d.Line(pointer); got != want {
				t.Errorf("%q: %q is on line %d, want %d", text, pointer, got, want)
			}
		}
	}
}

func TestFaultyFiles(t *testing.T) {
	for _, c := range []struct {
		name, text string
		line       int
		cause      string
	}{
		{"", "", 1, "no jobs"},
		{"a.yaml", "# nothing", 1, "no jobs"},
		{"", "name: a\njobs: []", 2, "no jobs"},
		{"", "name: a\njob:\n- command: a", 1, `needs "jobs"`},
		{"", `{"jobs": {}}`, 1, "must be a list"},
		{"", "jobs:\n  command: a", 1, "must be a list"},
		{"", "- command: a\n- b", 2, "must be an object"},
		{"", "{}\n3", 2, "must be an object"},
		{"", "jobs: []\n---\njobs: []", 3, "only one"},
		{"", "{\"jobs\": [{}]}\n{\"jobs\": []}", 2, "only one"},
		{"", "jobs:\n- command: a\n\tname: b", 3, "tab"},
		{"", "jobs:\n- command: a\n- command: b\n  name: c\n name: d\n- command: e", 5, "indentation"},
		{"", "- command: a\n- command: echo a: b\n", 2, "in quotes"},
		{"", "- command: a\n- command: \"b\n- command: c\n", 2, "never closed"},
		{"", "- command: a\n  env: {A: ${B}}\n", 2, "${VAR}"},
		{"", "- command: a\n- <<: *b\n- command: c", 2, "unknown anchor"},
		{"", "- command: a\n  command: b", 2, "also on line 1"},
		{"", "- name: a\n  command: ! grep a", 2, "tag"},
		{"", "- command: !Ref a", 1, "tag"},
		{"", "- <<: a", 1, "takes a mapping"},
		{"", "- &a {<<: *a}", 1, "contains itself"},
		{"", "- env: &a [*a]", 1, "contains itself"},
		{"", "{}\n{\"a\": 1,\n\"a\": 2}", 3, "twice"},
		{"", "{}\n{\"a\": 1\n{}", 3, "starts on line 2"},
		{"", "[{},\n{}", 2, "cut off"},
		{"", "{\"a\": 1", 1, "cut off"},
		{"", "{}\n{\"a\": 1,}", 2, "comma"},
		{"", "{}\n// a", 2, "comments"},
		{"", "{'a': 1}", 1, "double quotes"},
		{"", "a\nb \xE9\n", 2, "UTF-8"},
		{"", "{}\n{\"a\": \"\xE9\"}", 2, "UTF-8"},
		{"", "a\x00\n\x00", 1, "UTF-16"},
		{"", "a\nb \\\n", 2, "backslash"},
		{"a.yaml", "max_running:2\n\njobs: [{command: a}]", 1, "space must follow the colon"},
		{"", "jobs:\n- name:a\n  command: b", 2, "space must follow the colon"},
		{"", "a\n\x1b[32mb", 2, "colour"},
		{"a.yaml", "name:\u00a0a\njobs: []", 2, "no-break space"},
		{"a.csv", "a,b", 1, "--each"},
	} {
		_, err := read(c.name, c.text)
		t.Run(c.text, func(t *testing.T) { wantError(t, err, c.line, c.cause) })
	}
}

func TestAliasBombsAreRefused(t *testing.T) {
	for _, level := range []string{"[%s]", "{<<: [%s]}"} {
		text := "x-0: &0 {a: " + strings.Repeat("b", 1000) + "}\n"
		for i := 1; i < 20; i++ {
			text += fmt.Sprintf("x-%d: &%[1]d "+level+"\n", i, strings.Repeat(fmt.Sprintf("*%d ,", i-1), 9))
		}
		if _, err := read("", text+"jobs: [{env: *19}]"); err == nil || !strings.Contains(err.Error(), "aliases") {
			t.Errorf("%s: got %v", level, err)
		}
	}
}

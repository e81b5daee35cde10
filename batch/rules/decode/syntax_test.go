package decode_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/validate"
)

func asUTF16(text string, order binary.AppendByteOrder) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestEncodings(t *testing.T) {
	const command = "é \U0001F33E"
	const job = `{"command":"` + command + `"}` + "\r\n"
	for name, body := range map[string]string{
		"byte-order mark":  "\uFEFF" + job,
		"end-of-file mark": job + "\x1A",
		"UTF-16LE":         asUTF16("\uFEFF"+job, binary.LittleEndian),
		"UTF-16BE":         asUTF16("\uFEFF"+job, binary.BigEndian),
	} {
		if got, err := bunch(body, batch.DefaultLimits()); err != nil || len(got.specs) != 1 || got.specs[0].Command.Shell != command {
			t.Errorf("%s: got %+v, %v", name, got.specs, err)
		}
	}
}

func TestLongTextIsDecodedWhole(t *testing.T) {
	text := strings.Repeat("é語\U0001F33E", 5000)
	for saved, want := range map[string]string{
		asUTF16("\uFEFF"+text, binary.LittleEndian): text,
		"\uFFFD" + text + "\uFFFD":                  "\uFFFD" + text + "\uFFFD",
		"\uFEFF\uFFFD" + text:                       "\uFFFD" + text,
	} {
		got, err := decode.Text([]byte(saved))
		if err != nil || string(got) != want {
			t.Errorf("%.12q: got %d bytes, %v; want %d", saved, len(got), err, len(want))
		}
	}
}

func TestSyntaxErrors(t *testing.T) {
	for _, c := range []struct {
		body, cause  string
		line, column int
	}{
		{"", "is empty", 0, 0},
		{"\uFEFF \r\n", "is empty", 0, 0},
		{`{"jobs":[{"command":"a"`, "cut off", 1, 24},
		{"{\r\n \"name\": \"é\" x}", "not valid JSON", 2, 14},
		{"\uFEFF{'name': 1}", "straight double quotes", 1, 2},
		{"{\"jobs\":[\n{\"name\":\"a\",\n \"name\":\"b\"}]}", `"name" is given twice`, 3, 2},
		{`{"jobs":[{"array":{"items":[{"A":"","\u0041":""}]}}]}`, `"A" is given twice`, 1, 37},
		{"{\"name\":\"a\xff\"}", "invalid UTF-8", 1, 11},
		{`{"name":"\ud800"}`, "surrogate", 1, 10},
		{"{\"jobs\":[{}]}\n ]", "more follows", 2, 2},
		{`[{}, ]`, "a comma cannot follow", 1, 4},
		{"// jobs\n{}", "cannot hold comments", 1, 1},
		{"```json\n{}\n```", "Markdown", 1, 1},
		{"{\"name\":\u00A0\"a\"}", "no-break space", 1, 9},
		{`{"x": NaN}`, "no NaN", 1, 7},
		{`examples/jobs.json`, "write @", 1, 1},
		{`{"x":` + strings.Repeat("[", 100_000), "nested too deeply", 1, 10005},
		{asUTF16("\uFEFF{}", binary.LittleEndian) + " ", "starts as UTF-16", 1, 3},
		{asUTF16("{}", binary.LittleEndian), "without a byte-order mark", 1, 2},
		{asUTF16("{}", binary.BigEndian), "without a byte-order mark", 1, 1},
		{"\uFEFF{\n\"name\":\"a\xff\"}", "invalid UTF-8", 2, 10},
		{strings.Repeat("\n", 9000) + "\"\xC3", "invalid UTF-8", 9001, 2},
		{asUTF16("\uFEFF{\"", binary.LittleEndian) + "\x00\xd8a\x00", "starts as UTF-16", 1, 3},
	} {
		_, bunchErr := bunch(c.body, batch.DefaultLimits())
		_, _, createErr := create(c.body, batch.DefaultLimits())
		for _, err := range []error{bunchErr, createErr} {
			e, ok := errors.AsType[*batch.Error](err)
			if !ok || e.Code != batch.CodeMalformedBody || !strings.Contains(e.Detail, c.cause) || e.Line != c.line || e.Column != c.column {
				t.Errorf("%.60q: got %v; want %q at %d:%d", c.body, err, c.cause, c.line, c.column)
			}
		}
	}
}

func TestJSONLinesCountLinesFromTheTop(t *testing.T) {
	_, err := bunch("{}\n{}\n{,}\n", batch.DefaultLimits())
	if e, ok := errors.AsType[*batch.Error](err); !ok || e.Line != 3 || e.Column != 2 {
		t.Errorf("got %v", err)
	}
}

func FuzzAppendCompact(f *testing.F) {
	for _, seed := range []string{` { "a b" : [ 1 , "\\" , "\" " , "\\\" " ] }` + "\r\n\t", `""`, `1`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var want bytes.Buffer
		if json.Compact(&want, text) != nil {
			return
		}
		if got := decode.AppendCompact(nil, text); !bytes.Equal(got, want.Bytes()) {
			t.Errorf("got %s, want %s", got, &want)
		}
	})
}

type compactJobs struct {
	t *testing.T
	n int
}

func (*compactJobs) Begin(decode.Form) {}

func (c *compactJobs) Add(job *decode.Job) error {
	if job.Compact {
		c.n++
		if want := decode.AppendCompact(nil, job.Raw); !bytes.Equal(job.Raw, want) {
			c.t.Errorf("%q passes for compact", job.Raw)
		}
	}
	return nil
}

func TestNoSpacedJobPassesForCompact(t *testing.T) {
	const job = `{"command":["a b",""],"env":[{"name":"A","value":"1"}],"attributes":{"k":"v"},"after":[],"retry":null,` +
		`"parent_ids":[1,"2-3"],"always_run":true,"resources":{"cpu":1}`
	count := func(body string) int {
		sink := &compactJobs{t: t}
		_ = decode.Bunch([]byte("["+body+"]"), batch.DefaultLimits(), new(validate.Faults), sink) // a space inside a literal is an error
		return sink.n
	}
	if n := count(job + "}," + job + "}"); n != 2 {
		t.Errorf("%d of 2 compact jobs are known as such", n)
	}
	for _, whole := range []string{job + "}", job + `,"array":{"items":[{"A":"1"}]}}`, job + `,"unknown":{"a":[1]}}`} {
		for at := range whole {
			for _, space := range " \t\r\n" {
				count(whole[:at] + string(space) + whole[at:])
			}
		}
	}
}

func TestNoJobInheritsFromTheOneBefore(t *testing.T) {
	got, err := bunch(`[{"command": ["a", "b"], "env": {"A": "1", "B": "2"}}, {"command": "c"}, {"command": ["d"], "env": [{"name": "C"}]}]`, batch.DefaultLimits())
	if err != nil {
		t.Fatal(err)
	}
	want := []batch.Spec{
		{Command: batch.Command{Argv: []string{"a", "b"}}, Env: batch.Env{{Name: "A", Value: "1"}, {Name: "B", Value: "2"}}},
		{Command: batch.Command{Shell: "c"}},
		{Command: batch.Command{Argv: []string{"d"}}, Env: batch.Env{{Name: "C"}}},
	}
	if !reflect.DeepEqual(got.specs, want) {
		t.Errorf("got %+v, want %+v", got.specs, want)
	}
}

func TestAProbesCommandAndItsJobsStayApart(t *testing.T) {
	const command, service = `"command": ["sleep", "20"]`, `"service": {"ready": {"command": ["true"]}}`
	for _, job := range []string{"{" + command + "," + service + "}", "{" + service + "," + command + "}"} {
		got, err := bunch(`[{"command": ["a", "b", "c"]}, `+job+`]`, batch.DefaultLimits())
		if err != nil {
			t.Fatal(err)
		}
		stored, err := decode.Spec([]byte(job))
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range []*batch.Spec{&got.specs[1], stored} {
			if own, probe := spec.Command.Argv, spec.Service.Ready.Command.Argv; !reflect.DeepEqual([][]string{own, probe}, [][]string{{"sleep", "20"}, {"true"}}) {
				t.Errorf("%s runs %q, and probes with %q", job, own, probe)
			}
		}
	}
}

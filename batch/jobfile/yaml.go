package jobfile

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/sheaf/batch"
)

// openYAML takes each document as a job or a list of jobs. The first may be a batch.
func (f *File) openYAML(r io.Reader) error {
	text, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	documents, err := parseYAML(text)
	if err != nil {
		return explainYAML(text, err)
	}
	var jobs []*yaml.Node
	c := newConverter(text)
	for i, root := range documents {
		members, isWholeBatch, err := c.batchMembers(root)
		switch {
		case err != nil:
			return err
		case isWholeBatch && i > 0:
			return errSecondBatch(root.Line)
		case isWholeBatch:
			f.Settings, root, err = c.splitBatch(root, members)
			if err != nil {
				return err
			}
		}
		if root.Kind == yaml.SequenceNode {
			jobs = append(jobs, root.Content...)
		} else if !isNull(root) {
			jobs = append(jobs, root)
		}
	}
	f.walk = func(take func(Value) error) error {
		c := newConverter(text)
		for _, node := range jobs {
			if resolved(node).Kind != yaml.MappingNode {
				return errNotJob(node.Line)
			}
			job, err := c.convert(node, reflect.TypeFor[batch.Spec]())
			if err != nil {
				return err
			}
			if err := take(job); err != nil {
				return err
			}
		}
		return nil
	}
	return nil
}

// batchMembers returns a document's members, and whether they make it a batch.
func (c *converter) batchMembers(root *yaml.Node) ([]member, bool, error) {
	if root.Kind != yaml.MappingNode {
		return nil, false, nil
	}
	members, err := c.members(root, 0)
	if err != nil {
		return nil, false, err
	}
	var names []string
	for _, m := range members {
		names = append(names, m.name)
	}
	isWholeBatch, err := isBatch(names, root.Line)
	return members, isWholeBatch, err
}

// splitBatch separates a batch's own settings from its list of jobs.
func (c *converter) splitBatch(root *yaml.Node, members []member) (settings Value, jobs *yaml.Node, err error) {
	own := &yaml.Node{Kind: yaml.MappingNode, Line: root.Line}
	for _, m := range members {
		switch {
		case m.name == jobsField:
			jobs = resolved(m.value)
			if jobs.Kind != yaml.SequenceNode && !isNull(jobs) {
				return settings, nil, errJobsNotList(m.key.Line)
			}
		case settingsFields()[m.name] == nil && (m.value.Anchor != "" || strings.HasPrefix(m.name, "x-")):
			// This key is there only to hold an anchor, so the server does not get it.
		default:
			own.Content = append(own.Content, m.key, m.value)
		}
	}
	settings, err = c.convert(own, reflect.TypeFor[batch.Settings]())
	settings.locate = c.locator(root)
	return settings, jobs, err
}

// parseYAML returns the root of each document that is not empty.
func parseYAML(text []byte) (roots []*yaml.Node, _ error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			return nil, err
		}
		roots = append(roots, slices.DeleteFunc(document.Content, isNull)...)
	}
}

var (
	yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	tabIndent       = regexp.MustCompile(`^[ -]*\t`)
	// keyWithoutSpace matches what YAML reads as text, although a key and its value were meant.
	keyWithoutSpace = regexp.MustCompile(`^[ -]*[a-z_]+:[^\s/\x{A0}]`)
)

// explainYAML turns a syntax error into a line and a likely cause. The library's own line number is
// that of the enclosing block, is often one short, and is sometimes missing. So the line is found by
// a binary search for the shortest start of the text that fails in the same way.
func explainYAML(text []byte, failure error) error {
	lines := slices.Collect(bytes.Lines(text))
	at := sort.Search(len(lines)-1, func(last int) bool {
		_, err := parseYAML(bytes.Join(lines[:last+1], nil))
		return err != nil && err.Error() == failure.Error()
	})
	cause := yamlErrorPrefix.ReplaceAllString(failure.Error(), "")
	// YAML reads "key:value" as text, which may go on over several lines, so it fails only at the next line.
	for above := at; above >= 0; above-- {
		if keyWithoutSpace.Match(lines[above]) {
			return errorAt(above+1, "not valid YAML: a space must follow the colon")
		}
		if above < at && !isBlankOrComment(string(lines[above])) {
			break
		}
	}
	switch line := lines[at]; {
	case tabIndent.Match(line):
		cause = "this line is indented with a tab; use spaces"
	case bytes.Contains(line, []byte("\u00A0")), at > 0 && bytes.Contains(lines[at-1], []byte(":\u00A0")):
		cause += "; this line or the one above has a no-break space, as text from a web page does"
	case strings.Contains(cause, "mapping values are not allowed"):
		cause += `; check the indentation, and put text that holds ": " in quotes`
	case strings.Contains(cause, "expected ',' or") && bytes.Contains(line, []byte("${")):
		cause += "; inside { } or [ ], put text that holds ${VAR} in quotes"
	case strings.Contains(cause, "expected key"), strings.Contains(cause, "expected '-'"):
		cause += "; check the indentation, and that text which starts with a quote or a bracket also ends with it"
	case strings.Contains(cause, "end of stream"):
		cause = "a quote is never closed"
	}
	return errorAt(at+1, "not valid YAML: %s", cause)
}

package jobfile

import (
	"bytes"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"example.com/sheaf/batch"
)

// Aliases let a small text stand for a vast or endless one, so the work of expanding them is bounded.
// Work is counted in about the bytes of JSON that it produces.
const (
	// aliasAllowance is how far one job may grow beyond what the file's text could spell out.
	aliasAllowance = 32 << 20
	// maxFileGrowth is how many times its own size the whole file may grow, on top of the allowance.
	maxFileGrowth = 200
	maxDepth      = 50
	// memberCost is the work of merging one member, so that a merge which adds no text still counts.
	memberCost = 16
)

// converter turns YAML into JSON. The Go type that the server will read a scalar into decides what
// it is, so that 007, 1.10 and no stay as typed wherever text is wanted.
type converter struct {
	text []byte
	// lines is set only if the text may hold a lone "!".
	lines [][]byte
	// out is the JSON of the value that is being converted.
	out []byte
	// spent is all the work so far, and spentBefore is what it was when the current value began.
	spent, spentBefore int
}

func newConverter(text []byte) *converter {
	c := &converter{text: text}
	if bytes.Contains(text, []byte("! ")) {
		c.lines = bytes.Split(text, []byte("\n"))
	}
	return c
}

func (c *converter) convert(n *yaml.Node, t reflect.Type) (Value, error) {
	c.out = nil
	c.spentBefore = c.spent
	err := c.write(n, t, 0)
	return Value{JSON: c.out, locate: c.locator(n)}, err
}

// spend counts some work, and returns an error once there has been too much.
func (c *converter) spend(n *yaml.Node, cost, depth int) error {
	c.spent += cost
	valueTooLarge := c.spent-c.spentBefore > aliasAllowance+memberCost*len(c.text)
	fileTooLarge := c.spent > aliasAllowance+maxFileGrowth*len(c.text)
	switch {
	case depth > maxDepth:
		return errorAt(n.Line, "the YAML is nested too deeply, or an anchor contains itself")
	case valueTooLarge, fileTooLarge:
		return errorAt(n.Line, "the aliases here expand to too much text; use an array for jobs that are alike")
	}
	return nil
}

// resolved follows an alias to its anchor.
func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return resolved(n).Tag == "!!null" }

type member struct {
	name       string
	key, value *yaml.Node
}

// members lists a mapping's own entries, then those that "<<" brings and that are still missing.
func (c *converter) members(n *yaml.Node, depth int) ([]member, error) {
	var members []member
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := resolved(pair[0]), pair[1]
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, errorAt(key.Line, "a key must be text; put a value that starts with { or [ in quotes")
		case key.Tag == "!!merge" && resolved(value).Kind == yaml.SequenceNode:
			merged = append(merged, resolved(value).Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case lines[key.Value] != 0:
			return nil, errorAt(pair[0].Line, "the key %s is given twice; it is also on line %d",
				batch.Quote(key.Value), lines[key.Value])
		default:
			members = append(members, member{name: key.Value, key: pair[0], value: value})
			lines[key.Value] = pair[0].Line
		}
	}
	for _, source := range merged {
		if resolved(source).Kind != yaml.MappingNode {
			return nil, errorAt(source.Line, `"<<" takes a mapping or a list of mappings, as in <<: *defaults`)
		}
		if err := c.spend(source, memberCost, depth); err != nil {
			return nil, err
		}
		inherited, err := c.members(resolved(source), depth+1)
		if err != nil {
			return nil, err
		}
		c.spent += memberCost * len(inherited)
		for _, m := range inherited {
			if lines[m.name] == 0 {
				members = append(members, m)
				lines[m.name] = m.key.Line
			}
		}
	}
	return members, nil
}

// fieldsOf returns the types of a struct's fields by their JSON names.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if known, ok := fieldCache.Load(t); ok {
		return known.(map[string]reflect.Type)
	}
	known := map[string]reflect.Type{}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			known[name] = field.Type
		}
	}
	fieldCache.Store(t, known)
	return known
}

var fieldCache sync.Map

func specFields() map[string]reflect.Type     { return fieldsOf(reflect.TypeFor[batch.Spec]()) }
func settingsFields() map[string]reflect.Type { return fieldsOf(reflect.TypeFor[batch.Settings]()) }

var (
	textType = reflect.TypeFor[string]()
	// anyType is for a field that this program does not know, though the server may.
	anyType = reflect.TypeFor[any]()
	// numberOrText is for an amount, a duration or a range of ids.
	numberOrText = reflect.TypeFor[batch.Quantity]()
)

// jsonTypeOf returns a plain Go type that has the same JSON as t. They differ for types that read
// their own JSON, such as a command.
func jsonTypeOf(t reflect.Type, kind yaml.Kind) reflect.Type {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t {
	case reflect.TypeFor[batch.Command]():
		return reflect.TypeFor[[]string]()
	case reflect.TypeFor[batch.Env](), reflect.TypeFor[batch.Items]():
		if kind == yaml.MappingNode {
			return reflect.TypeFor[map[string]string]()
		}
		return reflect.TypeFor[[]map[string]string]()
	case reflect.TypeFor[batch.IDRange](), reflect.TypeFor[batch.Duration]():
		return numberOrText
	}
	return t
}

var knownTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!map", "!!seq"}

// checkTag keeps YAML from swallowing the start of a command such as `! grep x`.
func (c *converter) checkTag(n *yaml.Node) error {
	tagged := n.Style&yaml.TaggedStyle != 0 && !slices.Contains(knownTags, n.Tag)
	if n.Kind == yaml.ScalarNode && n.Line <= len(c.lines) && bytes.Contains(c.lines[n.Line-1], []byte("! ")) {
		// The library drops a lone "!". The only trace is that the node's column points at it.
		line := c.lines[n.Line-1]
		c.spent += len(line) / memberCost
		tagged = tagged || runeAt(line, n.Column) == '!' && n.Style&yaml.TaggedStyle == 0
	}
	if tagged {
		return errorAt(n.Line, `YAML reads "!" at the start of a value as a tag; put the text in quotes`)
	}
	return nil
}

func runeAt(line []byte, column int) rune {
	for _, r := range string(line) {
		column--
		if column == 0 {
			return r
		}
	}
	return 0
}

// write appends the JSON of a node that the server will read into the type t.
func (c *converter) write(at *yaml.Node, t reflect.Type, depth int) error {
	n := resolved(at)
	if err := c.spend(at, len(n.Value)+4, depth); err != nil {
		return err
	}
	if err := c.checkTag(n); err != nil {
		return err
	}
	t = jsonTypeOf(t, n.Kind)
	inner := anyType
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		inner = t.Elem()
	}
	switch n.Kind {
	case yaml.MappingNode:
		return c.writeMapping(n, t, inner, depth)
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for i, element := range n.Content {
			if i > 0 {
				c.out = append(c.out, ',')
			}
			if err := c.write(element, inner, depth+1); err != nil {
				return err
			}
		}
		c.out = append(c.out, ']')
	default:
		c.out = appendScalar(c.out, n, t)
	}
	return nil
}

func (c *converter) writeMapping(n *yaml.Node, t, inner reflect.Type, depth int) error {
	members, err := c.members(n, depth)
	if err != nil {
		return err
	}
	c.out = append(c.out, '{')
	for _, m := range members {
		valueType := inner
		if t.Kind() == reflect.Struct && fieldsOf(t)[m.name] != nil {
			valueType = fieldsOf(t)[m.name]
			if isNull(m.value) {
				// A field that is null is absent. In a variable or an argument, null is just text.
				continue
			}
		}
		c.out = appendName(c.out, m.name)
		c.spent += len(m.name)
		if err := c.write(m.value, valueType, depth+1); err != nil {
			return err
		}
	}
	c.out = append(c.out, '}')
	return nil
}

var (
	jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)
	booleans   = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
)

// appendScalar appends a scalar as the type t. One that is not of that type is appended as a string,
// which the server then refuses in its own words.
func appendScalar(dst []byte, n *yaml.Node, t reflect.Type) []byte {
	text := n.Value
	if t == textType || n.Style != 0 && n.Tag == "!!str" {
		return appendText(dst, text)
	}
	truth, isBoolean := booleans[strings.ToLower(text)]
	switch kind := t.Kind(); {
	case kind == reflect.Bool && isBoolean, t == anyType && n.Tag == "!!bool":
		return strconv.AppendBool(dst, truth)
	case t == anyType && isNull(n):
		return append(dst, "null"...)
	case kind == reflect.Int, kind == reflect.Int64, kind == reflect.Float64, t == numberOrText, t == anyType:
		if jsonNumber.MatchString(text) {
			return append(dst, text...)
		}
		// 010 is ten, as in YAML 1.2.
		if whole, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64); err == nil {
			return strconv.AppendInt(dst, whole, 10)
		}
	}
	return appendText(dst, text)
}

// locator returns the locate function of a Value. It follows aliases, so a fault in what a job inherits is
// placed where it was typed.
func (c *converter) locator(root *yaml.Node) func([]string) int {
	return func(path []string) int {
		n, line := root, root.Line
		for _, step := range path {
			n = resolved(n)
			switch n.Kind {
			case yaml.MappingNode:
				members, _ := (&converter{text: c.text}).members(n, 0)
				i := slices.IndexFunc(members, func(m member) bool { return m.name == step })
				if i < 0 {
					return line
				}
				n, line = members[i].value, members[i].key.Line
			case yaml.SequenceNode:
				i, err := strconv.Atoi(step)
				if err != nil || i < 0 || i >= len(n.Content) {
					return line
				}
				n, line = n.Content[i], n.Content[i].Line
			}
		}
		return line
	}
}

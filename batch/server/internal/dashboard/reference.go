package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// openAPI is the part of openapi.yaml that the reference shows.
type openAPI struct {
	Info       struct{ Description prose }
	Tags       []struct{ Name string }
	Paths      ordered[ordered[yaml.Node]]
	Components struct {
		Parameters map[string]parameter
		Responses  map[string]payload
		Schemas    ordered[schema]
	}
}

// ordered is a mapping that keeps the order of the document.
type ordered[T any] []struct {
	Name  string
	Value T
}

func (o *ordered[T]) UnmarshalYAML(node *yaml.Node) error {
	var values map[string]T
	if err := node.Decode(&values); err != nil {
		return err
	}
	// Keys that a merge brought in have no position of their own, and come first.
	position := func(name string) int {
		return slices.IndexFunc(node.Content, func(key *yaml.Node) bool { return key.Value == name })
	}
	*o = make(ordered[T], len(values))
	asWritten := func(a, b string) int { return cmp.Or(position(a)-position(b), strings.Compare(a, b)) }
	for i, name := range slices.SortedFunc(maps.Keys(values), asWritten) {
		(*o)[i].Name = name
		(*o)[i].Value = values[name]
	}
	return nil
}

// prose is a description, in which `this` is code.
type prose string

type span struct {
	Text string
	Code bool
}

// Spans cuts the text at its backticks.
func (p prose) Spans() (spans []span) {
	for i, text := range strings.Split(string(p), "`") {
		spans = append(spans, span{text, i%2 == 1})
	}
	return spans
}

type operation struct {
	Method, Path string
	ID           string `yaml:"operationId"`
	Tags         []string
	Summary      string
	Description  prose
	Parameters   []parameter
	Body         *payload `yaml:"requestBody"`
	Responses    map[string]payload
}

type parameter struct {
	Ref         string `yaml:"$ref"`
	Name, In    string
	Description prose
	Schema      schema
}

type payload struct {
	Ref         string `yaml:"$ref"`
	Description prose
	Content     map[string]struct{ Schema schema }
}

type schema struct {
	Ref         string `yaml:"$ref"`
	Type        string
	Description prose
	Enum        []string
	Required    []string
	Items       *schema
	Properties  ordered[schema]
	OneOf       []schema `yaml:"oneOf"`
	AllOf       []schema `yaml:"allOf"`
}

// typePart is a piece of a type's description. A Named one links to its schema.
type typePart struct {
	Text  string
	Named bool
}

// Parts describes the schema's type.
func (s schema) Parts() (parts []typePart) {
	switch {
	case s.Ref != "":
		return []typePart{{path.Base(s.Ref), true}}
	case s.Items != nil:
		return append([]typePart{{Text: "list of "}}, s.Items.Parts()...)
	case len(s.Enum) > 0:
		return []typePart{{Text: strings.Join(s.Enum, " | ")}}
	case len(s.AllOf) > 0:
		return s.AllOf[0].Parts()
	case len(s.OneOf) == 0:
		return []typePart{{Text: cmp.Or(s.Type, "object")}}
	}
	for _, choice := range s.OneOf {
		parts = append(append(parts, typePart{Text: " or "}), choice.Parts()...)
	}
	return parts[1:]
}

type field struct {
	Name     string
	Required bool
	Schema   schema
}

// Fields lists an object's own properties, and those of the unnamed objects within it.
func (s schema) Fields() (fields []field) {
	for _, p := range s.Properties {
		fields = append(fields, field{Name: p.Name, Required: slices.Contains(s.Required, p.Name), Schema: p.Value})
		for _, inner := range p.Value.Fields() {
			inner.Name = p.Name + "." + inner.Name
			fields = append(fields, inner)
		}
	}
	for _, part := range s.AllOf {
		fields = append(fields, part.Fields()...)
	}
	if s.Items != nil {
		fields = append(fields, s.Items.Fields()...)
	}
	return fields
}

// reference is what the page shows. Groups has the operations by tag.
type reference struct {
	Description prose
	Groups      ordered[[]operation]
	Schemas     ordered[schema]
}

func readReference(document []byte) (reference, error) {
	var doc openAPI
	if err := yaml.Unmarshal(document, &doc); err != nil {
		return reference{}, err
	}
	operations, err := doc.operations()
	if err != nil {
		return reference{}, err
	}
	groups := make(ordered[[]operation], len(doc.Tags))
	for i, tag := range doc.Tags {
		groups[i].Name = tag.Name
		for _, op := range operations {
			if slices.Contains(op.Tags, tag.Name) {
				groups[i].Value = append(groups[i].Value, op)
			}
		}
	}
	return reference{Description: doc.Info.Description, Groups: groups, Schemas: doc.Components.Schemas}, nil
}

func (doc *openAPI) operations() (all []operation, err error) {
	for _, route := range doc.Paths {
		var shared []parameter
		for _, member := range route.Value {
			op := operation{Method: strings.ToUpper(member.Name), Path: route.Name}
			switch member.Name {
			case "parameters":
				err = member.Value.Decode(&shared)
			case "get", "put", "post", "patch", "delete":
				err = member.Value.Decode(&op)
				op.Parameters = slices.Concat(shared, op.Parameters)
				all = append(all, doc.resolved(op))
			}
			if err != nil {
				return nil, fmt.Errorf("openapi.yaml, %s: %w", route.Name, err)
			}
		}
	}
	return all, nil
}

// resolved replaces an operation's references to shared parameters and responses with what they name.
func (doc *openAPI) resolved(op operation) operation {
	for i, p := range op.Parameters {
		if p.Ref != "" {
			op.Parameters[i] = doc.Components.Parameters[path.Base(p.Ref)]
		}
	}
	for status, response := range op.Responses {
		if response.Ref != "" {
			op.Responses[status] = doc.Components.Responses[path.Base(response.Ref)]
		}
	}
	return op
}

func showReference(c *call) error {
	r, err := c.reference()
	return c.show(err, "reference", "API reference", r)
}

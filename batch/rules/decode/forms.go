package decode

import (
	"reflect"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// specialForm returns the reader of a type whose JSON does not follow from its Go shape, or nil.
func specialForm(t reflect.Type) readFunc {
	switch t {
	case reflect.TypeFor[map[string]string]():
		return typed(readLabels)
	case reflect.TypeFor[batch.Command]():
		return typed(readCommand)
	case reflect.TypeFor[batch.Env]():
		return envReader()
	case reflect.TypeFor[batch.IDRange]():
		return typed(readIDRange)
	case reflect.TypeFor[batch.Items]():
		return typed(readItems)
	case reflect.TypeFor[batch.Quantity]():
		return readQuantity
	case reflect.TypeFor[batch.Duration]():
		return readNumberOrString
	case reflect.TypeFor[batch.Secret]():
		return secretReader(t)
	}
	return nil
}

// typed adapts a reader of one Go type to a readFunc.
func typed[T any](read func(*reader, *T)) readFunc {
	return func(r *reader, v reflect.Value) { read(r, v.Addr().Interface().(*T)) }
}

// stringMembers consumes an object of strings.
func (r *reader) stringMembers(visit func(batch.Var)) {
	if !r.open('{', "an object of strings") {
		return
	}
	for r.More() {
		name := r.ReadString()
		if r.skipIfAbsent() {
			continue
		}
		if value, ok := r.stringValue(); ok {
			visit(batch.Var{Name: name, Value: value})
		}
	}
}

// variables consumes an object of environment variables. They are checked here, where the pointer
// of each is known.
func (r *reader) variables(into []batch.Var) []batch.Var {
	r.stringMembers(func(v batch.Var) {
		if err := validate.Variable(v); err != nil {
			r.faultf("%v", err)
			return
		}
		into = append(into, v)
	})
	return into
}

func readLabels(r *reader, labels *map[string]string) {
	*labels = take(&r.reusable.labels)
	if *labels == nil {
		*labels = map[string]string{}
	}
	r.stringMembers(func(v batch.Var) { (*labels)[v.Name] = v.Value })
}

func readCommand(r *reader, c *batch.Command) {
	switch r.Peek() {
	case '"':
		c.Shell, _ = r.stringValue()
	case '[':
		argv := take(&r.reusable.argv)
		r.ReadToken()
		for r.moreElements() {
			argument, _ := r.stringValue()
			argv = append(argv, argument)
		}
		if len(argv) > 0 {
			c.Argv = argv
		}
	default:
		r.wrongType("a string or a list of strings")
	}
}

func envReader() readFunc {
	readVar := compile(reflect.TypeFor[batch.Var]())
	return typed(func(r *reader, into *batch.Env) {
		env := take(&r.reusable.env)
		switch r.Peek() {
		case '[':
			r.ReadToken()
			for r.moreElements() {
				env = append(env, batch.Var{})
				readVar(r, reflect.ValueOf(&env[len(env)-1]).Elem())
			}
		case '{':
			env = r.variables(env)
		default:
			r.wrongType("an object of strings or a list of {name, value}")
		}
		if len(env) > 0 {
			*into = env
		}
	})
}

func readIDRange(r *reader, ids *batch.IDRange) {
	var text string
	switch r.Peek() {
	case '"':
		text, _ = r.stringValue()
	case '0':
		id, ok := r.integer()
		if !ok {
			return
		}
		if id >= 1 && id <= batch.MaxJobID {
			*ids = batch.IDRange{First: id, Last: id}
			return
		}
		text = strconv.FormatInt(id, 10)
	default:
		r.wrongType(`a job id or a range such as "1-50"`)
		return
	}
	var err error
	*ids, err = batch.ParseIDRange(text)
	if err != nil {
		r.faultf("%v", err)
	}
}

// readItems only finds the items; Item reads one. They do not count towards the job's size, since the limit
// on a spec applies to each element.
func readItems(r *reader, items *batch.Items) {
	if !r.open('[', "a list of objects") {
		return
	}
	r.items.start = r.Offset()
	*items = batch.Items{}
	for r.More() {
		if item := r.ReadValue(); int64(len(*items)) <= r.maxItems {
			*items = append(*items, item)
		}
	}
	r.items.end = max(r.items.start, r.Offset()-1)
	// The max keeps "no limit" from overflowing.
	r.limitOffset = max(r.limitOffset, r.limitOffset+r.items.end-r.items.start)
}

func readNumberOrString(r *reader, v reflect.Value) {
	switch r.Peek() {
	case '"':
		v.SetString(r.ReadString())
	case '0':
		v.SetString(string(r.ReadValue()))
	default:
		r.wrongType("a number or a string")
	}
}

func readQuantity(r *reader, v reflect.Value) {
	quoted := r.Peek() == '"'
	readNumberOrString(r, v)
	if quoted && v.Len() == 0 {
		r.faultf("is empty; give an amount or leave the field out")
	}
}

func secretReader(t reflect.Type) readFunc {
	known := fieldsOf(t)
	return func(r *reader, v reflect.Value) {
		switch r.Peek() {
		case '"':
			name := strings.Clone(r.ReadString())
			v.Set(reflect.ValueOf(batch.Secret{Name: name}))
			// validate.Spec would blame a member, "name", that this form does not have.
			if err := validate.ResourceName(name); err != nil {
				r.faultf("%v", err)
			}
		case '{':
			known.readObject(r, v)
		default:
			r.wrongType("a secret's name or {name, mount_path}")
		}
	}
}

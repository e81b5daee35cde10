package decode

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"example.com/sheaf/batch"
)

// A readFunc consumes one value into v.
type readFunc func(r *reader, v reflect.Value)

// readFuncs caches the readFunc of each reflect.Type.
var readFuncs sync.Map

// read consumes one value into the variable behind pointer.
func (r *reader) read(pointer any) {
	v := reflect.ValueOf(pointer).Elem()
	read, ok := readFuncs.Load(v.Type())
	if !ok {
		read = compile(v.Type())
		readFuncs.Store(v.Type(), read)
	}
	read.(readFunc)(r, v)
}

// compile does the reflection on a type once, so that reading its values needs little.
func compile(t reflect.Type) readFunc {
	if read := specialForm(t); read != nil {
		return read
	}
	switch t.Kind() {
	case reflect.String:
		return func(r *reader, v reflect.Value) {
			text, _ := r.stringValue()
			v.SetString(text)
		}
	case reflect.Bool:
		return readBool
	case reflect.Int, reflect.Int64:
		return readInt
	case reflect.Float64:
		return readFloat
	case reflect.Pointer:
		return pointerReader(t)
	case reflect.Slice:
		return listReader(t)
	case reflect.Struct:
		return fieldsOf(t).readObject
	}
	panic("decode: cannot read a " + t.String())
}

func (r *reader) stringValue() (string, bool) {
	if r.Peek() != '"' {
		r.wrongType("a string")
		return "", false
	}
	return r.ReadString(), true
}

func readBool(r *reader, v reflect.Value) {
	kind := r.Peek()
	if kind != 't' && kind != 'f' {
		r.wrongType("true or false")
		return
	}
	r.ReadValue()
	v.SetBool(kind == 't')
}

// integer also takes 3.0 and 1e6, which is how some languages write whole numbers.
func (r *reader) integer() (int64, bool) {
	if r.Peek() != '0' {
		r.wrongType("a whole number")
		return 0, false
	}
	digits := r.ReadValue()
	if n, err := strconv.ParseInt(string(digits), 10, 64); err == nil {
		return n, true
	}
	f, err := strconv.ParseFloat(string(digits), 64)
	switch {
	case err != nil || math.Abs(f) > 1<<53:
		r.faultf("%s is out of range", batch.Quote(string(digits)))
	case f != math.Trunc(f):
		r.faultf("must be a whole number, not %v", f)
	default:
		return int64(f), true
	}
	return 0, false
}

func readInt(r *reader, v reflect.Value) {
	n, _ := r.integer()
	if v.OverflowInt(n) {
		r.faultf("%d is out of range", n)
		return
	}
	v.SetInt(n)
}

func readFloat(r *reader, v reflect.Value) {
	if r.Peek() != '0' {
		r.wrongType("a number")
		return
	}
	f, err := strconv.ParseFloat(string(r.ReadValue()), 64)
	if err != nil {
		r.faultf("is out of range")
		return
	}
	v.SetFloat(f)
}

func pointerReader(t reflect.Type) readFunc {
	read := compile(t.Elem())
	return func(r *reader, v reflect.Value) {
		v.Set(reflect.New(t.Elem()))
		read(r, v.Elem())
	}
}

// listReader keeps a zero in place of a faulty element, so that later checks index as the body does.
func listReader(t reflect.Type) readFunc {
	read := compile(t.Elem())
	return func(r *reader, v reflect.Value) {
		if !r.open('[', "a list") {
			return
		}
		for n := 0; r.moreElements(); n++ {
			v.Grow(max(1, 2-n)) // Room for two at once saves most lists an allocation.
			v.SetLen(n + 1)
			read(r, v.Index(n))
		}
		// An empty list can differ in meaning from no list, as it does for output_files.
		if v.IsNil() {
			v.Set(reflect.MakeSlice(t, 0, 0))
		}
	}
}

type field struct {
	name  string
	index int
	read  readFunc
}

// fields is a struct's fields. They are too few for a map to be faster.
type fields []field

func fieldsOf(t reflect.Type) fields {
	var known fields
	for i := range t.NumField() {
		name, _, _ := strings.Cut(t.Field(i).Tag.Get("json"), ",")
		if name != "-" {
			known = append(known, field{name: name, index: i, read: compile(t.Field(i).Type)})
		}
	}
	return known
}

func (known fields) readObject(r *reader, v reflect.Value) {
	if !r.open('{', "an object") {
		return
	}
	for r.More() {
		known.readMember(r, r.ReadString(), v)
	}
}

// readMember consumes a member's value into the struct v. alsoKnown are names that the caller handles itself,
// which may be suggested in place of an unknown one.
func (known fields) readMember(r *reader, name string, v reflect.Value, alsoKnown ...string) {
	if r.skipIfAbsent() {
		return
	}
	for i := range known {
		if f := &known[i]; f.name == name {
			f.read(r, v.Field(f.index))
			return
		}
	}
	r.ReadValue()
	hint := ""
	if !r.faults.Full() {
		names := slices.Clone(alsoKnown)
		for _, f := range known {
			names = append(names, f.name)
		}
		hint = suggest(name, names)
	}
	r.faultf("unknown field; %s", hint)
}

package decode

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"

	"example.com/sheaf/batch"
)

// A readFunc consumes one value into v.
type readFunc func(r *reader, v reflect.Value)

var readFuncs sync.Map // reflect.Type to readFunc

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
		return func(r *reader, v reflect.Value) { text, _ := r.string(); v.SetString(text) }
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

func (r *reader) string() (string, bool) {
	if r.peek() != '"' {
		r.wrongType("a string")
		return "", false
	}
	return r.sharedString(), true
}

func readBool(r *reader, v reflect.Value) {
	kind := r.peek()
	if kind != 't' && kind != 'f' {
		r.wrongType("true or false")
		return
	}
	r.raw()
	v.SetBool(kind == 't')
}

// integer also takes 3.0 and 1e6, which is how some languages write whole numbers.
func (r *reader) integer() (int64, bool) {
	if r.peek() != '0' {
		r.wrongType("a whole number")
		return 0, false
	}
	digits := r.raw()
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
	if r.peek() != '0' {
		r.wrongType("a number")
		return
	}
	f, err := strconv.ParseFloat(string(r.raw()), 64)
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
		for n := 0; r.nextElement(); n++ {
			v.Grow(max(1, 2-n))
			v.SetLen(n + 1)
			read(r, v.Index(n))
		}
		if v.IsNil() { // an empty list can mean something else than none, as for output_files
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
			known = append(known, field{name, i, compile(t.Field(i).Type)})
		}
	}
	return known
}

func (known fields) readObject(r *reader, v reflect.Value) {
	if !r.open('{', "an object") {
		return
	}
	for r.more() {
		known.readMember(r, r.unquoted(), v)
	}
}

func (known fields) readMember(r *reader, name []byte, v reflect.Value, alsoKnown ...string) {
	if r.skipped() {
		return
	}
	for i := range known {
		if f := &known[i]; f.name == string(name) {
			f.read(r, v.Field(f.index))
			return
		}
	}
	r.raw()
	hint := ""
	if !r.faults.Full() {
		names := slices.Clone(alsoKnown)
		for _, f := range known {
			names = append(names, f.name)
		}
		hint = suggest(string(name), names)
	}
	r.faultf("unknown field; %s", hint)
}

// misplaced says where fields belong that people often put one level too high.
var misplaced = map[string]struct{ beside, hint string }{
	"cpu":     {"resources", `"cpu" belongs in "resources"`},
	"memory":  {"resources", `"memory" belongs in "resources"`},
	"storage": {"resources", `"storage" belongs in "resources"`},
	"gpu":     {"resources", `"gpu" belongs in "resources"`},
	"pool":    {"resources", `"pool" belongs in "resources"`},
	"command": {"jobs", `a job belongs in "jobs", as in {"jobs": [{"command": …}]}`},
}

// suggest names the known field nearest to a mistyped one, or lists them if none is near.
func suggest(name string, known []string) string {
	if m, ok := misplaced[name]; ok && slices.Contains(known, m.beside) {
		return m.hint
	}
	slices.Sort(known)
	typed := strings.ToLower(name[:min(len(name), 64)])
	nearest, least := "", max(2, len(typed)/2)+1
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(typed, candidate)
		if len(typed) >= 3 && (strings.HasPrefix(candidate, typed) || strings.HasPrefix(typed, candidate)) {
			distance = min(distance, 2)
		}
		if distance == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(typed))), slices.Sorted(slices.Values([]byte(candidate)))) {
			distance = 1 // two letters swapped are one slip
		}
		if distance < least {
			nearest, least = candidate, distance
		}
	}
	if nearest == "" {
		return "the fields here are " + strings.Join(known, ", ")
	}
	return `did you mean "` + nearest + `"?`
}

package plan

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// The encodings in this file are stored, and are described in docs/storage-format.md.

var errBadIDs = errors.New("a packed set of ids is malformed")

// PackIDs appends a set whose ids are all at least base: for each range, two varints, its distance
// from the end of the one before (or from base) and its length less one.
func PackIDs(dst []byte, set idset.Set, base int64) []byte {
	for _, r := range set {
		dst = binary.AppendUvarint(dst, uint64(r.First-base))
		dst = binary.AppendUvarint(dst, uint64(r.Last-r.First))
		base = r.Last
	}
	return dst
}

// UnpackIDs reverses PackIDs.
func UnpackIDs(packed []byte, base int64) (idset.Set, error) {
	var set idset.Set
	for len(packed) > 0 {
		first, rest, ok := unpackID(packed, base)
		if !ok {
			return nil, errBadIDs
		}
		last, rest, ok := unpackID(rest, first)
		if !ok {
			return nil, errBadIDs
		}
		set = set.Append(batch.IDRange{First: first, Last: last})
		packed = rest
		base = last
	}
	return set, nil
}

// unpackID reads one varint, which is an id's distance from base.
func unpackID(packed []byte, base int64) (id int64, rest []byte, ok bool) {
	distance, n := binary.Uvarint(packed)
	if n <= 0 || distance > batch.MaxJobID || base+int64(distance) > batch.MaxJobID {
		return 0, nil, false
	}
	return base + int64(distance), packed[n:], true
}

// sets lists the four sets in the order in which they are stored.
func (p *Parents) sets() [4]*idset.Set {
	return [4]*idset.Set{&p.Local, &p.Existing, &p.EachLocal, &p.EachExisting}
}

// pack writes each of the four sets behind its length in bytes.
func (p *Parents) pack(dst []byte) []byte {
	var small [32]byte
	for _, set := range p.sets() {
		packed := PackIDs(small[:0], *set, 0)
		dst = binary.AppendUvarint(dst, uint64(len(packed)))
		dst = append(dst, packed...)
	}
	return dst
}

// UnpackParents reads Stored.Parents, which is empty for a job with none.
func UnpackParents(packed []byte) (p Parents, err error) {
	if len(packed) == 0 {
		return p, nil
	}
	for _, set := range p.sets() {
		size, n := binary.Uvarint(packed)
		if n <= 0 || size > uint64(len(packed)-n) {
			return p, errBadIDs
		}
		*set, err = UnpackIDs(packed[n:n+int(size)], 0)
		if err != nil {
			return p, err
		}
		packed = packed[n+int(size):]
	}
	return p, nil
}

// Attributes are packed as FF key FE value FF key FE value FF. Neither byte occurs in UTF-8, so SQL
// can find an exact pair, or a text within one key or value, by a plain substring search.
const (
	pairEnd = 0xFF
	keyEnd  = 0xFE
	// nameAttribute has a column of its own and is never packed.
	nameAttribute = "name"
)

func sortedAttributes(into []batch.Var, attributes map[string]string) []batch.Var {
	for name, value := range attributes {
		into = append(into, batch.Var{Name: name, Value: value})
	}
	slices.SortFunc(into, func(a, b batch.Var) int { return strings.Compare(a.Name, b.Name) })
	return into
}

func appendAttributes(dst []byte, attributes []batch.Var) []byte {
	for _, a := range attributes {
		if a.Name == nameAttribute {
			continue
		}
		dst = slices.Grow(dst, len(a.Name)+len(a.Value)+3)
		if len(dst) == 0 {
			dst = append(dst, pairEnd)
		}
		dst = append(dst, a.Name...)
		dst = append(dst, keyEnd)
		dst = append(dst, a.Value...)
		dst = append(dst, pairEnd)
	}
	return dst
}

// PackAttributes packs all attributes but the name. It returns nil if there are none.
func PackAttributes(attributes map[string]string) []byte {
	return appendAttributes(nil, sortedAttributes(nil, attributes))
}

// CountAttributes is the number of attributes that are packed.
func CountAttributes(packed []byte) int { return bytes.Count(packed, []byte{keyEnd}) }

// UnpackAttributes reverses PackAttributes and puts the name back.
func UnpackAttributes(name string, packed []byte) map[string]string {
	attributes := map[string]string{}
	for pair := range bytes.SplitSeq(packed, []byte{pairEnd}) {
		if key, value, ok := bytes.Cut(pair, []byte{keyEnd}); ok {
			attributes[string(key)] = string(value)
		}
	}
	if name != "" {
		attributes[nameAttribute] = name
	}
	return attributes
}

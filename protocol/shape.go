package protocol

import (
	"bytes"
	"reflect"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// kmsg allocates whatever an array claims, and one byte on the wire can become a hundred. So a request's
// entries are counted first, which takes its layout. kmsg publishes none, but its encoder gives the layout
// away: a field is part of a version if changing it changes the bytes.

// A shape is how one value lies on the wire.
type shape struct {
	kind shapeKind
	// size is that of a fixed shape.
	size int
	// parts are the fields of a struct, or the one element of an array or of an optional.
	parts []shape
	// flexible is set on a whole request.
	flexible bool
	// tagsHoldArrays says that some tagged field of a struct has entries of its own.
	tagsHoldArrays bool
}

type shapeKind uint8

const (
	fixedShape shapeKind = iota
	stringShape
	bytesShape
	arrayShape
	optionalShape
	structShape
)

const maxShapeVersion = 63

var shapes [kmsg.MaxKey + 1][maxShapeVersion + 1]atomic.Pointer[shape]

// CountEntries returns how many array entries and tags a request has, without decoding it.
// rest is what follows its header, and kmsg must know its key and version.
func CountEntries(key kmsg.Key, version int16, rest []byte) (int, error) {
	known := &shapes[key][version]
	if known.Load() == nil {
		known.Store(discoverShape(key, version))
	}
	root := known.Load()
	r := wireReader{rest: rest, flexible: root.flexible}
	r.skipTags()
	r.skip(root)
	switch {
	case r.entries > MaxRequestEntries:
		return 0, errTooManyEntries(key, version)
	case r.failed:
		return 0, errCutShort(key, version)
	}
	return r.entries, nil
}

func (r *wireReader) skip(s *shape) {
	switch s.kind {
	case fixedShape:
		r.Span(s.size)
	case stringShape:
		if r.flexible {
			r.Span(max(r.length(), 0))
		} else {
			r.Span(max(int(r.int16()), 0))
		}
	case bytesShape:
		r.Span(max(r.length(), 0))
	case arrayShape:
		for count := r.count(r.length()); count > 0 && !r.failed; count-- {
			r.skip(&s.parts[0])
		}
	case optionalShape:
		if present := r.Span(1); present != nil && int8(present[0]) != -1 {
			r.skip(&s.parts[0])
		}
	case structShape:
		for i := range s.parts {
			r.skip(&s.parts[i])
		}
		if r.flexible {
			r.countTags(s.tagsHoldArrays)
		}
	}
}

// count adds to the entries, and returns 0 once they are too many.
func (r *wireReader) count(entries int) int {
	if entries > len(r.rest) {
		r.fail() // An entry takes at least a byte.
	} else if r.entries += max(entries, 0); r.entries > MaxRequestEntries {
		r.fail()
	}
	if r.failed {
		return 0
	}
	return entries
}

func (r *wireReader) countTags(holdArrays bool) {
	for count := r.count(int(r.Uvarint())); count > 0 && !r.failed; count-- {
		r.Uvarint()
		size := int(r.Uvarint())
		if holdArrays {
			r.count(size)
		}
		r.Span(size)
	}
}

// A prober changes the fields of one request, and watches its encoding.
type prober struct{ request kmsg.Request }

func discoverShape(key kmsg.Key, version int16) *shape {
	p := prober{key.Request()}
	p.request.SetVersion(version)
	root := p.structShape(reflect.ValueOf(p.request).Elem())
	root.flexible = p.request.IsFlexible()
	return &root
}

func (p prober) structShape(value reflect.Value) shape {
	s := shape{kind: structShape}
	isRoot := value.Addr().Interface() == p.request
	for i := range value.NumField() {
		name, field := value.Type().Field(i).Name, value.Field(i)
		if name == "UnknownTags" || name == "Version" && isRoot {
			continue
		}
		switch present, tagged := p.probe(field); {
		case tagged:
			s.tagsHoldArrays = s.tagsHoldArrays || holdsArrays(field.Type())
		case present:
			s.parts = append(s.parts, p.shapeOf(field))
		}
	}
	return s
}

// probe changes a field twice. A tagged one is left out at its default, so its first change adds more bytes than its second.
func (p prober) probe(field reflect.Value) (present, tagged bool) {
	defer field.Set(copyOf(field))
	unchanged := p.request.AppendTo(nil)
	change(field)
	once := p.request.AppendTo(nil)
	change(field)
	twice := p.request.AppendTo(nil)
	growth, laterGrowth := len(once)-len(unchanged), len(twice)-len(once)
	if field.Kind() == reflect.Bool {
		laterGrowth = 0 // It is back at its default.
	}
	isOptional := field.Kind() == reflect.Pointer && field.Type().Elem().Kind() == reflect.Struct
	return !bytes.Equal(unchanged, once), growth != laterGrowth && !isOptional
}

func (p prober) shapeOf(value reflect.Value) shape {
	defer value.Set(copyOf(value))
	switch kind := value.Kind(); {
	case kind == reflect.String, kind == reflect.Pointer && value.Type().Elem().Kind() == reflect.String:
		return shape{kind: stringShape}
	case kind == reflect.Pointer:
		change(value)
		return shape{kind: optionalShape, parts: []shape{p.shapeOf(value.Elem())}}
	case kind == reflect.Slice && !holdsArrays(value.Type()):
		return shape{kind: bytesShape}
	case kind == reflect.Slice:
		change(value)
		return shape{kind: arrayShape, parts: []shape{p.shapeOf(value.Index(0))}}
	case kind == reflect.Struct:
		return p.structShape(value)
	}
	return shape{kind: fixedShape, size: int(value.Type().Size())}
}

func holdsArrays(t reflect.Type) bool {
	if t.Kind() == reflect.Struct {
		for i := range t.NumField() {
			if holdsArrays(t.Field(i).Type) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8
}

func copyOf(value reflect.Value) reflect.Value {
	copied := reflect.New(value.Type()).Elem()
	copied.Set(value)
	return copied
}

// change makes a number one more, and anything with a length one longer.
func change(value reflect.Value) {
	switch kind := value.Kind(); {
	case value.CanInt():
		value.SetInt(value.Int() + 1)
	case value.CanUint():
		value.SetUint(value.Uint() + 1)
	case value.CanFloat():
		value.SetFloat(value.Float() + 1)
	case kind == reflect.Bool:
		value.SetBool(!value.Bool())
	case kind == reflect.String:
		value.SetString(value.String() + "x")
	case kind == reflect.Array:
		change(value.Index(0))
	case kind == reflect.Slice:
		value.Set(reflect.Append(value, newDefault(value.Type().Elem()).Elem()))
	case kind == reflect.Struct:
		change(value.Field(0))
	case kind == reflect.Pointer:
		if value.IsNil() {
			value.Set(newDefault(value.Type().Elem()))
		}
		if value.Elem().Kind() == reflect.String {
			change(value.Elem())
		}
	}
}

func newDefault(t reflect.Type) reflect.Value {
	value := reflect.New(t)
	if withDefaults, ok := value.Interface().(interface{ Default() }); ok {
		withDefaults.Default()
	}
	return value
}

package value

import (
	"encoding/base64"
	"strings"
)

// Use says which parts of a ROW a query reads. A nil *Use is all of them.
type Use struct {
	Whole  bool
	Fields map[int]*Use
}

// Mark notes that the value at a path of field numbers is read.
func (u *Use) Mark(path []int) {
	for _, index := range path {
		if u.Fields == nil {
			u.Fields = map[int]*Use{}
		}
		if u.Fields[index] == nil {
			u.Fields[index] = &Use{}
		}
		u = u.Fields[index]
	}
	u.Whole = true
}

// shape is a type, made ready for reading.
type shape struct {
	*Type
	members []member
	byName  map[string]*member // if there are many
	element *shape
}

type member struct {
	name  string
	index int
	shape *shape
}

const manyMembers = 12

func newShape(t *Type, use *Use) *shape {
	s := &shape{Type: t}
	if t.Element != nil {
		s.element = newShape(t.Element, nil)
	}
	for i := range t.Fields {
		var inner *Use
		if use != nil && !use.Whole {
			if inner = use.Fields[i]; inner == nil {
				continue
			}
		}
		s.members = append(s.members, member{t.Fields[i].Name, i, newShape(&t.Fields[i].Type, inner)})
	}
	if len(s.members) >= manyMembers {
		s.byName = map[string]*member{}
		for i := range s.members {
			s.byName[s.members[i].name] = &s.members[i]
		}
	}
	return s
}

func (s *shape) find(name string) *member {
	if s.byName != nil {
		return s.byName[name]
	}
	for i := range s.members {
		if s.members[i].name == name {
			return &s.members[i]
		}
	}
	return nil
}

// JSONReader reads some members of JSON objects in one pass. It is safe for concurrent use.
type JSONReader struct{ shape *shape }

// NewJSONReader returns a reader of fields, or of as much of them as use names.
func NewJSONReader(fields []Field, use *Use) *JSONReader {
	return &JSONReader{newShape(&Type{Kind: Struct, Fields: fields}, use)}
}

// Read sets the start of row to the fields that an object has. It keeps document, which must not change.
func (r *JSONReader) Read(row Row, document []byte) error {
	s := scanner{data: strings.TrimPrefix(view(document), "\ufeff")}
	if s.peek() != '{' {
		s.fail("%.40q is not a JSON object", s.data)
		return s.err
	}
	failure := s.members(row, r.shape)
	if s.end(); s.err != nil {
		return s.err
	}
	return failure.Err()
}

// members reads an object into row, and returns the first failure or NULL.
func (s *scanner) members(row Row, object *shape) (failure Value) {
	for more := s.open('}'); more; more = s.more('}') {
		m := object.find(s.key())
		if m == nil {
			s.skip()
			continue
		}
		v := s.value(m.shape)
		if row[m.index] = v; v.kind == Failed && failure.kind == Null {
			failure = Fail("%s: %s", m.name, v.s)
		}
	}
	return failure
}

func (s *scanner) value(want *shape) Value {
	first := s.peek()
	start := s.at
	switch {
	case first == '"':
		return want.fromText(s.text())
	case first == 'n':
		s.word("null")
		return Value{}
	case first == '{' && want.Kind == Struct:
		var buffer [8]Value
		fields := append(buffer[:0], make(Row, len(want.Fields))...)
		if failure := s.members(fields, want); failure.kind == Failed {
			return failure
		}
		return OfParts(Struct, fields)
	case first == '{' && want.Kind == Map, first == '[' && want.Kind == Array:
		return s.collection(want, first+2) // the closing bracket, in ASCII
	case first == '-' || isDigit(first):
		switch n, whole := s.number(); {
		case whole && want.Kind == Integer && fitsBits(n, want.Bits):
			return OfInt(n)
		case whole && want.Kind == Timestamp:
			return OfTimestamp(n)
		}
	default:
		s.skip()
	}
	if want.Kind == Bytes {
		return Fail("%.60q is not a string in base64", s.data[start:s.at])
	}
	return Parse(s.data[start:s.at], want.Type)
}

func (s *scanner) collection(want *shape, closer byte) Value {
	var data []byte
	var failure Value
	for more := s.open(closer); more; more = s.more(closer) {
		if want.Kind == Map {
			data = OfString(s.key()).Append(data)
		}
		element := s.value(want.element)
		if element.kind == Failed {
			failure = element
		}
		data = element.Append(data)
	}
	if failure.kind == Failed {
		return failure
	}
	return Value{kind: want.Kind, s: view(data)}
}

// fromText converts a JSON string, which is how every cell of a CSV file arrives.
func (s *shape) fromText(text string) Value {
	switch {
	case s.Kind == String:
		return OfString(text)
	case s.Kind == Bytes:
		data, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return Fail("%.60q is not a string in base64", text)
		}
		return OfBytes(view(data))
	case strings.TrimSpace(text) == "":
		return Value{}
	case s.Nested():
		return parseNested(text, s)
	case s.Kind == Timestamp && strings.IndexByte(text, '-') <= 0:
		if millis, ok := parseInteger(text, 64); ok {
			return OfTimestamp(millis.n)
		}
	}
	return Parse(text, s.Type)
}

func parseNested(text string, want *shape) Value {
	s := scanner{data: text}
	if first := s.peek(); first == '{' || first == '[' {
		v := s.value(want)
		if s.end(); s.err == nil {
			return v
		}
	}
	return Fail("%.60q is not a valid %v", text, *want.Type)
}

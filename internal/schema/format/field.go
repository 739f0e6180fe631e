package format

// Type is what a field holds, as it appears in JSON.
type Type string

// The types of fields.
const (
	Boolean   Type = "boolean"
	Integer   Type = "integer"   // a JSON number, also at 64 bits
	Number    Type = "number"    // floats and decimals; "NaN", "Infinity" and "-Infinity" are strings
	String    Type = "string"    // also enums, UUIDs, dates and times of day
	Bytes     Type = "bytes"     // a string in base64
	Timestamp Type = "timestamp" // a string in RFC 3339
	Array     Type = "array"
	Map       Type = "map"
	Object    Type = "object"
	Any       Type = "any" // a union, a type inside itself, or one that the schema leaves open
)

// Field describes one member of a JSON object.
type Field struct {
	Name     string
	Type     Type
	Optional bool    // it may be null or absent
	Nullable bool    // AppendPayload takes null for it
	Fields   []Field // of an Object
	Element  *Field  // of an Array or a Map; it has no name
}

// maxFields bounds one description, since a few types that use each other twice unfold into millions. Past it, objects are Any.
const maxFields = 10_000

// unfolding tracks the types that a description is inside of, and its size.
type unfolding[T comparable] struct {
	open   map[T]bool
	fields int
}

// enter reports whether a type with that many members may be described. If so, leave must follow.
func (u *unfolding[T]) enter(t T, members int) bool {
	if u.open[t] || len(u.open) >= maxDepth || len(u.open) > 0 && u.fields+members > maxFields {
		return false
	}
	if u.open == nil {
		u.open = map[T]bool{}
	}
	u.open[t] = true
	u.fields += members
	return true
}

func (u *unfolding[T]) leave(t T) { delete(u.open, t) }

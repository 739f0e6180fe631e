package format

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Fields lists properties in the order of the alphabet, since JSON gives them none.
func (s *jsonSchema) Fields() []Field {
	return describeJSON(s.root, new(unfolding[*jsonschema.Schema])).Fields
}

var jsonFieldTypes = map[jsonTypes]Type{
	jsonBoolean: Boolean, jsonInteger: Integer, jsonNumber: Number, jsonString: String, jsonArray: Array, jsonObject: Object,
}

func describeJSON(s *jsonschema.Schema, u *unfolding[*jsonschema.Schema]) Field {
	if !u.enter(s, 1+len(s.Properties)) {
		return Field{Type: Any, Optional: true, Nullable: true}
	}
	defer u.leave(s)
	types := typesOf(s)
	field := Field{Type: jsonFieldTypes[types&^jsonNull], Nullable: types&jsonNull != 0}
	if field.Type == "" && len(s.Properties) > 0 && types == jsonAny {
		field.Type = Object
	}
	switch leading, rest := itemSchemas(s); {
	case field.Type == String && s.Format != nil && s.Format.Name == "date-time":
		field.Type = Timestamp
	case field.Type == Array && len(leading) > 0:
		field.Element = new(describeJSON(anything, u))
	case field.Type == Array:
		field.Element = new(describeJSON(rest, u))
	case field.Type == Object:
		for _, name := range sortedKeys(s.Properties) {
			member := describeJSON(s.Properties[name], u)
			member.Name, member.Optional = name, member.Nullable || !slices.Contains(s.Required, name)
			field.Fields = append(field.Fields, member)
		}
	}
	for _, part := range asSchemas(references(s), s.AllOf) {
		field = narrowField(field, describeJSON(part, u))
	}
	// A choice between null and one other schema is how an optional value is often written.
	isNull := func(branch *jsonschema.Schema) bool { return typesOf(branch) == jsonNull }
	if branches := slices.Concat(s.AnyOf, s.OneOf); len(branches) == 2 && slices.ContainsFunc(branches, isNull) {
		other := describeJSON(branches[1-slices.IndexFunc(branches, isNull)], u)
		other.Nullable = true
		field = narrowField(field, other)
	}
	switch {
	case field.Type == "":
		field.Type = Any
	case field.Type == Object && field.Fields == nil:
		field.Type, field.Element = Map, new(describeJSON(orAnything(s.AdditionalProperties), u))
	}
	field.Optional = field.Nullable
	return field
}

// narrowField adds what another schema says of the same value.
func narrowField(field, other Field) Field {
	nullable := field.Nullable && other.Nullable
	switch {
	case other.Type != Object:
		if field.Type == "" || field.Type == Any {
			field = other
		}
	case field.Type != Object:
		field = other
	default:
		for _, member := range other.Fields {
			if !slices.ContainsFunc(field.Fields, func(own Field) bool { return own.Name == member.Name }) {
				field.Fields = append(field.Fields, member)
			}
		}
	}
	field.Nullable = nullable
	return field
}

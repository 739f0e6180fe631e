package format

import (
	"encoding/json"
	"math"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// jsonTypes is a set of the types of JSON values.
type jsonTypes uint8

const (
	jsonNull jsonTypes = 1 << iota
	jsonBoolean
	jsonInteger
	jsonFraction
	jsonString
	jsonArray
	jsonObject

	jsonNumber = jsonInteger | jsonFraction
	jsonAny    = jsonObject<<1 - 1
)

var jsonTypeNames = map[string]jsonTypes{
	"null": jsonNull, "boolean": jsonBoolean, "integer": jsonInteger, "number": jsonNumber,
	"string": jsonString, "array": jsonArray, "object": jsonObject,
}

func (t jsonTypes) String() string {
	if t == jsonAny {
		return "any type"
	}
	var names []string
	for _, name := range sortedKeys(jsonTypeNames) {
		if t&jsonTypeNames[name] == jsonTypeNames[name] && (name != "integer" || t&jsonFraction == 0) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return "no value"
	}
	return strings.Join(names, " or ")
}

// anything and nothing are the schemas true and false.
var (
	anything = &jsonschema.Schema{Bool: new(true)}
	nothing  = &jsonschema.Schema{Bool: new(false)}
)

// orAnything reads a keyword that is absent, a boolean or a schema.
func orAnything(keyword any) *jsonschema.Schema {
	if schemas := asSchemas(keyword); len(schemas) == 1 {
		return schemas[0]
	} else if keyword == false {
		return nothing
	}
	return anything
}

// typesOf returns the types that a schema's own keywords allow.
func typesOf(s *jsonschema.Schema) jsonTypes {
	if s.Bool != nil && !*s.Bool {
		return 0
	}
	declared, enumerated := jsonAny, jsonAny
	if s.Types != nil {
		declared = 0
		for _, name := range s.Types.ToStrings() {
			declared |= jsonTypeNames[name]
		}
	}
	if values, ok := enumOf(s); ok {
		enumerated = 0
		for _, value := range values {
			enumerated |= typeOfValue(value)
		}
	}
	return declared & enumerated
}

func enumOf(s *jsonschema.Schema) ([]any, bool) {
	switch {
	case s.Const != nil:
		return []any{*s.Const}, true
	case s.Enum != nil:
		return s.Enum.Values, true
	}
	return nil, false
}

func typeOfValue(value any) jsonTypes {
	switch value := value.(type) {
	case nil:
		return jsonNull
	case bool:
		return jsonBoolean
	case string:
		return jsonString
	case []any:
		return jsonArray
	case map[string]any:
		return jsonObject
	case json.Number:
		if number, _ := value.Float64(); number == math.Trunc(number) {
			return jsonInteger
		}
	}
	return jsonNumber
}

// itemSchemas returns the schemas of an array's first items and of the rest, in the keywords of any draft.
func itemSchemas(s *jsonschema.Schema) (leading []*jsonschema.Schema, rest *jsonschema.Schema) {
	if tuple, ok := s.Items.([]*jsonschema.Schema); ok {
		return tuple, orAnything(s.AdditionalItems)
	} else if s.Items != nil {
		return nil, orAnything(s.Items)
	}
	return s.PrefixItems, orAnything(s.Items2020)
}

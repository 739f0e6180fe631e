package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// jsonSchemaRoot is the address of a schema that gives itself none. Nothing can be fetched from it.
const (
	jsonSchemaBase = "registry://schema/"
	jsonSchemaRoot = jsonSchemaBase + "_"
)

type jsonSchema struct {
	root                  *jsonschema.Schema
	canonical, normalized string
	validator             *jsonValidator
}

func parseJSONSchema(source Source) (Schema, error) {
	loader := &referenceLoader{imports: source.Imports, addresses: map[string]bool{}}
	document, err := loader.read(source.Text)
	if err != nil {
		return nil, err
	}
	s := &jsonSchema{normalized: string(appendValue(nil, document)), validator: new(jsonValidator)}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	compiler.UseLoader(loader)
	patterns := patternSet{parsed: map[string]*pattern{}}
	compiler.UseRegexpEngine(patterns.parse)
	if err := compiler.AddResource(jsonSchemaRoot, document); err != nil {
		return nil, err
	}
	if s.root, err = compiler.Compile(jsonSchemaRoot); patterns.size > maxPatternSize {
		return nil, errPatternsTooLarge
	} else if err != nil {
		return nil, explainCompileError(err)
	}
	counted := map[*jsonschema.Schema]int{}
	for _, sub := range subschemas(s.root) {
		if _, err := countApplied(sub, counted); err != nil {
			return nil, err
		}
		s.validator.watch(sub)
	}
	canonical, err := s.AppendJSON(nil, []byte(source.Text))
	s.canonical = string(canonical)
	return s, err
}

func explainCompileError(err error) error {
	if load, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return fmt.Errorf("reference %q: %w", strings.TrimPrefix(load.URL, jsonSchemaBase), load.Err)
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return explainViolation(invalid.Err)
	}
	return errors.New(shorten(strings.NewReplacer(jsonSchemaRoot, "", jsonSchemaBase, "").Replace(err.Error()), 1000))
}

// asSchemas returns the schemas in keywords that may hold one, several, or something else.
func asSchemas(keywords ...any) (schemas []*jsonschema.Schema) {
	for _, keyword := range keywords {
		switch keyword := keyword.(type) {
		case *jsonschema.Schema:
			if keyword != nil {
				schemas = append(schemas, keyword)
			}
		case []*jsonschema.Schema:
			schemas = append(schemas, keyword...)
		}
	}
	return schemas
}

// appliedInPlace returns the schemas that s applies to the very value that it checks.
func appliedInPlace(s *jsonschema.Schema) []*jsonschema.Schema {
	applied := asSchemas(references(s), s.AllOf, s.AnyOf, s.OneOf, s.Not, s.If, s.Then, s.Else)
	return slices.AppendSeq(append(applied, asSchemas(slices.Collect(maps.Values(s.Dependencies))...)...), maps.Values(s.DependentSchemas))
}

func references(s *jsonschema.Schema) []*jsonschema.Schema {
	if s.DynamicRef != nil {
		return asSchemas(s.Ref, s.DynamicRef.Ref)
	}
	return asSchemas(s.Ref, s.RecursiveRef)
}

func subschemas(root *jsonschema.Schema) []*jsonschema.Schema {
	all, seen := []*jsonschema.Schema{root}, map[*jsonschema.Schema]bool{root: true}
	for i := 0; i < len(all); i++ {
		s := all[i]
		for _, child := range asSchemas(appliedInPlace(s), slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.PatternProperties)),
			s.AdditionalProperties, s.PropertyNames, s.UnevaluatedProperties,
			s.Items, s.AdditionalItems, s.PrefixItems, s.Items2020, s.Contains, s.UnevaluatedItems) {
			if !seen[child] {
				all, seen[child] = append(all, child), true
			}
		}
	}
	return all
}

// countApplied refuses a schema that checks one value without end, or too often.
func countApplied(s *jsonschema.Schema, counted map[*jsonschema.Schema]int) (int, error) {
	const counting = -1
	location := strings.TrimPrefix(strings.TrimPrefix(s.Location, jsonSchemaRoot), jsonSchemaBase)
	if count := counted[s]; count == counting {
		return 0, fmt.Errorf("the schema at %s refers to itself with no property or item between", excerpt(location))
	} else if count > 0 {
		return count, nil
	}
	counted[s] = counting
	total := 1
	for _, applied := range appliedInPlace(s) {
		count, err := countApplied(applied, counted)
		if err != nil {
			return 0, err
		}
		if total += count; total > maxUnfolded {
			return 0, fmt.Errorf("%w: the schema at %s unfolds into more than %d others", ErrLimit, excerpt(location), maxUnfolded)
		}
	}
	counted[s] = total
	return total, nil
}

func (s *jsonSchema) Kind() Kind                            { return JSON }
func (s *jsonSchema) Canonical() string                     { return s.canonical }
func (s *jsonSchema) Normalized() string                    { return s.normalized }
func (s *jsonSchema) Serialized() string                    { return s.canonical }
func (s *jsonSchema) Select(message string) (Schema, error) { return selectWhole(s, message) }

// AppendJSON does not validate, as Confluent's deserializers do not by default.
func (s *jsonSchema) AppendJSON(dst, payload []byte) ([]byte, error) {
	if err := checkJSON(payload); err != nil {
		return nil, err
	}
	buffer := bytes.NewBuffer(dst)
	err := json.Compact(buffer, payload)
	return buffer.Bytes(), err
}

func (s *jsonSchema) AppendPayload(dst, document []byte) ([]byte, error) {
	value, err := readJSON(document)
	if err == nil {
		err = s.validator.validate(s.root, value, len(document))
	}
	if err != nil {
		return nil, err
	}
	return s.AppendJSON(dst, document)
}

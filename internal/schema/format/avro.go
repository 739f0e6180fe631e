package format

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/twmb/avro"
)

// avroSchema keeps a graph of types beside the library's schema, whose own graph is private. The library's checker stops at
// the first problem and differs from Java's, and its JSON is Avro's own encoding rather than plain JSON.
type avroSchema struct {
	root      *avroType
	canonical string
	compiled  *avro.Schema
}

// avroErrorNoise is what the library adds to an error at each level that it passes.
var avroErrorNoise = regexp.MustCompile(`avro: |invalid (record field|union|array|map): `)

func parseAvro(source Source) (Schema, error) {
	reader := avroReader{named: map[string]*avroType{}}
	for _, imported := range source.Imports {
		if _, err := reader.readText(imported.Text); err != nil {
			return nil, fmt.Errorf("reference %q: %w", imported.Name, err)
		}
	}
	printed := map[*avroType]bool{}
	for _, t := range reader.named {
		printed[t] = true
	}
	root, err := reader.readText(source.Text)
	if err != nil {
		return nil, err
	}
	if err := checkAvroUnfolding(reader.records); err != nil {
		return nil, err
	}
	canonical := string(appendAvroType(nil, root, "", printed))
	for _, record := range reader.records {
		dropCollidingAliases(record)
	}
	compiled, err := avro.Parse(string(appendAvroType(nil, root, "", map[*avroType]bool{})))
	if err != nil {
		return nil, errors.New(avroErrorNoise.ReplaceAllString(err.Error(), ""))
	}
	return &avroSchema{root, canonical, compiled}, nil
}

// dropCollidingAliases hides from the library the aliases that repeat a name in their record. It refuses them, and Java does not.
func dropCollidingAliases(record *avroType) {
	taken := map[string]bool{}
	for _, field := range record.fields {
		kept := []any{}
		for _, alias := range field.aliases {
			if !record.has(alias) && !taken[alias] {
				kept, taken[alias] = append(kept, alias), true
			}
		}
		field.attributes["aliases"] = kept
	}
}

// checkAvroUnfolding bounds the values that take no byte of a payload: records inside records, and defaults inside defaults.
func checkAvroUnfolding(records []*avroType) error {
	counted := map[*avroType]int{}
	for _, record := range records {
		if _, err := countAvroValues(record, counted); err != nil {
			return err
		}
	}
	defaults := avroEncoder{ofDefault: true, steps: maxDocumentSteps - maxUnfolded}
	for _, record := range records {
		for _, field := range record.fields {
			if !field.hasDefault {
				continue
			}
			err := defaults.encode(field.typ, field.defaultValue)
			if errors.Is(err, ErrLimit) {
				return inField(field.name, fmt.Errorf("%w: the defaults unfold into more than %d values, or %d deep", ErrLimit, maxUnfolded, maxDepth))
			} else if err != nil {
				return inField(field.name, fmt.Errorf("its default does not fit: %v", err))
			}
		}
	}
	return nil
}

func countAvroValues(t *avroType, counted map[*avroType]int) (int, error) {
	const counting = -1
	switch count := counted[t]; {
	case t.kind != "record":
		return 1, nil
	case count == counting:
		return 0, fmt.Errorf("record %s always holds itself; put it in a union with null", t.name)
	case count > 0:
		return count, nil
	}
	counted[t] = counting
	total := 1
	for _, field := range t.fields {
		count, err := countAvroValues(field.typ, counted)
		if err != nil {
			return 0, inField(field.name, err)
		}
		if total += count; total > maxUnfolded {
			return 0, fmt.Errorf("%w: record %s unfolds into more than %d values", ErrLimit, t.name, maxUnfolded)
		}
	}
	counted[t] = total
	return total, nil
}

// CompiledAvro returns an Avro schema, with its references, as the library has it. It is nil for the other kinds.
func CompiledAvro(schema Schema) *avro.Schema {
	if s, ok := schema.(*avroSchema); ok {
		return s.compiled
	}
	return nil
}

func (s *avroSchema) Kind() Kind                            { return Avro }
func (s *avroSchema) Canonical() string                     { return s.canonical }
func (s *avroSchema) Normalized() string                    { return s.canonical }
func (s *avroSchema) Serialized() string                    { return s.canonical }
func (s *avroSchema) Select(message string) (Schema, error) { return selectWhole(s, message) }

func (s *avroSchema) Fields() []Field { return describeAvro(s.root, new(unfolding[*avroType])).Fields }

var avroFieldTypes = map[string]Type{
	"boolean": Boolean, "int": Integer, "long": Integer, "float": Number, "double": Number,
	"string": String, "enum": String, "bytes": Bytes, "fixed": Bytes, "array": Array, "map": Map,
}

func describeAvro(t *avroType, u *unfolding[*avroType]) Field {
	nullable := t.nullBranch() >= 0 || t.kind == "null"
	if only := t.onlyBranch(); only != nil {
		t = only
	}
	field := Field{Type: Any, Optional: nullable, Nullable: nullable}
	switch plain, ok := avroFieldTypes[t.kind]; {
	case t.logical != nil:
		field.Type = t.logical.fieldType()
	case t.element != nil:
		field.Type, field.Element = plain, new(describeAvro(t.element, u))
	case ok:
		field.Type = plain
	case t.kind == "record" && u.enter(t, len(t.fields)):
		defer u.leave(t)
		field.Type, field.Fields = Object, []Field{}
		for _, member := range t.fields {
			described := describeAvro(member.typ, u)
			described.Name = member.name
			field.Fields = append(field.Fields, described)
		}
	}
	return field
}

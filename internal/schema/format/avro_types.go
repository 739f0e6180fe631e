package format

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// avroType is a node of a schema. Every use of a named type is the same node.
type avroType struct {
	kind       string
	name       string // in full
	aliases    []string
	attributes map[string]any // as written
	logical    avroLogical

	fields   []avroField
	symbols  []string
	position map[string]int // of each field or symbol
	size     int
	element  *avroType
	branches []*avroType
}

type avroField struct {
	name         string
	aliases      []string
	typ          *avroType
	hasDefault   bool
	defaultValue any
	attributes   map[string]any
}

var (
	avroPrimitives  = []string{"null", "boolean", "int", "long", "float", "double", "bytes", "string"}
	avroElementKeys = map[string]string{"array": "items", "map": "values"}
)

func (t *avroType) String() string {
	if t.kind != "union" {
		return strings.TrimSpace(t.kind + " " + t.name)
	}
	const maxShown = 8
	var names []string
	for _, branch := range t.branches[:min(len(t.branches), maxShown)] {
		names = append(names, branch.branchName())
	}
	if len(t.branches) > maxShown {
		names = append(names, "...")
	}
	return "[" + strings.Join(names, ", ") + "]"
}

func (t *avroType) branchName() string { return cmp.Or(t.name, t.kind) }

func (t *avroType) nullBranch() int {
	return slices.IndexFunc(t.branches, func(branch *avroType) bool { return branch.kind == "null" })
}

// onlyBranch returns the one branch of a union that is not null, if there is just one.
func (t *avroType) onlyBranch() *avroType {
	switch null := t.nullBranch(); {
	case len(t.branches) == 1 && null < 0:
		return t.branches[0]
	case len(t.branches) == 2 && null >= 0:
		return t.branches[1-null]
	}
	return nil
}

func splitAvroName(full string) (namespace, name string) {
	dot := strings.LastIndexByte(full, '.')
	return full[:max(0, dot)], full[dot+1:]
}

func qualifyAvroName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

// These keep a long namespace, which every name inside it repeats, from multiplying a schema's size.
const (
	maxAvroNameBytes = 512
	// maxAllAvroNameBytes counts each alias, and each use of a named type, in full.
	maxAllAvroNameBytes = 8 << 20
)

// avroReader builds the graph. What else makes a schema valid is left to the library.
type avroReader struct {
	named     map[string]*avroType
	records   []*avroType
	nameBytes int
}

func (r *avroReader) countName(full string) error {
	if r.nameBytes += len(full); r.nameBytes > maxAllAvroNameBytes {
		return fmt.Errorf("%w: written in full, the aliases and uses of its types have more than %d bytes", ErrLimit, maxAllAvroNameBytes)
	}
	return nil
}

func (r *avroReader) readText(text string) (*avroType, error) {
	value, err := readJSONText(text)
	if err != nil {
		return nil, err
	}
	return r.read(value, "")
}

func (r *avroReader) read(value any, namespace string) (*avroType, error) {
	switch value := value.(type) {
	case string:
		return r.lookUp(value, namespace)
	case map[string]any:
		return r.readObject(value, namespace)
	case []any:
		union := &avroType{kind: "union"}
		for _, item := range value {
			branch, err := r.read(item, namespace)
			if err != nil {
				return nil, err
			}
			if branch.kind == "union" {
				return nil, errors.New("a union holds another union")
			}
			union.branches = append(union.branches, branch)
		}
		return union, nil
	}
	return nil, mismatch(value, "an Avro type")
}

func (r *avroReader) lookUp(name, namespace string) (*avroType, error) {
	if slices.Contains(avroPrimitives, name) {
		return &avroType{kind: name}, nil
	}
	if t := cmp.Or(r.named[qualifyAvroName(name, namespace)], r.named[name]); t != nil {
		return t, r.countName(t.name)
	}
	return nil, fmt.Errorf("%s is not a primitive type, nor defined earlier in the schema or its references", excerpt(name))
}

func (r *avroReader) readObject(object map[string]any, namespace string) (*avroType, error) {
	kind, err := attribute[string](object, "type", "a string")
	if err != nil {
		return nil, err
	}
	t := &avroType{kind: kind, attributes: object}
	switch kind {
	case "record", "error", "enum", "fixed":
		err = r.define(t, namespace)
	case "array", "map":
		var element any
		if element, err = attribute[any](object, avroElementKeys[kind], "an Avro type"); err == nil {
			t.element, err = r.read(element, namespace)
		}
	default:
		if !slices.Contains(avroPrimitives, kind) {
			return r.lookUp(kind, namespace)
		}
	}
	t.logical = logicalTypeOf(t)
	return t, err
}

func (r *avroReader) define(t *avroType, namespace string) error {
	name, err := attribute[string](t.attributes, "name", "a string")
	if err != nil {
		return err
	}
	if own, ok := t.attributes["namespace"].(string); ok {
		namespace = own
	}
	if t.name = qualifyAvroName(name, namespace); len(t.name) > maxAvroNameBytes {
		return fmt.Errorf("%w: the name %s has more than %d bytes", ErrLimit, excerpt(t.name), maxAvroNameBytes)
	}
	if r.named[t.name] != nil {
		return fmt.Errorf("%s is defined twice", excerpt(t.name))
	}
	r.named[t.name] = t
	namespace, _ = splitAvroName(t.name)
	if t.aliases, err = stringsAttribute(t.attributes, "aliases"); err != nil {
		return err
	}
	for i, alias := range t.aliases {
		t.aliases[i] = qualifyAvroName(alias, namespace)
		if err := r.countName(t.aliases[i]); err != nil {
			return err
		}
	}
	slices.Sort(t.aliases)
	t.position = map[string]int{}
	switch t.kind {
	case "enum":
		t.symbols, err = stringsAttribute(t.attributes, "symbols")
		for i, symbol := range t.symbols {
			t.position[symbol] = i
		}
		return err
	case "fixed":
		size, err := readInt(t.attributes["size"], 32)
		if t.size = int(size); err != nil || size < 0 || size > maxDocumentBytes {
			return fmt.Errorf(`%s needs a "size" from 0 to %d`, t, maxDocumentBytes)
		}
		return nil
	}
	t.kind = "record"
	r.records = append(r.records, t)
	return r.readFields(t, namespace)
}

func (r *avroReader) readFields(record *avroType, namespace string) error {
	items, err := attribute[[]any](record.attributes, "fields", "an array")
	if err != nil {
		return fmt.Errorf("%s: %w", record, err)
	}
	for i, item := range items {
		var field avroField
		if field.attributes, err = readAs[map[string]any](item, "an object"); err == nil {
			field.name, err = attribute[string](field.attributes, "name", "a string")
		}
		if err != nil {
			return fmt.Errorf("field %d of %s: %w", i+1, record, err)
		}
		if err := r.readField(&field, namespace); err != nil {
			return inField(field.name, err)
		}
		record.position[field.name] = i
		record.fields = append(record.fields, field)
	}
	return nil
}

func (r *avroReader) readField(field *avroField, namespace string) error {
	field.defaultValue, field.hasDefault = field.attributes["default"]
	declared, err := attribute[any](field.attributes, "type", "an Avro type")
	if err != nil {
		return err
	}
	if field.aliases, err = stringsAttribute(field.attributes, "aliases"); err != nil {
		return err
	}
	field.typ, err = r.read(declared, namespace)
	return err
}

func attribute[T any](object map[string]any, key, wanted string) (T, error) {
	value, present := object[key]
	typed, err := readAs[T](value, wanted)
	if !present {
		return typed, fmt.Errorf("%q is missing", key)
	} else if err != nil {
		return typed, fmt.Errorf("%q: %w", key, err)
	}
	return typed, nil
}

func stringsAttribute(object map[string]any, key string) ([]string, error) {
	if object[key] == nil {
		return nil, nil
	}
	items, err := attribute[[]any](object, key, "an array")
	texts := make([]string, len(items))
	for i, item := range items {
		if texts[i], err = readAs[string](item, "a string"); err != nil {
			return nil, fmt.Errorf("%q: %w", key, err)
		}
	}
	return texts, err
}

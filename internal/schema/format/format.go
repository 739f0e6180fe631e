// Package format parses Avro, Protobuf and JSON schemas, says whether one reads what another wrote, and converts
// payloads to and from JSON. It opens no file and no connection. It is not offered to other programs.
package format

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Kind is a schema language, named as in the registry's schemaType.
type Kind string

// The kinds of schema.
const (
	Avro     Kind = "AVRO"
	Protobuf Kind = "PROTOBUF"
	JSON     Kind = "JSON"
)

// Limits on what Parse accepts.
const (
	MaxTextBytes   = 1 << 20 // one schema
	MaxSourceBytes = 4 << 20 // a schema with its imports
	MaxImports     = 1000
	maxDepth       = 100 // brackets open at once, in a schema or a JSON document
	// maxUnfolded bounds what a few types that use each other twice can demand of a single value.
	maxUnfolded = 100_000
)

// Limits on converting one record.
const (
	maxDocumentBytes = 16 << 20 // as a payload, and as JSON
	maxDocumentSteps = 5_000_000
)

const byteOrderMark = "\ufeff"

// ErrLimit marks a schema or a payload that is refused for its size or depth.
var ErrLimit = errors.New("over a limit")

// Source is a schema's text and all that it refers to.
type Source struct {
	Kind    Kind // empty means Avro, as in the registry's API
	Text    string
	Imports []Import // direct and indirect references, each before those that use it
}

// Import is a referenced schema. Name is an Avro full name, a .proto path or the URL in a $ref.
type Import struct {
	Name, Text string
}

// Schema is immutable, and safe for concurrent use.
//
// A payload is all that follows the schema id in a record. For Protobuf it begins with the message indexes.
type Schema interface {
	Kind() Kind
	// Canonical is the form to store and serve. Texts that differ only in layout have the same one.
	Canonical() string
	// Normalized is Canonical with whatever has no meaningful order sorted.
	Normalized() string
	// Serialized is a FileDescriptorProto in base64 for Protobuf, and Canonical for the others.
	Serialized() string
	// Reads lists what keeps this schema from reading all that writer allows. Each problem names its field.
	Reads(writer Schema) []string
	// Select returns the schema with Fields and AppendPayload set to the named Protobuf message instead of the first.
	// An empty name changes nothing.
	Select(message string) (Schema, error)
	// Fields describes the JSON object that AppendJSON writes. It is nil if the schema is not of an object.
	Fields() []Field
	// AppendJSON appends a payload as one line of plain JSON.
	AppendJSON(dst, payload []byte) ([]byte, error)
	// AppendPayload checks a JSON document against the schema, and appends its payload.
	AppendPayload(dst, document []byte) ([]byte, error)
}

// Parse checks a schema. Its error says what is wrong, in words for the schema's author.
func Parse(source Source) (Schema, error) {
	if err := checkSize(source); err != nil {
		return nil, err
	}
	source.Text = strings.TrimPrefix(source.Text, byteOrderMark)
	if strings.TrimSpace(source.Text) == "" {
		return nil, errors.New("the schema is empty")
	}
	if !utf8.ValidString(source.Text) {
		return nil, errors.New("the schema is not UTF-8")
	}
	switch source.Kind {
	case Avro, "":
		return parseAvro(source)
	case Protobuf:
		return parseProtobuf(source)
	case JSON:
		return parseJSONSchema(source)
	}
	return nil, fmt.Errorf("unknown schema type %q: use %s, %s or %s", source.Kind, Avro, Protobuf, JSON)
}

func checkSize(source Source) error {
	if len(source.Text) > MaxTextBytes {
		return fmt.Errorf("%w: the schema has %d bytes, and may have %d", ErrLimit, len(source.Text), MaxTextBytes)
	}
	if len(source.Imports) > MaxImports {
		return fmt.Errorf("%w: the schema has %d references, and may have %d", ErrLimit, len(source.Imports), MaxImports)
	}
	total := len(source.Text)
	for _, imported := range source.Imports {
		total += len(imported.Text)
	}
	if total > MaxSourceBytes {
		return fmt.Errorf("%w: the schema and its references have %d bytes, and may have %d", ErrLimit, total, MaxSourceBytes)
	}
	return nil
}

// selectWhole is Select for the languages in which a schema describes one value.
func selectWhole(schema Schema, message string) (Schema, error) {
	if message != "" {
		return nil, fmt.Errorf("the schema is %s, and only %s has messages to choose from", schema.Kind(), Protobuf)
	}
	return schema, nil
}

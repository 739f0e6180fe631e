package plan

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/sillage-io/sillage/internal/schema/format"
	"github.com/sillage-io/sillage/internal/schema/serde"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

// Registry returns the schema registry. It is called only for a table that needs one, and may be nil.
type Registry = func() (*serde.Registry, error)

func openRegistry(registry Registry) (*serde.Registry, error) {
	if registry == nil {
		return nil, errors.New("no schema registry is set")
	}
	return registry()
}

func (t *Table) latestSchema(ctx context.Context, registry Registry) (*serde.Schema, error) {
	client, err := openRegistry(registry)
	if err != nil {
		return nil, err
	}
	schema, err := client.BySubject(ctx, t.options.subject, serde.Latest)
	if err != nil {
		return nil, err
	}
	return schema.Message(t.options.message)
}

func (t *Table) takeColumns(ctx context.Context, registry Registry) error {
	schema, err := t.latestSchema(ctx, registry)
	if err != nil {
		return err
	}
	fields := schema.Fields()
	if len(fields) == 0 || len(fields) > maxColumns {
		return fmt.Errorf("the schema of subject %q has %d fields, and a table needs 1 to %d", t.options.subject, len(fields), maxColumns)
	}
	for _, field := range fields {
		if field.Name != "" {
			t.columns = append(t.columns, tableColumn{Field: value.Field{Name: field.Name, Type: typeOfField(field, 0)}})
		}
	}
	return nil
}

var fieldTypes = map[format.Type]value.Type{
	format.Boolean: value.BooleanType, format.Integer: value.BigIntType, format.Number: value.DoubleType,
	format.Bytes: value.BytesType, format.Timestamp: value.TimestampType,
}

// maxFieldDepth keeps a table's SQL within what the parser takes.
const maxFieldDepth = 16

// typeOfField gives what SQL has no type for as a STRING of JSON.
func typeOfField(field format.Field, depth int) value.Type {
	switch plain, found := fieldTypes[field.Type]; {
	case found:
		return plain
	case depth >= maxFieldDepth:
	case field.Type == format.Array && field.Element != nil:
		return value.Type{Kind: value.Array, Element: new(typeOfField(*field.Element, depth+1))}
	case field.Type == format.Map && field.Element != nil:
		return value.Type{Kind: value.Map, Element: new(typeOfField(*field.Element, depth+1))}
	case field.Type == format.Object && len(field.Fields) > 0:
		t := value.Type{Kind: value.Struct}
		for _, inner := range field.Fields {
			t.Fields = append(t.Fields, value.Field{Name: inner.Name, Type: typeOfField(inner, depth+1)})
		}
		return t
	}
	return value.StringType
}

// toJSON turns a key or a value into JSON.
type toJSON func(data []byte) ([]byte, error)

// unwrapper is nil for a table that needs no registry.
func (p *planner) unwrapper(t *Table) (toJSON, error) {
	if !t.usesRegistry() {
		return nil, nil
	}
	registry, err := openRegistry(p.Registry)
	if err != nil {
		return nil, fmt.Errorf("the table %q has the format '%s': %w", t.Name, t.Format, err)
	}
	ctx := p.ctx
	return func(data []byte) ([]byte, error) {
		document, err := registry.AppendJSON(ctx, make([]byte, 0, 4*len(data)), data)
		if errors.Is(err, serde.ErrUnavailable) {
			err = fmt.Errorf("%w: %w", stream.ErrUnavailable, err)
		}
		return document, err
	}, nil
}

// reader sets the start of a row from a key or a value.
type reader func(row value.Row, data []byte) error

func valueReader(t *Table, fields []value.Field, use *value.Use, unwrap toJSON) reader {
	json := value.NewJSONReader(fields, use)
	switch {
	case t.Format == rawFormat && len(fields) == 0:
		return func(value.Row, []byte) error { return nil }
	case t.Format == rawFormat:
		return rawReader(fields[0])
	case unwrap == nil:
		return func(row value.Row, data []byte) error {
			err := json.Read(row, data)
			if err != nil && hasSchema(data) {
				return errors.New("it was written with a schema: give the table the option 'format' = 'registry'")
			}
			return err
		}
	}
	return func(row value.Row, data []byte) error {
		document, err := unwrap(data)
		if err != nil {
			return err
		}
		return json.Read(row, document)
	}
}

func hasSchema(data []byte) bool {
	_, _, err := serde.Split(data)
	return err == nil
}

func rawReader(field value.Field) reader {
	return func(row value.Row, data []byte) error {
		if row[0] = value.Parse(string(data), &field.Type); row[0].Absent() {
			return fmt.Errorf("%s: %w", field.Name, row[0].Err())
		}
		return nil
	}
}

// keyReader reads a PRIMARY KEY from an object. A key of one column may also be its bare text, as most producers write it.
func keyReader(t *Table, fields []value.Field, unwrap toJSON) reader {
	if t.hasRawKey() {
		return rawReader(fields[0])
	}
	json, raw := value.NewJSONReader(fields, nil), rawReader(fields[0])
	member := append(value.OfString(fields[0].Name).AppendJSON([]byte("{"), &value.StringType, value.SQLTime), ':')
	return func(row value.Row, data []byte) (err error) {
		decoded := unwrap != nil && hasSchema(data)
		if decoded {
			if data, err = unwrap(data); err != nil {
				return err
			}
		}
		switch {
		case len(fields) > 1 || bytes.HasPrefix(data, []byte("{")):
			return json.Read(row, data)
		case decoded:
			return json.Read(row, bytes.Join([][]byte{member, data, []byte("}")}, nil))
		}
		return raw(row, data)
	}
}

func (t *Table) hasRawKey() bool {
	return t.options.rawKey || len(t.PrimaryKey) == 1 && t.columns[t.index(t.PrimaryKey[0])].metadata == keyMetadata
}

func appendRaw(dst []byte, v value.Value, t value.Type) []byte {
	if v.Kind() == value.Bytes {
		return append(dst, v.Str()...)
	}
	return append(dst, v.Text(t)...)
}

// writer appends the start of a row as a record's value.
type writer func(dst []byte, row value.Row) ([]byte, error)

func (p *planner) valueWriter(t *Table, fields []value.Field) (writer, error) {
	switch t.Format {
	case jsonFormat:
		json := value.NewJSONWriter(fields, t.options.timeStyle)
		return func(dst []byte, row value.Row) ([]byte, error) { return json.Append(dst, row), nil }, nil
	case rawFormat:
		return func(dst []byte, row value.Row) ([]byte, error) {
			if row[0].Absent() {
				return nil, errors.New("the format 'raw' cannot hold NULL")
			}
			return appendRaw(dst, row[0], fields[0].Type), nil
		}, nil
	}
	schema, err := t.latestSchema(p.ctx, p.Registry)
	if err != nil {
		return nil, fmt.Errorf("the table %q is written with its subject's latest schema: %w", t.Name, err)
	}
	json := value.NewJSONWriter(fields, value.ISOTime)
	return func(dst []byte, row value.Row) ([]byte, error) {
		return schema.AppendRecord(dst, json.Append(nil, row))
	}, nil
}

// topicCodec reads a source's records, or writes a sink's.
type topicCodec struct {
	decode func(data []byte) (value.Row, error)
	write  writer
}

func (topicCodec) Name() string                                       { return value.BinaryFormat }
func (c topicCodec) Decode(data []byte) (value.Row, error)            { return c.decode(data) }
func (c topicCodec) Append(dst []byte, row value.Row) ([]byte, error) { return c.write(dst, row) }

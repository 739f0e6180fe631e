// Package serde reads and writes records in Confluent's wire format: a zero byte, a schema's id in four bytes, and a
// payload. It gets the schemas from a registry. It is not offered to other programs.
package serde

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/sillage-io/sillage/internal/schema/format"
)

const headerBytes = 5

// errNoHeader marks data that was not written with a schema.
var errNoHeader = errors.New("the data does not begin with a zero byte and a schema id")

// Split returns a record's schema id and its payload.
func Split(data []byte) (id int, payload []byte, err error) {
	if len(data) < headerBytes || data[0] != 0 || data[1] >= 0x80 {
		return 0, nil, errNoHeader
	}
	return int(binary.BigEndian.Uint32(data[1:])), data[headerBytes:], nil
}

// AppendHeader appends what precedes a payload.
func AppendHeader(dst []byte, id int) []byte {
	return binary.BigEndian.AppendUint32(append(dst, 0), uint32(id))
}

// Schema is a registered schema.
type Schema struct {
	format.Schema
	ID     int
	Source format.Source
}

// Message returns the schema set to the named Protobuf message instead of the first. An empty name changes nothing.
func (s *Schema) Message(name string) (*Schema, error) {
	selected, err := s.Select(name)
	if err != nil {
		return nil, err
	}
	return &Schema{selected, s.ID, s.Source}, nil
}

// AppendRecord checks a JSON document against the schema, and appends it as a key or a value.
func (s *Schema) AppendRecord(dst, document []byte) ([]byte, error) {
	return s.AppendPayload(AppendHeader(dst, s.ID), document)
}

// AppendJSON appends a key or a value as one line of JSON, whichever schema it was written with.
// Unless the error is ErrUnavailable, the record is at fault.
func (r *Registry) AppendJSON(ctx context.Context, dst, data []byte) ([]byte, error) {
	schema, payload, err := r.Writer(ctx, data)
	if err != nil {
		return nil, err
	}
	if dst, err = schema.AppendJSON(dst, payload); err != nil {
		return nil, fmt.Errorf("the data does not fit schema %d: %w", schema.ID, err)
	}
	return dst, nil
}

// Writer returns the schema that a key or a value was written with, and its payload.
func (r *Registry) Writer(ctx context.Context, data []byte) (*Schema, []byte, error) {
	id, payload, err := Split(data)
	if err != nil {
		return nil, nil, err
	}
	schema, err := r.ByID(ctx, id)
	return schema, payload, err
}

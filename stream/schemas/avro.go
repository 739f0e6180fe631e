package schemas

import (
	"fmt"
	"sync"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/sillage-io/sillage/internal/schema/format"
	"github.com/sillage-io/sillage/internal/schema/serde"
	"github.com/sillage-io/sillage/stream"
)

// maxResolved bounds the versions whose resolution a codec keeps.
const maxResolved = 256

// Avro returns a codec for an Avro schema. T is a struct with tags such as `avro:"name"`, or another type that
// github.com/twmb/avro maps to the schema.
//
// A record of another version is resolved as Avro specifies: fields are matched by name or alias, those that
// the record lacks get the schema's defaults, those that the schema lacks are dropped, and numbers are widened.
func Avro[T any](registry Registry, subject, schema string) (stream.Codec[T], error) {
	s, parsed, err := registry.subjectOfText(subject, format.Avro, sr.TypeAvro, schema)
	if err != nil {
		return nil, err
	}
	return &avroCodec[T]{subject: s, reader: format.CompiledAvro(parsed), resolved: map[int]*avro.Schema{}}, nil
}

type avroCodec[T any] struct {
	*subject
	reader *avro.Schema

	resolvedMu sync.Mutex
	resolved   map[int]*avro.Schema // by the writer's id
}

func (c *avroCodec[T]) Append(dst []byte, value T) ([]byte, error) {
	dst, err := c.appendHeader(dst)
	if err != nil {
		return nil, err
	}
	return c.reader.AppendEncode(dst, &value)
}

func (c *avroCodec[T]) Decode(data []byte) (value T, err error) {
	writer, payload, err := c.writer(data)
	if err != nil {
		return value, err
	}
	resolved, err := c.resolve(writer)
	if err != nil {
		return value, fmt.Errorf("the codec's schema cannot read schema %d: %w", writer.ID, err)
	}
	rest, err := resolved.Decode(payload, &value)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%d of its bytes are left over", len(rest))
	}
	return value, misfit(writer, err)
}

func (c *avroCodec[T]) resolve(writer *serde.Schema) (*avro.Schema, error) {
	c.resolvedMu.Lock()
	defer c.resolvedMu.Unlock()
	if resolved := c.resolved[writer.ID]; resolved != nil {
		return resolved, nil
	}
	resolved, err := avro.Resolve(format.CompiledAvro(writer.Schema), c.reader)
	if err != nil {
		return nil, err
	}
	if len(c.resolved) >= maxResolved {
		clear(c.resolved)
	}
	c.resolved[writer.ID] = resolved
	return resolved, nil
}

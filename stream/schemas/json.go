package schemas

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/sillage-io/sillage/internal/schema/format"
	"github.com/sillage-io/sillage/stream"
)

// JSON returns a codec for a JSON Schema. T is converted by encoding/json, and what is written must be valid by the schema.
//
// In a record of another version, properties that T lacks are dropped, and fields that the record lacks stay zero.
func JSON[T any](registry Registry, subject, schema string) (stream.Codec[T], error) {
	s, parsed, err := registry.subjectOfText(subject, format.JSON, sr.TypeJSON, schema)
	if err != nil {
		return nil, err
	}
	return jsonCodec[T]{s, parsed}, nil
}

type jsonCodec[T any] struct {
	*subject
	schema format.Schema
}

func (c jsonCodec[T]) Append(dst []byte, value T) ([]byte, error) {
	document, err := json.Marshal(&value)
	if err != nil {
		return nil, err
	}
	if dst, err = c.appendHeader(dst); err != nil {
		return nil, err
	}
	return c.schema.AppendPayload(dst, document)
}

func (c jsonCodec[T]) Decode(data []byte) (value T, err error) {
	writer, payload, err := c.writer(data)
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(payload, &value)
	return value, misfit(writer, err)
}

package schemas

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sillage-io/sillage/internal/schema/format"
	"github.com/sillage-io/sillage/stream"
)

// Protobuf returns a codec for messages of the same type as example, such as &orderpb.Order{}.
// The schema is the message's file. Each file that it imports goes in a subject named by its path, as with Confluent's serializers.
//
// In a record of another version, fields are matched by number. Those that T lacks are kept as unknown fields, and written again.
func Protobuf[T proto.Message](registry Registry, subject string, example T) (stream.Codec[T], error) {
	if any(example) == nil {
		return nil, errors.New("schemas: the example message is nil")
	}
	s, err := registry.subject(subject, format.Protobuf)
	if err != nil {
		return nil, err
	}
	messages := example.ProtoReflect().Type()
	s.own = func() (sr.Schema, error) { return s.protobufFile(messages.Descriptor().ParentFile(), map[string]int{}) }
	return protobufCodec[T]{s, messages, format.AppendMessageIndexes(nil, messages.Descriptor())}, nil
}

// protobufFile registers a file's imports, noting their versions, and returns its schema.
func (s *subject) protobufFile(file protoreflect.FileDescriptor, versions map[string]int) (sr.Schema, error) {
	schema := sr.Schema{Type: sr.TypeProtobuf}
	for i := range file.Imports().Len() {
		path := file.Imports().Get(i).Path()
		if format.IsBuiltInImport(path) {
			continue
		}
		if versions[path] == 0 {
			imported, err := s.protobufFile(file.Imports().Get(i).FileDescriptor, versions)
			if err == nil {
				_, versions[path], err = s.register(path, imported)
			}
			if err != nil {
				return schema, err
			}
		}
		schema.References = append(schema.References, sr.SchemaReference{Name: path, Subject: path, Version: versions[path]})
	}
	var err error
	schema.Schema, err = format.SerializeProtobuf(file)
	return schema, err
}

type protobufCodec[T proto.Message] struct {
	*subject
	messages protoreflect.MessageType
	indexes  []byte
}

func (c protobufCodec[T]) Append(dst []byte, value T) ([]byte, error) {
	dst, err := c.appendHeader(dst)
	if err != nil {
		return nil, err
	}
	// Equal keys must have equal bytes.
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend(append(dst, c.indexes...), value)
}

func (c protobufCodec[T]) Decode(data []byte) (value T, err error) {
	writer, payload, err := c.writer(data)
	if err != nil {
		return value, err
	}
	written, body, err := format.SplitMessage(writer.Schema, payload)
	if err != nil {
		return value, misfit(writer, err)
	}
	if own := c.messages.Descriptor().FullName(); written.FullName() != own {
		return value, misfit(writer, fmt.Errorf("it is a %s, and the codec reads %s", written.FullName(), own))
	}
	value = c.messages.New().Interface().(T)
	return value, misfit(writer, format.UnmarshalMessage(body, value))
}

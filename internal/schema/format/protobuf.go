package format

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
)

type protobufSchema struct {
	file                              protoreflect.FileDescriptor
	message                           protoreflect.MessageDescriptor // nil if the file has none
	canonical, normalized, serialized string
}

func parseProtobuf(source Source) (Schema, error) {
	file, err := compileProtobuf(source.Text, source.Imports)
	if err != nil {
		return nil, err
	}
	s := &protobufSchema{}
	if s.canonical, err = printProtobuf(file, false); err != nil {
		return nil, err
	}
	// The stored text is what counts. Compiling it also gives a descriptor the checks that only text gets.
	if s.canonical != source.Text {
		if file, err = compileProtobuf(s.canonical, source.Imports); err != nil {
			return nil, err
		}
		if again, _ := printProtobuf(file, false); again != s.canonical { // as when a name holds a space
			return nil, errMalformedDescriptor
		}
	}
	if s.normalized, err = printProtobuf(file, true); err != nil {
		return nil, err
	}
	if s.serialized, err = SerializeProtobuf(file); err != nil {
		return nil, err
	}
	if s.file = file; file.Messages().Len() > 0 {
		s.message = file.Messages().Get(0)
	}
	return s, nil
}

// SerializeProtobuf returns a file as a FileDescriptorProto in base64, which a registry takes in place of its text.
func SerializeProtobuf(file protoreflect.FileDescriptor) (string, error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(protodesc.ToFileDescriptorProto(file))
	return base64.StdEncoding.EncodeToString(data), err
}

func (s *protobufSchema) Kind() Kind         { return Protobuf }
func (s *protobufSchema) Canonical() string  { return s.canonical }
func (s *protobufSchema) Normalized() string { return s.normalized }
func (s *protobufSchema) Serialized() string { return s.serialized }

func (s *protobufSchema) Select(name string) (Schema, error) {
	if name == "" {
		return s, nil
	}
	var names []string
	for _, message := range declaredMessages(s.file.Messages()) {
		if name == localName(message) || strings.TrimPrefix(name, ".") == string(message.FullName()) {
			selected := *s
			selected.message = message
			return &selected, nil
		}
		names = append(names, localName(message))
	}
	return nil, fmt.Errorf("the schema has no message %q, only these: %s", name, shorten(strings.Join(names, ", "), 400))
}

// descriptorList is any of protoreflect's lists.
type descriptorList[T any] interface {
	Len() int
	Get(int) T
}

func listed[T any](list descriptorList[T]) []T {
	items := make([]T, list.Len())
	for i := range items {
		items[i] = list.Get(i)
	}
	return items
}

// declaredMessages includes nested ones, but not the entries of maps.
func declaredMessages(messages protoreflect.MessageDescriptors) (all []protoreflect.MessageDescriptor) {
	for _, message := range listed(messages) {
		if !message.IsMapEntry() {
			all = append(append(all, message), declaredMessages(message.Messages())...)
		}
	}
	return all
}

// localName leaves out the package.
func localName(d protoreflect.Descriptor) string {
	return strings.TrimPrefix(string(d.FullName()), string(d.ParentFile().Package())+".")
}

// AppendMessageIndexes appends the start of a Protobuf payload: the message's place in its file. The first message is a lone zero.
func AppendMessageIndexes(dst []byte, message protoreflect.MessageDescriptor) []byte {
	var indexes []int
	for d := protoreflect.Descriptor(message); d.Parent() != nil; d = d.Parent() {
		indexes = append(indexes, d.Index())
	}
	if slices.Equal(indexes, []int{0}) {
		return append(dst, 0)
	}
	dst = binary.AppendVarint(dst, int64(len(indexes)))
	for _, index := range slices.Backward(indexes) {
		dst = binary.AppendVarint(dst, int64(index))
	}
	return dst
}

var errNoMessage = errors.New("the schema has no message")

// SplitMessage returns the type of the message in a Protobuf payload, and the message's bytes.
func SplitMessage(schema Schema, payload []byte) (protoreflect.MessageDescriptor, []byte, error) {
	s, ok := schema.(*protobufSchema)
	if !ok {
		return nil, nil, fmt.Errorf("the schema is %s, not %s", schema.Kind(), Protobuf)
	}
	messages := s.file.Messages()
	if messages.Len() == 0 {
		return nil, nil, errNoMessage
	}
	if message, rest := followIndexes(messages, payload); message != nil {
		return message, rest, nil
	}
	// KafkaJS's serializer writes no indexes. A message begins with a field's tag, which would be a count of four or more.
	const leastTag = 1 << 3
	if len(payload) == 0 || payload[0] >= leastTag {
		return messages.Get(0), payload, nil
	}
	return nil, nil, errors.New("its message indexes lead to no message of the schema")
}

func followIndexes(messages protoreflect.MessageDescriptors, payload []byte) (message protoreflect.MessageDescriptor, rest []byte) {
	count, size := binary.Varint(payload)
	if size <= 0 {
		return nil, nil
	}
	if rest = payload[size:]; count == 0 {
		return messages.Get(0), rest
	}
	for range count {
		index, size := binary.Varint(rest)
		if size <= 0 || index < 0 || index >= int64(messages.Len()) {
			return nil, nil
		}
		message, rest = messages.Get(int(index)), rest[size:]
		messages = message.Messages()
	}
	return message, rest
}

func (s *protobufSchema) Fields() []Field {
	if s.message == nil {
		return nil
	}
	return describeMessage(s.message, new(unfolding[protoreflect.FullName])).Fields
}

func describeMessage(message protoreflect.MessageDescriptor, u *unfolding[protoreflect.FullName]) Field {
	if known, ok := wellKnownTypes[message.FullName()]; ok {
		return Field{Type: known}
	}
	if wrapped := wrappedField(message); wrapped != nil {
		return describeProtobufValue(wrapped, u)
	}
	if !u.enter(message.FullName(), message.Fields().Len()) {
		return Field{Type: Any}
	}
	defer u.leave(message.FullName())
	object := Field{Type: Object, Fields: []Field{}}
	for _, member := range listed(message.Fields()) {
		var field Field
		switch {
		case member.IsMap():
			field = Field{Type: Map, Element: new(describeProtobufValue(member.MapValue(), u))}
		case member.IsList():
			field = Field{Type: Array, Element: new(describeProtobufValue(member, u))}
		default:
			field = describeProtobufValue(member, u)
		}
		field.Name = string(member.Name())
		field.Nullable = member.Cardinality() != protoreflect.Required
		field.Optional = field.Nullable && member.HasPresence()
		object.Fields = append(object.Fields, field)
	}
	return object
}

func describeProtobufValue(field protoreflect.FieldDescriptor, u *unfolding[protoreflect.FullName]) Field {
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return describeMessage(field.Message(), u)
	case protoreflect.BoolKind:
		return Field{Type: Boolean}
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return Field{Type: Number}
	case protoreflect.StringKind, protoreflect.EnumKind:
		return Field{Type: String}
	case protoreflect.BytesKind:
		return Field{Type: Bytes}
	}
	return Field{Type: Integer}
}

// wellKnownTypes are the messages that have JSON of their own, as Protobuf specifies it.
var wellKnownTypes = map[protoreflect.FullName]Type{
	"google.protobuf.Timestamp": Timestamp, "google.protobuf.Duration": String, "google.protobuf.FieldMask": String,
	"google.protobuf.Struct": Any, "google.protobuf.Value": Any, "google.protobuf.ListValue": Any,
}

// wrappedField returns the one field of Int32Value and its like, which stands for the message in JSON.
func wrappedField(message protoreflect.MessageDescriptor) protoreflect.FieldDescriptor {
	if message.ParentFile().Path() != "google/protobuf/wrappers.proto" {
		return nil
	}
	return message.Fields().Get(0)
}

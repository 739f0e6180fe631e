package format

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// AppendPayload takes what AppendJSON writes, and Protobuf's own JSON too: names in camel case, and integers as strings.
func (s *protobufSchema) AppendPayload(dst, document []byte) ([]byte, error) {
	if s.message == nil {
		return nil, errNoMessage
	}
	value, err := readJSON(document)
	if err != nil {
		return nil, err
	}
	message := dynamicpb.NewMessage(s.message)
	if err := fillMessage(message, value); err != nil {
		return nil, err
	}
	if dst, err = (proto.MarshalOptions{Deterministic: true}).MarshalAppend(AppendMessageIndexes(dst, s.message), message); err != nil {
		return nil, plainProtobufError(err)
	}
	return dst, nil
}

func fillMessage(message protoreflect.Message, value any) error {
	descriptor := message.Descriptor()
	if _, ok := wellKnownTypes[descriptor.FullName()]; ok {
		if protojson.Unmarshal(appendValue(nil, value), message.Interface()) != nil {
			return mismatch(value, "a "+string(descriptor.FullName()))
		}
		return nil
	}
	if wrapped := wrappedField(descriptor); wrapped != nil {
		return fillField(message, wrapped, value)
	}
	object, err := readAs[map[string]any](value, "an object")
	for _, name := range sortedKeys(object) {
		field := descriptor.Fields().ByName(protoreflect.Name(name))
		if field == nil {
			field = descriptor.Fields().ByJSONName(name)
		}
		if field == nil {
			return inField(name, errUnknown)
		}
		if object[name] == nil {
			continue
		}
		if err := cmp.Or(checkUnset(message, field), fillField(message, field, object[name])); err != nil {
			return inField(name, err)
		}
	}
	return err
}

func checkUnset(message protoreflect.Message, field protoreflect.FieldDescriptor) error {
	if message.Has(field) {
		return errors.New("it is given under both of its names")
	}
	if oneof := realOneof(field); oneof != nil && message.WhichOneof(oneof) != nil {
		return fmt.Errorf("oneof %s already holds %s", oneof.Name(), message.WhichOneof(oneof).Name())
	}
	return nil
}

func fillField(message protoreflect.Message, field protoreflect.FieldDescriptor, value any) error {
	switch {
	case field.IsMap():
		return fillMap(message.Mutable(field).Map(), field, value)
	case field.IsList():
		items, err := readAs[[]any](value, "an array")
		list := message.Mutable(field).List()
		for i, item := range items {
			element, err := protobufValue(field, item, list.NewElement)
			if err != nil {
				return inItem(i, err)
			}
			list.Append(element)
		}
		return err
	}
	converted, err := protobufValue(field, value, func() protoreflect.Value { return message.NewField(field) })
	if err == nil {
		message.Set(field, converted)
	}
	return err
}

func fillMap(entries protoreflect.Map, field protoreflect.FieldDescriptor, value any) error {
	object, err := readAs[map[string]any](value, "an object")
	for _, name := range sortedKeys(object) {
		var written any = name
		if field.MapKey().Kind() == protoreflect.BoolKind && (name == "true" || name == "false") {
			written = name == "true"
		}
		key, keyErr := protobufValue(field.MapKey(), written, nil)
		element, err := protobufValue(field.MapValue(), object[name], entries.NewValue)
		if err := cmp.Or(keyErr, err); err != nil {
			return inField(name, err)
		}
		entries.Set(key.MapKey(), element)
	}
	return err
}

var quotedInteger = regexp.MustCompile(`^-?[0-9]{1,20}$`)

func protobufValue(field protoreflect.FieldDescriptor, value any, newMessage func() protoreflect.Value) (protoreflect.Value, error) {
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		message := newMessage()
		return message, fillMessage(message.Message(), value)
	case protoreflect.EnumKind:
		return enumValue(field.Enum(), value)
	case protoreflect.StringKind:
		text, err := readAs[string](value, "a string")
		return protoreflect.ValueOfString(text), err
	case protoreflect.BytesKind:
		data, err := readBase64(value)
		return protoreflect.ValueOfBytes(data), err
	case protoreflect.BoolKind:
		truth, err := readAs[bool](value, "true or false")
		return protoreflect.ValueOfBool(truth), err
	case protoreflect.FloatKind:
		number, err := readFloat(value, 32)
		return protoreflect.ValueOfFloat32(float32(number)), err
	case protoreflect.DoubleKind:
		number, err := readFloat(value, 64)
		return protoreflect.ValueOfFloat64(number), err
	}
	if text, ok := value.(string); ok && quotedInteger.MatchString(text) {
		value = json.Number(text)
	}
	return integerValue(field.Kind(), value)
}

func integerValue(kind protoreflect.Kind, value any) (protoreflect.Value, error) {
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		number, err := readInt(value, 32)
		return protoreflect.ValueOfInt32(int32(number)), err
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		number, err := readUint(value, 32)
		return protoreflect.ValueOfUint32(uint32(number)), err
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		number, err := readUint(value, 64)
		return protoreflect.ValueOfUint64(number), err
	}
	number, err := readInt(value, 64)
	return protoreflect.ValueOfInt64(number), err
}

func enumValue(enum protoreflect.EnumDescriptor, value any) (protoreflect.Value, error) {
	name, _ := value.(string)
	if named := enum.Values().ByName(protoreflect.Name(name)); named != nil {
		return protoreflect.ValueOfEnum(named.Number()), nil
	}
	read, err := readInt(value, 32)
	number := protoreflect.EnumNumber(read)
	if err != nil || enum.IsClosed() && enum.Values().ByNumber(number) == nil {
		return protoreflect.Value{}, mismatch(value, "a value of enum "+string(enum.FullName()))
	}
	return protoreflect.ValueOfEnum(number), nil
}

package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// AppendJSON differs from protojson: integers are numbers at any size, every field is there, and the output never varies.
func (s *protobufSchema) AppendJSON(dst, payload []byte) ([]byte, error) {
	if len(payload) > maxDocumentBytes {
		return nil, errTooLarge
	}
	descriptor, data, err := SplitMessage(s, payload)
	if err != nil {
		return nil, err
	}
	message := dynamicpb.NewMessage(descriptor)
	if err := UnmarshalMessage(data, message); err != nil {
		return nil, err
	}
	w := protobufWriter{out: dst, limit: len(dst) + maxDocumentBytes}
	if err := w.message(message); err != nil {
		return nil, err
	}
	return w.out, nil
}

// UnmarshalMessage is proto.Unmarshal within maxDepth. It survives a map entry with a second key of the wrong wire type,
// at which the library panics if the message is dynamic.
func UnmarshalMessage(data []byte, message proto.Message) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("cannot parse invalid wire-format data")
		}
	}()
	if err := (proto.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal(data, message); err != nil {
		return plainProtobufError(err)
	}
	return nil
}

// plainProtobufError drops the library's prefix, whose space varies between builds.
func plainProtobufError(err error) error {
	return errors.New(strings.TrimLeftFunc(strings.TrimPrefix(err.Error(), "proto:"), unicode.IsSpace))
}

type protobufWriter struct {
	out   []byte
	limit int
}

func (w *protobufWriter) message(message protoreflect.Message) error {
	descriptor := message.Descriptor()
	if _, ok := wellKnownTypes[descriptor.FullName()]; ok {
		text, err := protojson.Marshal(message.Interface())
		if err != nil {
			return plainProtobufError(err)
		}
		buffer := bytes.NewBuffer(w.out)
		err = json.Compact(buffer, text)
		w.out = buffer.Bytes()
		return err
	}
	if wrapped := wrappedField(descriptor); wrapped != nil {
		return w.value(wrapped, message.Get(wrapped))
	}
	w.out = append(w.out, '{')
	for _, field := range listed(descriptor.Fields()) {
		w.out = appendKey(w.out, string(field.Name()))
		if field.HasPresence() && !field.HasDefault() && !message.Has(field) {
			w.out = append(w.out, "null"...)
		} else if err := w.field(field, message.Get(field)); err != nil {
			return inField(string(field.Name()), err)
		}
	}
	if w.out = append(w.out, '}'); len(w.out) > w.limit {
		return errTooLarge
	}
	return nil
}

func (w *protobufWriter) field(field protoreflect.FieldDescriptor, value protoreflect.Value) error {
	switch {
	case field.IsMap():
		w.out = append(w.out, '{')
		for _, key := range sortedMapKeys(value.Map()) {
			w.out = appendKey(w.out, key.String())
			if err := w.value(field.MapValue(), value.Map().Get(key)); err != nil {
				return inField(key.String(), err)
			}
		}
		w.out = append(w.out, '}')
	case field.IsList():
		w.out = append(w.out, '[')
		for i, item := range listed(value.List()) {
			w.out = appendComma(w.out)
			if err := w.value(field, item); err != nil {
				return inItem(i, err)
			}
		}
		w.out = append(w.out, ']')
	default:
		return w.value(field, value)
	}
	return nil
}

func (w *protobufWriter) value(field protoreflect.FieldDescriptor, value protoreflect.Value) error {
	switch typed := value.Interface().(type) {
	case protoreflect.Message:
		return w.message(typed)
	case protoreflect.EnumNumber:
		if named := field.Enum().Values().ByNumber(typed); named != nil {
			w.out = appendString(w.out, string(named.Name()))
		} else {
			w.out = strconv.AppendInt(w.out, int64(typed), 10)
		}
	case string:
		w.out = appendString(w.out, typed)
	case []byte:
		w.out = appendBase64(w.out, typed)
	case bool:
		w.out = strconv.AppendBool(w.out, typed)
	case float32:
		w.out = appendFloat(w.out, float64(typed), 32)
	case float64:
		w.out = appendFloat(w.out, typed, 64)
	case uint32, uint64:
		w.out = strconv.AppendUint(w.out, value.Uint(), 10)
	default:
		w.out = strconv.AppendInt(w.out, value.Int(), 10)
	}
	if len(w.out) > w.limit {
		return errTooLarge
	}
	return nil
}

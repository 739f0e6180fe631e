package format

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

type messageComparison = comparison[protoreflect.MessageDescriptor]

// Reads follows Confluent's rules. Fields are matched by number and messages by name; enums and extensions play no part.
func (s *protobufSchema) Reads(writer Schema) []string {
	other, ok := writer.(*protobufSchema)
	if !ok {
		return otherKind(s, writer)
	}
	var found findings
	if own, written := s.file.Package(), other.file.Package(); own != written {
		found.add(problemf("the reader's package is %q, and the writer's is %q", own, written))
	}
	messages := map[string]protoreflect.MessageDescriptor{}
	for _, message := range declaredMessages(s.file.Messages()) {
		messages[localName(message)] = message
	}
	c := newComparison(compareMessages)
	for _, written := range declaredMessages(other.file.Messages()) {
		if name := localName(written); messages[name] == nil {
			found.add(problemf("the reader lacks the writer's message %s", name))
		} else {
			found.add(within(name, c.compare(messages[name], written)))
		}
	}
	return c.report(found)
}

func compareMessages(c *messageComparison, reader, writer protoreflect.MessageDescriptor) []problem {
	var found findings
	readerFields, writerFields := listed(reader.Fields()), listed(writer.Fields())
	own, written := fieldsByNumber(readerFields), fieldsByNumber(writerFields)
	for _, field := range readerFields {
		if match := written[field.Number()]; match != nil {
			found.add(within(string(field.Name()), compareProtobufFields(c, field, match)))
		} else if field.Cardinality() == protoreflect.Required {
			found.add(within(string(field.Name()), problemf("the reader requires it, and the writer lacks it")))
		}
	}
	for _, field := range writerFields {
		match, oneof := own[field.Number()], realOneof(field)
		if match == nil && field.Cardinality() == protoreflect.Required {
			found.add(within(string(field.Name()), problemf("the writer requires it, and the reader lacks it")))
		}
		if oneof == nil {
			continue
		}
		if kept := reader.Oneofs().ByName(oneof.Name()); kept != nil && (match == nil || match.ContainingOneof() != kept) {
			found.add(within(string(field.Name()), problemf("the reader's oneof %s lacks it", oneof.Name())))
		}
	}
	for _, members := range groupByOneof(readerFields) {
		found.add(compareOneof(members, written))
	}
	return found
}

func fieldsByNumber(fields []protoreflect.FieldDescriptor) map[protoreflect.FieldNumber]protoreflect.FieldDescriptor {
	byNumber := make(map[protoreflect.FieldNumber]protoreflect.FieldDescriptor, len(fields))
	for _, field := range fields {
		byNumber[field.Number()] = field
	}
	return byNumber
}

// compareOneof refuses a oneof of fields that the writer may set together, since the reader would keep only one.
func compareOneof(members []protoreflect.FieldDescriptor, written map[protoreflect.FieldNumber]protoreflect.FieldDescriptor) []problem {
	var shared []string
	var moved protoreflect.FieldDescriptor
	for _, field := range members {
		if match := written[field.Number()]; match != nil {
			if shared = append(shared, string(field.Name())); realOneof(match) == nil {
				moved = field
			}
		}
	}
	if moved == nil || len(shared) < 2 {
		return nil
	}
	return within(string(moved.Name()), problemf("the reader's oneof %s holds one of %s, but the writer may set them together",
		moved.ContainingOneof().Name(), strings.Join(shared, ", ")))
}

// wireFamilies names each scalar by another that reads it.
var wireFamilies = map[protoreflect.Kind]protoreflect.Kind{
	protoreflect.Int32Kind: protoreflect.Int64Kind, protoreflect.Uint32Kind: protoreflect.Int64Kind,
	protoreflect.Uint64Kind: protoreflect.Int64Kind, protoreflect.BoolKind: protoreflect.Int64Kind,
	protoreflect.EnumKind: protoreflect.Int64Kind, protoreflect.Sint32Kind: protoreflect.Sint64Kind,
	protoreflect.Sfixed32Kind: protoreflect.Fixed32Kind, protoreflect.Sfixed64Kind: protoreflect.Fixed64Kind,
	protoreflect.StringKind: protoreflect.BytesKind,
}

func wireFamily(field protoreflect.FieldDescriptor) protoreflect.Kind {
	if family, ok := wireFamilies[field.Kind()]; ok {
		return family
	}
	return field.Kind()
}

func compareProtobufFields(c *messageComparison, reader, writer protoreflect.FieldDescriptor) []problem {
	switch {
	case reader.IsMap() != writer.IsMap() || wireFamily(reader) != wireFamily(writer):
	case reader.IsMap():
		if wireFamily(reader.MapKey()) == wireFamily(writer.MapKey()) {
			return within("[]", compareProtobufFields(c, reader.MapValue(), writer.MapValue()))
		}
	case reader.Message() == nil:
		own, written := fieldLabel(reader), fieldLabel(writer)
		if own != "" && written != "" && own != written && wireFamily(reader) != protoreflect.BytesKind && !reader.ContainingMessage().IsMapEntry() {
			return problemf("the reader's number is %s, and the writer's is %s", own, written)
		}
		return nil
	case localName(reader.Message()) != localName(writer.Message()):
	case reader.Message().ParentFile().Path() == rootFile && writer.Message().ParentFile().Path() == rootFile:
		return nil // Reads compares these under their own name
	default:
		return c.compare(reader.Message(), writer.Message())
	}
	return problemf("the reader's %s cannot read the writer's %s", fieldTypeName(reader), fieldTypeName(writer))
}

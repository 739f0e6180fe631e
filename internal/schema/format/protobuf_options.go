package format

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func (p *protobufPrinter) optionStatements(d protoreflect.Descriptor) {
	for _, option := range p.options(d.Options()) {
		p.line("option %s;", option)
	}
}

func bracketed(options []string) string {
	if len(options) == 0 {
		return ""
	}
	return " [" + strings.Join(options, ", ") + "]"
}

func (p *protobufPrinter) fieldOptions(field protoreflect.FieldDescriptor) (options []string) {
	if field.HasDefault() {
		options = append(options, "default = "+optionValue(field, field.Default()))
	}
	if !field.IsExtension() && field.JSONName() != "" && field.JSONName() != camelCase(string(field.Name())) {
		options = append(options, "json_name = "+quoteProtobuf(field.JSONName()))
	}
	return append(options, p.options(field.Options())...)
}

// camelCase gives a field's JSON name, unless it sets another.
func camelCase(name string) string {
	words := strings.Split(name, "_")
	for i, word := range words {
		if i > 0 && word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}

// options returns each as "name = value". A descriptor holds custom ones as unknown fields, so they are read again with its imports.
func (p *protobufPrinter) options(options proto.Message) []string {
	data, err := proto.MarshalOptions{AllowPartial: true}.Marshal(options)
	if err == nil && len(data) == 0 {
		return nil
	}
	resolved := options.ProtoReflect().New()
	reader := proto.UnmarshalOptions{AllowPartial: true, RecursionLimit: maxDepth, Resolver: linker.ResolverFromFile(p.file)}
	if err := cmp.Or(err, reader.Unmarshal(data, resolved.Interface())); err != nil {
		panic(err) // printProtobuf reports it
	}
	return optionMembers(resolved, "(%s)", " = ")
}

func optionMembers(message protoreflect.Message, extensionFormat, separator string) (members []string) {
	var fields []protoreflect.FieldDescriptor
	message.Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		fields = append(fields, field)
		return true
	})
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	for _, field := range fields {
		name, value := field.TextName()+separator, message.Get(field)
		if field.IsExtension() {
			name = fmt.Sprintf(extensionFormat, field.FullName()) + separator
		}
		switch {
		case field.IsMap():
			for _, key := range sortedMapKeys(value.Map()) {
				members = append(members, fmt.Sprintf("%s{ key: %s, value: %s }", name,
					optionValue(field.MapKey(), key.Value()), optionValue(field.MapValue(), value.Map().Get(key))))
			}
		case field.IsList():
			for _, item := range listed(value.List()) {
				members = append(members, name+optionValue(field, item))
			}
		default:
			members = append(members, name+optionValue(field, value))
		}
	}
	return members
}

func sortedMapKeys(entries protoreflect.Map) (keys []protoreflect.MapKey) {
	entries.Range(func(key protoreflect.MapKey, _ protoreflect.Value) bool {
		keys = append(keys, key)
		return true
	})
	slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return cmp.Compare(a.String(), b.String()) })
	return keys
}

// optionValue does not use prototext, whose output changes between builds on purpose.
func optionValue(field protoreflect.FieldDescriptor, value protoreflect.Value) string {
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return "{ " + strings.Join(optionMembers(value.Message(), "[%s]", ": "), ", ") + " }"
	case protoreflect.StringKind:
		return quoteProtobuf(value.String())
	case protoreflect.BytesKind:
		return quoteProtobuf(string(value.Bytes()))
	case protoreflect.EnumKind:
		if named := field.Enum().Values().ByNumber(value.Enum()); named != nil {
			return string(named.Name())
		}
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(value.Interface()), "+"))
	}
	return fmt.Sprint(value.Interface())
}

func quoteProtobuf(text string) string {
	quoted := []byte{'"'}
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '"' || r == '\\' || r == '\n':
			quoted = append(quoted, strconv.Quote(string(r))[1:3]...)
		case r == utf8.RuneError || unicode.IsControl(r):
			quoted, size = fmt.Appendf(quoted, `\%03o`, text[0]), 1
		default:
			quoted = append(quoted, text[:size]...)
		}
		text = text[size:]
	}
	return string(append(quoted, '"'))
}

package format

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// protobufPrinter writes a file as text. The registry stores the result and knows a schema by it, so it must not change.
//
// Messages keep their order, even when sorted is set, since records name them by position.
type protobufPrinter struct {
	strings.Builder
	file    linker.File
	sorted  bool
	indent  int
	printed map[protoreflect.FullName]bool
}

func printProtobuf(file linker.File, sorted bool) (text string, err error) {
	// The compiler takes a descriptor largely on trust, and its accessors panic at one that text could not have made.
	defer func() {
		if recover() != nil {
			err = errMalformedDescriptor
		}
	}()
	p := &protobufPrinter{file: file, sorted: sorted, printed: map[protoreflect.FullName]bool{}}
	p.header()
	p.declarations(file, nil)
	for _, service := range listed(file.Services()) {
		p.service(service)
	}
	if p.Len() > MaxTextBytes {
		return "", fmt.Errorf("%w: as text the schema has %d bytes, and may have %d", ErrLimit, p.Len(), MaxTextBytes)
	}
	return p.String(), nil
}

func (p *protobufPrinter) line(format string, args ...any) {
	p.WriteString(strings.Repeat("  ", p.indent))
	_, _ = fmt.Fprintf(p, format+"\n", args...)
}

func (p *protobufPrinter) block(heading string, d protoreflect.Descriptor, body func()) {
	if p.indent == 0 {
		p.line("")
	}
	p.line("%s {", heading)
	p.indent++
	if d != nil {
		p.optionStatements(d)
	}
	body()
	p.indent--
	p.line("}")
}

func (p *protobufPrinter) header() {
	if p.file.Syntax() == protoreflect.Editions {
		p.line("edition = %q;", strings.TrimPrefix(protodesc.ToFileDescriptorProto(p.file).GetEdition().String(), "EDITION_"))
	} else {
		p.line("syntax = %q;", p.file.Syntax())
	}
	if p.file.Package() != "" {
		p.line("package %s;", p.file.Package())
	}
	imports := listed(p.file.Imports())
	if p.sorted {
		slices.SortFunc(imports, func(a, b protoreflect.FileImport) int { return cmp.Compare(a.Path(), b.Path()) })
	}
	if len(imports) > 0 {
		p.line("")
	}
	for _, imported := range imports {
		if imported.IsPublic {
			p.line("import public %s;", quoteProtobuf(imported.Path()))
		} else {
			p.line("import %s;", quoteProtobuf(imported.Path()))
		}
	}
	p.optionStatements(p.file)
}

// protobufScope is a file or a message.
type protobufScope interface {
	Messages() protoreflect.MessageDescriptors
	Enums() protoreflect.EnumDescriptors
	Extensions() protoreflect.ExtensionDescriptors
}

// impliedMessage returns the message that a map or a group declares along with its field.
func impliedMessage(field protoreflect.FieldDescriptor) protoreflect.MessageDescriptor {
	if field.IsMap() || field.Kind() == protoreflect.GroupKind && field.Syntax() == protoreflect.Proto2 {
		return field.Message()
	}
	return nil
}

// declarations puts each message after the fields that imply earlier ones, and before those that imply later ones.
func (p *protobufPrinter) declarations(scope protobufScope, fields []protoreflect.FieldDescriptor) {
	extensions := listed(scope.Extensions())
	implied := map[int]bool{}
	for _, field := range slices.Concat(fields, extensions) {
		if message := impliedMessage(field); message != nil {
			implied[message.Index()] = true
		}
	}
	next := 0
	messagesBefore := func(end int) {
		for ; next < end; next++ {
			if message := scope.Messages().Get(next); !implied[next] {
				p.message("message "+string(message.Name()), message)
			}
		}
	}
	makeWayFor := func(fields ...protoreflect.FieldDescriptor) {
		if i := slices.IndexFunc(fields, func(field protoreflect.FieldDescriptor) bool { return impliedMessage(field) != nil }); i >= 0 {
			messagesBefore(fields[i].Message().Index())
		}
	}
	if p.sorted {
		sortFields(fields)
	}
	for _, members := range groupByOneof(fields) {
		makeWayFor(members...)
		if oneof := realOneof(members[0]); oneof != nil {
			p.block("oneof "+string(oneof.Name()), oneof, func() { p.fields(members...) })
		} else {
			p.fields(members...)
		}
	}
	for _, extension := range extensions {
		makeWayFor(extension)
		p.block("extend ."+string(extension.ContainingMessage().FullName()), nil, func() { p.fields(extension) })
	}
	messagesBefore(scope.Messages().Len())
	for _, enum := range listed(scope.Enums()) {
		p.enum(enum)
	}
}

// sortFields sorts by number, but leaves the fields that imply messages in their order, at the end.
func sortFields(fields []protoreflect.FieldDescriptor) {
	key := func(field protoreflect.FieldDescriptor) protoreflect.FieldNumber {
		if impliedMessage(field) != nil {
			return math.MaxInt32
		}
		return field.Number()
	}
	slices.SortStableFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(key(a), key(b)) })
}

// realOneof leaves out the oneof that proto3 makes for an optional field.
func realOneof(field protoreflect.FieldDescriptor) protoreflect.OneofDescriptor {
	if oneof := field.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		return oneof
	}
	return nil
}

// groupByOneof gives each oneof, and each field outside one, a group.
func groupByOneof(fields []protoreflect.FieldDescriptor) (groups [][]protoreflect.FieldDescriptor) {
	places := map[protoreflect.OneofDescriptor]int{}
	for _, field := range fields {
		oneof := realOneof(field)
		place, ok := places[oneof]
		if !ok || oneof == nil {
			place, places[oneof] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], field)
	}
	return groups
}

// fieldLabel returns the keyword that a field is written with, if any.
func fieldLabel(field protoreflect.FieldDescriptor) string {
	switch {
	case field.IsList():
		return "repeated"
	case field.Syntax() == protoreflect.Editions:
	case field.Cardinality() == protoreflect.Required:
		return "required"
	case field.HasOptionalKeyword():
		return "optional"
	}
	return ""
}

func fieldTypeName(field protoreflect.FieldDescriptor) string {
	switch {
	case field.IsMap():
		return fmt.Sprintf("map<%s, %s>", field.MapKey().Kind(), fieldTypeName(field.MapValue()))
	case field.Message() != nil:
		return "." + string(field.Message().FullName())
	case field.Enum() != nil:
		return "." + string(field.Enum().FullName())
	}
	return field.Kind().String()
}

func (p *protobufPrinter) fields(fields ...protoreflect.FieldDescriptor) {
	for _, field := range fields {
		label := strings.TrimLeft(fieldLabel(field)+" ", " ")
		ending := fmt.Sprintf("= %d%s", field.Number(), bracketed(p.fieldOptions(field)))
		if group := impliedMessage(field); group != nil && !field.IsMap() {
			p.message(fmt.Sprintf("%sgroup %s %s", label, group.Name(), ending), group)
		} else {
			p.line("%s%s %s %s;", label, fieldTypeName(field), field.Name(), ending)
		}
	}
}

func (p *protobufPrinter) message(heading string, message protoreflect.MessageDescriptor) {
	if p.printed[message.FullName()] { // a descriptor can make a message a group inside itself
		panic(errMalformedDescriptor)
	}
	p.printed[message.FullName()] = true
	p.block(heading, message, func() {
		for _, span := range listed(message.ReservedRanges()) {
			p.line("reserved %s;", numberRange(span[0], span[1]-1, protowire.MaxValidNumber))
		}
		p.reservedNames(message.ReservedNames())
		for i, span := range listed(message.ExtensionRanges()) {
			p.line("extensions %s%s;", numberRange(span[0], span[1]-1, protowire.MaxValidNumber), bracketed(p.options(message.ExtensionRangeOptions(i))))
		}
		p.declarations(message, listed(message.Fields()))
	})
}

func numberRange[N ~int32](first, last, most N) string {
	switch last {
	case first:
		return fmt.Sprint(first)
	case most:
		return fmt.Sprintf("%d to max", first)
	}
	return fmt.Sprintf("%d to %d", first, last)
}

func (p *protobufPrinter) reservedNames(names protoreflect.Names) {
	for _, name := range listed(names) {
		if p.file.Syntax() == protoreflect.Editions {
			p.line("reserved %s;", name)
		} else {
			p.line("reserved %s;", quoteProtobuf(string(name)))
		}
	}
}

func (p *protobufPrinter) enum(enum protoreflect.EnumDescriptor) {
	p.block("enum "+string(enum.Name()), enum, func() {
		for _, span := range listed(enum.ReservedRanges()) {
			p.line("reserved %s;", numberRange(span[0], span[1], math.MaxInt32))
		}
		p.reservedNames(enum.ReservedNames())
		values := listed(enum.Values())
		if p.sorted && len(values) > 0 { // the first is the default
			slices.SortStableFunc(values[1:], func(a, b protoreflect.EnumValueDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
		}
		for _, value := range values {
			p.line("%s = %d%s;", value.Name(), value.Number(), bracketed(p.options(value.Options())))
		}
	})
}

func (p *protobufPrinter) service(service protoreflect.ServiceDescriptor) {
	stream := map[bool]string{true: "stream "}
	p.block("service "+string(service.Name()), service, func() {
		for _, method := range listed(service.Methods()) {
			p.block(fmt.Sprintf("rpc %s(%s.%s) returns (%s.%s)", method.Name(),
				stream[method.IsStreamingClient()], method.Input().FullName(),
				stream[method.IsStreamingServer()], method.Output().FullName()), method, func() {})
		}
	})
}

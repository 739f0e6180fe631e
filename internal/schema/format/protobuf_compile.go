package format

import (
	"context"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

// rootFile is the name of the schema itself, as in Confluent's registry.
const rootFile = "default"

// Limits on one Protobuf file. Some of the compiler's checks take the square of the count, and every name repeats those around it.
const (
	maxProtobufDeclarations = 10_000
	maxProtobufNameBytes    = 512
)

// maxPublicImports is for a schema with its references. The compiler looks for each name along every path of them.
const maxPublicImports = 20

// builtInFiles are what Confluent's serializers import without registering, besides google/protobuf, which the compiler has.
//
//go:embed imports
var builtInFiles embed.FS

// IsBuiltInImport reports whether a Protobuf schema may import a path without a reference.
func IsBuiltInImport(path string) bool {
	_, err := protobufResolver(nil).FindFileByPath(path)
	return err == nil
}

func compileProtobuf(text string, imports []Import) (linker.File, error) {
	texts := map[string]string{}
	for _, imported := range imports {
		texts[imported.Name] = strings.TrimPrefix(imported.Text, byteOrderMark)
	}
	texts[rootFile] = text
	compiler := protocompile.Compiler{Resolver: protobufResolver(texts), MaxParallelism: 1}
	files, err := compiler.Compile(context.Background(), rootFile)
	if located, ok := errors.AsType[reporter.ErrorWithPos](err); ok {
		return nil, locateProtobufError(located)
	} else if _, ok := errors.AsType[protocompile.PanicError](err); ok {
		return nil, errMalformedDescriptor
	} else if err != nil {
		return nil, err
	}
	for _, message := range declaredMessages(files[0].Messages()) {
		if message.FullName().Parent() == "google.protobuf" {
			return nil, fmt.Errorf("message %s is in a package that is built in", message.FullName())
		}
	}
	return files[0], nil
}

var errMalformedDescriptor = errors.New("the schema is not a well-formed file descriptor")

func locateProtobufError(located reporter.ErrorWithPos) error {
	err, at := located.Unwrap(), located.GetPosition()
	if at.Line > 0 {
		err = fmt.Errorf("line %d, column %d: %w", at.Line, at.Col, err)
	}
	if at.Filename != rootFile {
		err = fmt.Errorf("reference %q: %w", at.Filename, err)
	}
	return err
}

// protobufResolver prefers the compiler's own google/protobuf files to references, since JSON relies on their fields.
func protobufResolver(texts map[string]string) protocompile.Resolver {
	var publicImports atomic.Int64
	return protocompile.WithStandardImports(protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		if text, ok := texts[path]; ok && !strings.HasPrefix(path, "google/protobuf/") {
			result, err := readProtobuf(path, text)
			file := result.Proto
			if result.ParseResult != nil {
				file = result.ParseResult.FileDescriptorProto()
			}
			if publicImports.Add(int64(len(file.GetPublicDependency()))) > maxPublicImports {
				return protocompile.SearchResult{}, fmt.Errorf("%w: the schema and its references have more than %d public imports", ErrLimit, maxPublicImports)
			}
			return result, err
		}
		// Confluent's clients for Python and Go call the folder "types".
		if text, err := builtInFiles.ReadFile("imports/" + strings.Replace(path, "confluent/types/", "confluent/type/", 1)); err == nil {
			return readProtobuf(path, string(text))
		}
		return protocompile.SearchResult{}, fmt.Errorf("import %q is neither built in nor among the schema's references", path)
	}))
}

var explicitMapEntry = regexp.MustCompile(`\boption\s+map_entry\s*=\s*true\b`)

func readProtobuf(path, text string) (protocompile.SearchResult, error) {
	// Text always has a character that base64 lacks.
	if data, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text)); err == nil {
		file := new(descriptorpb.FileDescriptorProto)
		if (proto.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal(data, file) != nil {
			return protocompile.SearchResult{}, errors.New("the schema is neither Protobuf text nor a file descriptor in base64")
		}
		file.Name, file.SourceCodeInfo = &path, nil
		fillJSONNames(file.MessageType)
		return protocompile.SearchResult{Proto: file}, checkProtobufSize(file)
	}
	if err := checkProtobufText(text); err != nil {
		return protocompile.SearchResult{}, err
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(path, strings.NewReader(text), handler)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	// Confluent's Java serializer spells a map out as its entry message. The compiler takes that only from a descriptor.
	spellsOutMaps := explicitMapEntry.MatchString(text)
	parsed, err := parser.ResultFromAST(tree, !spellsOutMaps, handler)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	file := parsed.FileDescriptorProto()
	if spellsOutMaps {
		markMapEntries(file.MessageType)
		return protocompile.SearchResult{Proto: file}, checkProtobufSize(file)
	}
	return protocompile.SearchResult{ParseResult: parsed}, checkProtobufSize(file)
}

// fillJSONNames supplies what protoc leaves out of generated code. The compiler would take the empty names for a clash.
func fillJSONNames(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		for _, field := range message.Field {
			if field.JsonName == nil {
				field.JsonName = new(camelCase(field.GetName()))
			}
		}
		fillJSONNames(message.NestedType)
	}
}

func markMapEntries(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		if slices.ContainsFunc(message.GetOptions().GetUninterpretedOption(), func(option *descriptorpb.UninterpretedOption) bool {
			return option.Name[0].GetNamePart() == "map_entry" && option.GetIdentifierValue() == "true"
		}) {
			message.Options = &descriptorpb.MessageOptions{MapEntry: new(true)}
		}
		for _, field := range message.Field {
			if field.Label == nil { // validation would have filled it in
				field.Label = descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL.Enum()
			}
		}
		markMapEntries(message.NestedType)
	}
}

// checkProtobufText bounds nesting before the parser sees it: brackets, and the dots of a name, which nest an option's value.
func checkProtobufText(text string) error {
	depth, dots, statements := 0, 0, 0
	skipTo := func(from int, end string) int {
		if length := strings.Index(text[from:], end); length >= 0 {
			return from + length + len(end) - 1
		}
		return len(text)
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"' || c == '\'':
			i = closingQuote(text, i)
		case strings.HasPrefix(text[i:], "//"):
			i = skipTo(i, "\n")
		case strings.HasPrefix(text[i:], "/*"):
			i = skipTo(i+2, "*/")
		case c == '{' || c == '[' || c == '<':
			depth++
		case c == '}' || c == ']' || c == '>':
			depth, dots = max(0, depth-1), 0
		case c == '.':
			dots++
		case c == ';':
			statements++
			fallthrough
		case c == '=' || c == ',' || c == ':':
			dots = 0
		}
		if depth > maxDepth || dots > maxDepth {
			return errTooDeep
		}
	}
	if statements > maxProtobufDeclarations {
		return errTooManyDeclarations
	}
	return nil
}

var errTooManyDeclarations = fmt.Errorf("%w: a file has more than %d declarations", ErrLimit, maxProtobufDeclarations)

func checkProtobufSize(file *descriptorpb.FileDescriptorProto) error {
	declarations, longestName := len(file.Dependency)+len(file.Extension), 0
	count := func(scopeBytes int, name string, members int) int {
		declarations += 1 + members
		longestName = max(longestName, scopeBytes+len(name))
		return scopeBytes + len(name) + len(".")
	}
	var visit func(scopeBytes int, messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto)
	visit = func(scopeBytes int, messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto) {
		for _, enum := range enums {
			count(scopeBytes, enum.GetName(), len(enum.Value))
		}
		for _, message := range messages {
			members := len(message.Field) + len(message.OneofDecl) + len(message.Extension) + len(message.ExtensionRange)
			visit(count(scopeBytes, message.GetName(), members), message.NestedType, message.EnumType)
		}
	}
	packageBytes := count(0, file.GetPackage(), 0)
	visit(packageBytes, file.MessageType, file.EnumType)
	for _, service := range file.Service {
		count(packageBytes, service.GetName(), len(service.Method))
	}
	if longestName > maxProtobufNameBytes {
		return fmt.Errorf("%w: a full name has more than %d bytes", ErrLimit, maxProtobufNameBytes)
	}
	if declarations > maxProtobufDeclarations {
		return errTooManyDeclarations
	}
	return nil
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sillage-io/sillage/internal/schema/format"
)

// schemaFile is the flags that say how to read a schema.
type schemaFile struct {
	kind       string
	references pairs
	normalize  bool
}

func addSchemaFileFlags(cmd *cobra.Command) *schemaFile {
	f := new(schemaFile)
	cmd.Flags().Var(oneOf(&f.kind, "avro", "protobuf", "json"), "type", "the schema's language (default: by the ending .avsc, .proto or .schema.json)")
	cmd.Flags().Var(&f.references, "reference", "let it use another schema, as `NAME=SUBJECT[:VERSION]`; NAME is the Avro name, import path or $ref; repeat for more")
	cmd.Flags().BoolVar(&f.normalize, "normalize", false, "sort whatever has no meaningful order")
	return f
}

func (f *schemaFile) params(ctx context.Context, more ...sr.Param) context.Context {
	if f.normalize {
		more = append(more, sr.Normalize)
	}
	return sr.WithParams(ctx, more...)
}

func (f *schemaFile) read(cmd *cobra.Command, path string) (schema sr.Schema, err error) {
	kind := f.kind
	for ending, implied := range map[string]string{".avsc": "avro", ".proto": "protobuf", ".schema.json": "json"} {
		if kind == "" && strings.HasSuffix(strings.ToLower(path), ending) {
			kind = implied
		}
	}
	if kind == "" {
		return schema, usageErrorf("the name %q does not say which language the schema is in; give --type avro, protobuf or json", path)
	}
	if err := schema.Type.UnmarshalText([]byte(kind)); err != nil {
		return schema, err
	}
	for _, given := range f.references {
		reference := sr.SchemaReference{Name: given.key, Subject: given.value, Version: latestVersion}
		if at := strings.LastIndex(given.value, ":"); at >= 0 {
			if version, err := strconv.Atoi(given.value[at+1:]); err == nil {
				reference.Subject, reference.Version = given.value[:at], version
			}
		}
		if reference.Subject == "" {
			return schema, usageErrorf("--reference %s= names no subject", given.key)
		}
		schema.References = append(schema.References, reference)
	}
	source := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return schema, err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	schema.Schema, err = readSchemaText(source)
	return schema, err
}

func readSchemaText(source io.Reader) (string, error) {
	decoded := transform.NewReader(source, unicode.BOMOverride(encoding.Nop.NewDecoder()))
	content, err := io.ReadAll(io.LimitReader(decoded, format.MaxTextBytes+1))
	switch text := string(content); {
	case err != nil:
		return "", err
	case len(text) > format.MaxTextBytes:
		return "", fmt.Errorf("the schema has more than %d bytes", format.MaxTextBytes)
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return "", errors.New("the schema is not text in UTF-8; save it as that")
	default:
		return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), nil
	}
}

func newSchemaRegisterCommand(flags *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "register SUBJECT FILE",
		Aliases: []string{"create"},
		Short:   "Add a schema to a subject, unless it is there or is incompatible",
		Long:    "Add a schema to a subject, unless it is there or is incompatible. FILE may be - for standard input.",
		Example: `  broker schema register orders-value order.avsc
  broker schema register orders-value order.proto --reference money.proto=money:1
  broker schema register orders-value order.avsc --id 41 --version 3   # in IMPORT mode`,
		Args: subjectAnd("FILE"),
	}
	file := addSchemaFileFlags(cmd)
	id := addNumberFlag(cmd, "id", "keep this id from another registry; the subject must be in IMPORT mode")
	version := addNumberFlag(cmd, "version", "keep this version with --id; otherwise, fail unless the schema gets it")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		schema, err := file.read(cmd, args[1])
		if err != nil {
			return err
		}
		return flags.runOnRegistry(cmd, func(ctx context.Context, r registryClient) error {
			ctx = file.params(ctx)
			registered := sr.SubjectSchema{Subject: args[0], Schema: schema}
			if registered.ID, err = r.RegisterSchema(ctx, args[0], schema, int(id.value), int(version.value)); err != nil {
				return err
			}
			uses, err := r.SchemaVersionsByID(ctx, registered.ID)
			if err != nil {
				r.remark("The schema is registered, with id %d.", registered.ID)
				return err
			}
			for _, use := range uses {
				if use.Subject == args[0] {
					registered.Version = max(registered.Version, use.Version)
				}
			}
			registered.Version, registered.References = int(version.or(int64(registered.Version))), nil
			return r.result(summarizeSchema(registered), sentence("The schema is version %d of %s, with id %d.", registered.Version, args[0], registered.ID))
		})
	}
	return cmd
}

func newSchemaCheckCommand(flags *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check SUBJECT FILE",
		Short:   "Exit with 0 if a schema is compatible with a subject, and register nothing",
		Example: "  broker schema check orders-value order.avsc\n  broker schema check orders-value order.json --type json --version 1",
		Args:    subjectAnd("FILE"),
	}
	file := addSchemaFileFlags(cmd)
	version := addNumberFlag(cmd, "version", "check against this version (default: those that the subject's compatibility names)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		schema, err := file.read(cmd, args[1])
		if err != nil {
			return err
		}
		return flags.runOnRegistry(cmd, func(ctx context.Context, r registryClient) error {
			verdict, err := r.CheckCompatibility(file.params(ctx, sr.Verbose), args[0], int(version.or(everyVersion)), schema)
			if err != nil {
				return err
			}
			text := sentence("The schema is compatible with %s.", args[0])
			if !verdict.Is {
				text, err = "", fmt.Errorf("the schema is not compatible with %s", args[0])
				for _, problem := range verdict.Messages {
					text += sentence("%s", problem)
				}
			} else if _, err := r.SubjectVersions(ctx, args[0]); hasRegistryCode(err, registryNoSubject) {
				r.remark("Subject %s has no versions, so any schema would be.", args[0])
			}
			return errors.Join(r.result(map[string]any{"compatible": verdict.Is, "problems": append([]string{}, verdict.Messages...)}, text), err)
		})
	}
	return cmd
}

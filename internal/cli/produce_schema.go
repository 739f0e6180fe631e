package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/cli/input"
	"github.com/sillage-io/sillage/internal/schema/serde"
)

// produceSchemas are the schemas that produce encodes with, if any.
type produceSchemas struct{ key, value schemaChoice }

// schemaChoice is the value of --schema or --key-schema, with the flags that go with it.
type schemaChoice struct {
	text             string
	version, id      int // version is 0 if the id was given
	subject, message string
	schema           *serde.Schema // nil until fetched
}

func (s *schemaChoice) Type() string   { return "latest|VERSION|id:ID" }
func (s *schemaChoice) String() string { return s.text }

func (s *schemaChoice) Set(text string) error {
	digits, byID := strings.CutPrefix(text, "id:")
	parsed, err := strconv.Atoi(digits)
	switch {
	case text == "latest":
		s.version = serde.Latest
	case err != nil || parsed < 0 || parsed == 0 && !byID || parsed > math.MaxInt32:
		return errors.New("must be latest, a version such as 2, or an id such as id:17")
	case byID:
		s.version, s.id = 0, parsed
	default:
		s.version = parsed
	}
	s.text = text
	return nil
}

func (p *produceSchemas) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&p.value, "schema", "encode values with this schema from the registry")
	flags.StringVar(&p.value.subject, "subject", "", "the `SUBJECT` of --schema (default: TOPIC-value)")
	flags.StringVar(&p.value.message, "message", "", "the Protobuf `MESSAGE` of --schema (default: its first)")
	flags.Var(&p.key, "key-schema", "encode keys with this schema from the registry")
	flags.StringVar(&p.key.subject, "key-subject", "", "the `SUBJECT` of --key-schema (default: TOPIC-key)")
	flags.StringVar(&p.key.message, "key-message", "", "the Protobuf `MESSAGE` of --key-schema (default: its first)")
	addRegistryFlag(cmd)
}

func (p *produceSchemas) checkUsage(cmd *cobra.Command, inputFormat input.Format) error {
	given := cmd.Flags().Changed
	for _, prefix := range []string{"", "key-"} {
		schema, subject := prefix+"schema", prefix+"subject"
		for _, flag := range []string{subject, prefix + "message"} {
			if given(flag) && !given(schema) {
				return usageErrorf("--%s needs --%s, such as --%[2]s latest", flag, schema)
			} else if given(flag) && cmd.Flag(flag).Value.String() == "" {
				return usageErrorf("--%s is empty", flag)
			}
		}
		if given(subject) && strings.HasPrefix(cmd.Flag(schema).Value.String(), "id:") {
			return usageErrorf("an id names a schema by itself; leave out --%s", subject)
		}
	}
	switch {
	case given("schema") && inputFormat == input.Lines:
		return usageErrorf("--schema needs --input jsonl or --input csv")
	case given("schema") && given("number-fields"):
		return usageErrorf("the schema says which columns are numbers; leave out --number-fields")
	case given("key-schema") && !given("key") && !given("key-field"):
		return usageErrorf("--key-schema needs --key or --key-field")
	}
	return nil
}

// fetch gets the schemas, and has the values' schema type a CSV's columns.
func (p *produceSchemas) fetch(ctx context.Context, c *client, topic string, options *input.Options) error {
	if err := p.key.fetch(ctx, c, topic+"-key"); err != nil {
		return fmt.Errorf("--key-schema: %w", err)
	}
	if err := p.value.fetch(ctx, c, topic+"-value"); err != nil {
		return fmt.Errorf("--schema: %w", err)
	}
	if p.value.schema != nil && options.Format == input.CSV {
		if options.Fields = p.value.schema.Fields(); options.Fields == nil {
			return fmt.Errorf("--schema: schema %d has no named fields for a CSV's columns to fill; use --input jsonl", p.value.schema.ID)
		}
	}
	return nil
}

func (s *schemaChoice) fetch(ctx context.Context, c *client, defaultSubject string) error {
	if s.text == "" {
		return nil
	}
	client, err := c.registry()
	if err != nil {
		return err
	}
	if s.subject == "" {
		s.subject = defaultSubject
	}
	var schema *serde.Schema
	if s.version == 0 {
		schema, err = serde.New(client).ByID(ctx, s.id)
	} else {
		schema, err = serde.New(client).BySubject(ctx, s.subject, s.version)
	}
	if errors.Is(err, serde.ErrNotFound) {
		return fmt.Errorf("%w; see 'broker schema list'", err)
	} else if err != nil {
		return registryFailure(err)
	}
	s.schema, err = schema.Message(s.message)
	return err
}

// encode leaves a record with no key without one.
func (p *produceSchemas) encode(record *kgo.Record) (err error) {
	if schema := p.value.schema; schema != nil {
		if record.Value, err = schema.AppendRecord(nil, record.Value); err != nil {
			return fmt.Errorf("the value does not fit schema %d: %w", schema.ID, err)
		}
	}
	if schema := p.key.schema; schema != nil && record.Key != nil {
		if record.Key, err = encodeKey(schema, record.Key); err != nil {
			return fmt.Errorf("the key does not fit schema %d: %w", schema.ID, err)
		}
	}
	return nil
}

// encodeKey takes the key as a string if the schema allows one, and otherwise as JSON: 17, or {"id":17}.
func encodeKey(schema *serde.Schema, key []byte) ([]byte, error) {
	if !utf8.Valid(key) {
		return nil, errors.New("it is not UTF-8")
	}
	quoted, err := json.Marshal(string(key))
	if err != nil {
		return nil, err
	}
	encoded, err := schema.AppendRecord(nil, quoted)
	if err != nil && json.Valid(key) {
		return schema.AppendRecord(nil, key)
	}
	return encoded, err
}

package plan

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

// The formats of a record's value. Under any of the registry's names, each record is read by the schema that it names.
const (
	jsonFormat     = "json"
	rawFormat      = "raw"
	registryFormat = "registry"
)

var registryFormats = []string{registryFormat, "avro", "avro-confluent", "protobuf", "json-schema"}

type tableOptions struct {
	written          map[string]string
	rawKey           bool
	subject, message string
	timeStyle        value.TimeStyle
	source           []stream.SourceOption
}

var optionReaders = map[string]func(t *Table, text string) error{
	"topic": func(t *Table, text string) error { t.Topic = text; return nil },
	"format": func(t *Table, text string) error {
		t.Format = text
		return oneOf(text, append([]string{jsonFormat, rawFormat}, registryFormats...)...)
	},
	"connector": func(_ *Table, text string) error { return oneOf(text, "kafka", "upsert-kafka") },
	"key.format": func(t *Table, text string) error {
		t.options.rawKey = text == rawFormat
		return oneOf(text, jsonFormat, rawFormat)
	},
	"subject":          func(t *Table, text string) error { t.options.subject = text; return nil },
	"protobuf.message": func(t *Table, text string) error { t.options.message = text; return nil },
	"json.timestamp-format.standard": func(t *Table, text string) error {
		if text == "ISO-8601" {
			t.options.timeStyle = value.ISOTime
		}
		return oneOf(text, "SQL", "ISO-8601")
	},
	"scan.startup.mode":           func(_ *Table, text string) error { return oneOf(text, "earliest-offset") },
	"scan.watermark.idle-timeout": durationOption(stream.IdleAfter),
	"scan.watermark.max-ahead":    durationOption(stream.MaxAhead),
	"scan.watermark.follow-clock": func(t *Table, text string) error {
		if text == "true" {
			t.options.source = append(t.options.source, stream.FollowClock())
		}
		return oneOf(text, "true", "false")
	},
}

func oneOf(text string, allowed ...string) error {
	if slices.Contains(allowed, text) {
		return nil
	}
	return fmt.Errorf("%.40q is not supported: use '%s'", text, strings.Join(allowed, "' or '"))
}

var flinkUnits = strings.NewReplacer(" ", "", "minutes", "m", "minute", "m", "min", "m", "seconds", "s", "second", "s", "sec", "s", "hours", "h", "hour", "h")

func durationOption(option func(time.Duration) stream.SourceOption) func(*Table, string) error {
	return func(t *Table, text string) error {
		d, err := time.ParseDuration(flinkUnits.Replace(text))
		if err != nil || d < 0 {
			return fmt.Errorf("%.40q is not a duration such as '500ms', '30s', '5min' or '2h'", text)
		}
		t.options.source = append(t.options.source, option(d))
		return nil
	}
}

var validTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func (t *Table) readOptions(statement *syntax.CreateTable, fromRegistry bool) error {
	t.Topic, t.Format, t.options.written = t.Name, jsonFormat, map[string]string{}
	if fromRegistry {
		t.Format = registryFormat
	}
	topicPos := statement.Name.Pos
	for _, option := range statement.Options {
		key := option.Key.Value
		if key == "value.format" {
			key = "format"
		}
		read := optionReaders[key]
		if read == nil {
			known := slices.Sorted(maps.Keys(optionReaders))
			return syntax.Errorf(option.Key.Pos, "the option %.60q is not supported%s", key, cmp.Or(expr.Suggest(key, known), ": use "+strings.Join(known, ", ")))
		}
		if _, given := t.options.written[key]; given {
			return syntax.Errorf(option.Key.Pos, "the option '%s' is given twice", key)
		}
		if err := read(t, option.Value.Value); err != nil {
			return syntax.Errorf(option.Value.Pos, "the option '%s': %w", key, err)
		}
		if t.options.written[key] = option.Value.Value; key == "topic" {
			topicPos = option.Value.Pos
		}
	}
	if !validTopic.MatchString(t.Topic) {
		return syntax.Errorf(topicPos, "%.60q cannot be a topic: give the option 'topic' 1 to 249 letters, digits, '.', '_' or '-'", t.Topic)
	}
	t.options.written["topic"], t.options.written["format"] = t.Topic, t.Format
	t.options.subject = cmp.Or(t.options.subject, t.Topic+"-value")
	return nil
}

func (t *Table) optionsSQL() string {
	var options []string
	for _, key := range slices.Sorted(maps.Keys(t.options.written)) {
		options = append(options, syntax.QuoteText(key)+" = "+syntax.QuoteText(t.options.written[key]))
	}
	return strings.Join(options, ", ")
}

func (t *Table) usesRegistry() bool { return slices.Contains(registryFormats, t.Format) }

func (t *Table) checkFormat(statement *syntax.CreateTable) error {
	physical := slices.DeleteFunc(slices.Clone(t.columns), func(c tableColumn) bool { return !c.physical() })
	var problem string
	switch {
	case len(physical) == 0:
		problem = fmt.Sprintf("a table in the format '%s' must list the columns of its value", t.Format)
	case t.Format == rawFormat && (len(physical) > 1 || physical[0].Type.Nested()):
		problem = "the format 'raw' has one column that is not nested, beside METADATA and computed ones"
	case t.options.rawKey && len(t.PrimaryKey) != 1:
		problem = "the key format 'raw' needs a PRIMARY KEY of one column"
	case len(t.PrimaryKey) > 1 && slices.ContainsFunc(t.PrimaryKey, func(name string) bool { return !t.columns[t.index(name)].physical() }):
		problem = "a column that is METADATA FROM 'key' must be the whole PRIMARY KEY"
	case t.options.written["connector"] == "upsert-kafka" && t.PrimaryKey == nil:
		problem = "the connector 'upsert-kafka' needs a PRIMARY KEY"
	default:
		return nil
	}
	return syntax.Errorf(statement.Name.Pos, "%s", problem)
}

package console

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/schema/serde"
)

const (
	maxShownBytes       = 64 << 10
	maxShownHeaders     = 64
	maxShownHeaderBytes = 1 << 10
	// maxMissingSchemas keeps binary data that only begins like a schema's id from asking the registry about each record.
	maxMissingSchemas = 32
)

type shownRecord struct {
	Partition int32         `json:"partition"`
	Offset    int64         `json:"offset"`
	TimeMs    int64         `json:"time_ms"`
	Key       *shownPart    `json:"key"`
	Value     *shownPart    `json:"value"`
	Headers   []shownHeader `json:"headers"`
	// MoreHeaders counts those that are left out.
	MoreHeaders int `json:"more_headers"`
}

type shownHeader struct {
	Key   string     `json:"key"`
	Value *shownPart `json:"value"`
}

// A shownPart is a key, a value or a header's value that is not null.
type shownPart struct {
	Text string `json:"text"`
	// Form is text, hex, or the kind of the schema that made JSON of it.
	Form     string `json:"form"`
	SchemaID int    `json:"schema_id,omitempty"`
	Bytes    int    `json:"bytes"`
	Cut      bool   `json:"cut,omitempty"`
	// Problem says why data that names a schema is shown in hex.
	Problem string `json:"problem,omitempty"`
}

// A decoder turns records into text, through the registry where they name a schema.
type decoder struct {
	registry *serde.Registry
	missing  map[int]error
}

func newDecoder(registry *serde.Registry) *decoder { return &decoder{registry, map[int]error{}} }

// match returns nil unless the record's key, value or headers hold text, which is in lower case.
func (d *decoder) match(ctx context.Context, record *kgo.Record, text string) *shownRecord {
	key, value := d.decode(ctx, record.Key), d.decode(ctx, record.Value)
	inHeader := func(header kgo.RecordHeader) bool {
		return strings.Contains(strings.ToLower(header.Key), text) || plain(header.Value).holds(text)
	}
	if text != "" && !key.holds(text) && !value.holds(text) && !slices.ContainsFunc(record.Headers, inHeader) {
		return nil
	}
	shown := &shownRecord{
		Partition: record.Partition, Offset: record.Offset, TimeMs: record.Timestamp.UnixMilli(), Key: key.cut(maxShownBytes), Value: value.cut(maxShownBytes),
		Headers: []shownHeader{}, MoreHeaders: max(0, len(record.Headers)-maxShownHeaders),
	}
	for _, header := range record.Headers[:len(record.Headers)-shown.MoreHeaders] {
		shown.Headers = append(shown.Headers, shownHeader{prefix(header.Key, maxShownHeaderBytes), plain(header.Value).cut(maxShownHeaderBytes)})
	}
	return shown
}

func (d *decoder) decode(ctx context.Context, data []byte) *shownPart {
	id, payload, err := serde.Split(data)
	if err != nil || id == 0 { // A small number in 64 bits begins with five zeros.
		return plain(data)
	}
	schema, err := d.schema(ctx, id)
	var document []byte
	if err == nil {
		document, err = schema.AppendJSON(nil, payload)
	}
	if err != nil {
		part := plain(data)
		part.Problem = prefix(err.Error(), maxShownHeaderBytes)
		return part
	}
	return &shownPart{Text: string(document), Form: string(schema.Source.Kind), SchemaID: id, Bytes: len(data)}
}

var errManyMissing = errors.New("its schema was not looked up, as too many others were missing")

func (d *decoder) schema(ctx context.Context, id int) (*serde.Schema, error) {
	if err := d.missing[id]; err != nil {
		return nil, err
	}
	if len(d.missing) >= maxMissingSchemas {
		return nil, errManyMissing
	}
	schema, err := d.registry.ByID(ctx, id)
	if err != nil {
		d.missing[id] = err
	}
	return schema, err
}

func plain(data []byte) *shownPart {
	if data == nil {
		return nil
	}
	text := string(data)
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }) {
		return &shownPart{Text: hex.EncodeToString(data), Form: "hex", Bytes: len(data)}
	}
	return &shownPart{Text: text, Form: "text", Bytes: len(data)}
}

// holds also looks at the text inside binary data, which is often what one searches for.
func (p *shownPart) holds(text string) bool {
	if p == nil {
		return false
	}
	if p.Form == "hex" {
		if data, _ := hex.DecodeString(p.Text); strings.Contains(strings.ToLower(string(data)), text) {
			return true
		}
	}
	return strings.Contains(strings.ToLower(p.Text), text)
}

func (p *shownPart) cut(maxBytes int) *shownPart {
	if p != nil && len(p.Text) > maxBytes {
		p.Text, p.Cut = prefix(p.Text, maxBytes), true
	}
	return p
}

// prefix is a copy, so that it keeps no large text alive.
func prefix(text string, maxBytes int) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxBytes)], ""))
}

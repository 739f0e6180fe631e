package schema_test

import (
	"errors"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

// franz-go leaves payloads to its user, so its part is the registry's client and the header.
func TestFranzGoThroughASchemaChange(t *testing.T) {
	s := shared(t)
	ctx := t.Context()
	registry, err := sr.NewClient(sr.URLs(s.url), sr.HTTPClient(s.http))
	s.check(err)
	kafka := s.kafka(kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic("rides"), kgo.ConsumeTopics("rides"))
	s.check(registry.SetCompatibility(ctx, sr.SetCompatibility{Level: sr.CompatFull}, "rides-value")[0].Err)

	texts := []string{record("Ride", "id:long"), record("Ride", "id:long", `city:string="unknown"`)}
	var header sr.ConfluentHeader
	for i, ride := range []map[string]any{{"id": int64(1)}, {"id": int64(2), "city": "Oslo"}} {
		created, err := registry.CreateSchema(ctx, "rides-value", sr.Schema{Schema: texts[i]})
		s.check(err)
		s.equal(created.Version, i+1)
		value, err := header.AppendEncode(nil, created.ID, nil)
		s.check(err)
		value, err = avro.MustParse(texts[i]).AppendEncode(value, ride)
		s.check(err)
		s.check(kafka.ProduceSync(ctx, kgo.SliceRecord(value)).FirstErr())
	}

	var read [2][]any
	for len(read[0]) < 2 {
		fetches := kafka.PollFetches(ctx)
		s.check(fetches.Err())
		for _, stored := range fetches.Records() {
			id, payload, err := header.DecodeID(stored.Value)
			s.check(err)
			writer, err := registry.SchemaByID(ctx, id)
			s.check(err)
			for i, text := range texts {
				resolved, err := avro.Resolve(avro.MustParse(writer.Schema), avro.MustParse(text))
				s.check(err)
				var ride any
				_, err = resolved.Decode(payload, &ride)
				s.check(err)
				read[i] = append(read[i], ride)
			}
		}
	}
	s.equal(read, "[[map[id:1] map[id:2]] [map[city:unknown id:1] map[city:Oslo id:2]]]")

	_, err = registry.CreateSchema(ctx, "rides-value", sr.Schema{Schema: record("Ride", "id:string")})
	refusal, ok := errors.AsType[*sr.ResponseError](err)
	if !ok || refusal.SchemaError() != sr.ErrIncompatibleSchema {
		t.Errorf("an incompatible schema: %v", err)
	}
}

func TestFranzGoManagesEveryFormat(t *testing.T) {
	s := shared(t)
	ctx := t.Context()
	registry, err := sr.NewClient(sr.URLs(s.url), sr.HTTPClient(s.http))
	s.check(err)
	for kind, texts := range map[sr.SchemaType][3]string{
		sr.TypeAvro:     {record("Fleet", "size:int"), record("Fleet", "size:long"), record("Fleet", "size:string")},
		sr.TypeProtobuf: {`syntax = "proto3"; message Fleet { int32 size = 1; }`, `syntax = "proto3"; message Fleet { int32 size = 1; string name = 2; }`, `syntax = "proto3"; message Fleet { string size = 1; }`},
		sr.TypeJSON:     {`{"properties":{"size":{"type":"integer"}}}`, `{"properties":{"size":{"type":"number"}}}`, `{"properties":{"size":{"type":"string"}}}`},
	} {
		subject := "fleet/" + kind.String()
		for i, text := range texts[:2] {
			created, err := registry.CreateSchema(ctx, subject, sr.Schema{Type: kind, Schema: text})
			s.check(err)
			found, err := registry.LookupSchema(ctx, subject, sr.Schema{Type: kind, Schema: text})
			s.check(err)
			s.equal([]any{found.ID, found.Version, found.Type}, []any{created.ID, i + 1, kind})
		}
		verdict, err := registry.CheckCompatibility(sr.WithParams(ctx, sr.Verbose), subject, -1, sr.Schema{Type: kind, Schema: texts[2]})
		s.check(err)
		s.equal(verdict.Is, false)
		s.contains(verdict.Messages[0], "size")
		s.check(registry.SetMode(ctx, sr.ModeReadOnly, subject)[0].Err)
		s.equal(registry.Mode(ctx, subject)[0].Mode, sr.ModeReadOnly)
		s.check(registry.ResetMode(ctx, subject)[0].Err)
		s.equal(registry.Compatibility(sr.WithParams(ctx, sr.DefaultToGlobal), subject)[0].Level, sr.CompatBackward)
		for _, how := range []sr.DeleteHow{sr.SoftDelete, sr.HardDelete} {
			versions, err := registry.DeleteSubject(ctx, subject, how)
			s.check(err)
			s.equal(versions, []int{1, 2})
		}
	}
}

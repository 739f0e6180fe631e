package schemas_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/sillage-io/sillage/internal/schema/format"
	"github.com/sillage-io/sillage/stream"
	"github.com/sillage-io/sillage/stream/schemas"
)

type oldOrder struct {
	ID   int32  `avro:"id" json:"id"`
	Note string `avro:"note" json:"note"`
}

type newOrder struct {
	ID       int64  `avro:"id" json:"id"`
	Currency string `avro:"currency" json:"currency"`
}

const (
	oldAvro = `{"type":"record","name":"Order","fields":[{"name":"id","type":"int"},{"name":"note","type":"string","default":"none"}]}`
	newAvro = `{"type":"record","name":"Order","fields":[{"name":"id","type":"int"},{"name":"currency","type":"string","default":"EUR"}]}`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T) (*srfake.Registry, schemas.Registry) {
	t.Parallel()
	fake := srfake.New()
	t.Cleanup(fake.Close)
	return fake, schemas.Registry{URL: fake.URL() + "/"}
}

func expectReads[W any, R comparable](t *testing.T, writer stream.Codec[W], value W, reader stream.Codec[R], want R) {
	t.Helper()
	data := must(writer.Append([]byte("x"), value))
	if got, err := reader.Decode(data[1:]); got != want || err != nil {
		t.Errorf("%+v was read as %+v, %v; want %+v", value, got, err, want)
	}
	if writer.Name() != reader.Name() {
		t.Errorf("%s became %s", writer.Name(), reader.Name())
	}
}

func expectBadRecord[T any](t *testing.T, codec stream.Codec[T], data []byte, phrase string) {
	t.Helper()
	if _, err := codec.Decode(data); err == nil || errors.Is(err, stream.ErrUnavailable) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("%q gave %v, want %s", data, err, phrase)
	}
}

func TestAvroReadsOlderAndNewerVersions(t *testing.T) {
	_, registry := start(t)
	older, newer := must(schemas.Avro[oldOrder](registry, "orders", oldAvro)), must(schemas.Avro[newOrder](registry, "orders", newAvro))
	expectReads(t, older, oldOrder{1, "a"}, older, oldOrder{1, "a"})
	expectReads(t, older, oldOrder{1, "a"}, newer, newOrder{1, "EUR"})
	expectReads(t, newer, newOrder{2, "USD"}, older, oldOrder{2, "none"})

	data := must(older.Append(nil, oldOrder{1, "a"}))
	expectBadRecord(t, newer, data[:len(data)-1], "schema 1")
	expectBadRecord(t, newer, append(data, 0), "left over")
	expectBadRecord(t, newer, []byte("plain text"), "zero byte")
	expectBadRecord(t, newer, []byte{0, 0, 0, 0, 99}, "schema 99 is not in the schema registry")
	expectBadRecord(t, newer, must(must(schemas.Avro[string](registry, "names", `"string"`)).Append(nil, "a")), "cannot read schema")
	expectBadRecord(t, must(schemas.JSON[any](registry, "orders", "{}")), data, "is AVRO")
}

func TestJSONReadsOlderAndNewerVersions(t *testing.T) {
	_, registry := start(t)
	older := must(schemas.JSON[oldOrder](registry, "orders", `{"properties":{"id":{"minimum":1},"note":{}}}`))
	newer := must(schemas.JSON[newOrder](registry, "orders", `{"properties":{"id":{"minimum":1},"currency":{}}}`))
	expectReads(t, older, oldOrder{1, "a"}, newer, newOrder{ID: 1})
	expectReads(t, newer, newOrder{2, "USD"}, older, oldOrder{ID: 2})
	if _, err := newer.Append(nil, newOrder{}); err == nil || errors.Is(err, stream.ErrUnavailable) || !strings.Contains(err.Error(), `field "id"`) {
		t.Errorf("an invalid value gave %v", err)
	}
}

// message is the one at the given index of a file that imports another.
func message(index byte, fields, document string) *dynamicpb.Message {
	schema := must(format.Parse(format.Source{
		Kind:    format.Protobuf,
		Text:    `syntax = "proto3"; import "money.proto"; import "google/protobuf/empty.proto"; message Other {} message Order { Money due = 1; ` + fields + ` }`,
		Imports: []format.Import{{Name: "money.proto", Text: `syntax = "proto3"; message Money { int64 cents = 1; }`}},
	}))
	descriptor, _, _ := format.SplitMessage(schema, []byte{2, 2 * index})
	_, body, _ := format.SplitMessage(schema, must(must(schema.Select(string(descriptor.Name()))).AppendPayload(nil, []byte(document))))
	filled := dynamicpb.NewMessage(descriptor)
	return must(filled, proto.Unmarshal(body, filled))
}

func TestProtobufKeepsTheFieldsOfANewerVersion(t *testing.T) {
	fake, registry := start(t)
	written := message(1, "string currency = 2;", `{"due":{"cents":5},"currency":"USD"}`)
	older, newer := must(schemas.Protobuf(registry, "orders", message(1, "", "{}"))), must(schemas.Protobuf(registry, "orders", written))
	data := must(newer.Append(nil, written))
	passedOn := must(older.Append(nil, must(older.Decode(data))))
	if got := must(newer.Decode(passedOn)); !proto.Equal(got, written) || passedOn[4] == data[4] {
		t.Errorf("%q became %q: %v", data, passedOn, got)
	}
	if !fake.SubjectExists("money.proto") || fake.SubjectExists("google/protobuf/empty.proto") {
		t.Error("the imports to register are those that are not built in")
	}
	expectBadRecord(t, must(schemas.Protobuf(registry, "orders", message(0, "", "{}"))), data, "it is a Order, and the codec reads Other")
}

func TestCodecsOutlastAnOutage(t *testing.T) {
	fake, registry := start(t)
	var down atomic.Bool
	fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return down.Load()
	})
	older, newer := must(schemas.Avro[oldOrder](registry, "orders", oldAvro)), must(schemas.Avro[newOrder](registry, "orders", newAvro))
	data := must(older.Append(nil, oldOrder{ID: 1}))
	down.Store(true)
	_, readErr := newer.Decode(data)
	_, writeErr := newer.Append(nil, newOrder{})
	if !errors.Is(readErr, stream.ErrUnavailable) || !errors.Is(writeErr, stream.ErrUnavailable) {
		t.Errorf("reading gave %v, and writing %v", readErr, writeErr)
	}
	down.Store(false)
	expectReads(t, older, oldOrder{ID: 1}, newer, newOrder{1, "EUR"})
	expectReads(t, newer, newOrder{2, "USD"}, newer, newOrder{2, "USD"})
	down.Store(true)
	expectReads(t, newer, newOrder{3, "USD"}, newer, newOrder{3, "USD"})
}

func TestLookUpOnlyRegistersNothing(t *testing.T) {
	fake, registry := start(t)
	registering := must(schemas.Avro[oldOrder](registry, "orders", oldAvro))
	registry.LookUpOnly = true
	looking := must(schemas.Avro[oldOrder](registry, "orders", oldAvro))
	if _, err := looking.Append(nil, oldOrder{}); !errors.Is(err, stream.ErrUnavailable) || fake.SubjectExists("orders") {
		t.Errorf("got %v", err)
	}
	must(registering.Append(nil, oldOrder{}))
	expectReads(t, looking, oldOrder{1, "a"}, registering, oldOrder{1, "a"})
}

func TestMistakesShowWhenACodecIsMade(t *testing.T) {
	_, registry := start(t)
	_, noURL := schemas.Avro[string](schemas.Registry{}, "names", `"string"`)
	_, noSubject := schemas.JSON[string](registry, "", "{}")
	_, invalid := schemas.Avro[string](registry, "names", `"text"`)
	_, noExample := schemas.Protobuf[proto.Message](registry, "names", nil)
	for phrase, err := range map[string]error{"URL": noURL, "subject is empty": noSubject, `"text"`: invalid, "nil": noExample} {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %s", err, phrase)
		}
	}
}

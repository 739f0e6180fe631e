package plan_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/sillage-io/sillage/internal/schema/serde"
	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/stream"
)

func TestColumnsAndRecordsComeFromTheRegistry(t *testing.T) {
	t.Parallel()
	server := srfake.New()
	t.Cleanup(server.Close)
	server.SeedSchema("in-value", 1, 1, sr.Schema{Schema: `{"type": "record", "name": "Payment", "fields": [
		{"name": "from", "type": {"type": "record", "name": "Party", "fields": [{"name": "name", "type": "string"}]}},
		{"name": "amount", "type": ["null", "double"]}, {"name": "tags", "type": {"type": "array", "items": "int"}},
		{"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}}]}`})
	server.SeedSchema("out-value", 1, 2, sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message Out { string name = 1; int64 cents = 2; string day = 3; }`})
	client, err := sr.NewClient(sr.URLs(server.URL()))
	if err != nil {
		t.Fatal(err)
	}
	registry := serde.New(client)
	options := plan.Options{Registry: func() (*serde.Registry, error) { return registry, nil }}

	r := start(t, "CREATE TABLE `in` (WATERMARK FOR at AS at); CREATE TABLE out;"+
		"INSERT INTO out SELECT `from`.name, CAST(amount * 100 AS INT) + tags[1], DATE_FORMAT(at, 'EEE') FROM `in`", options)
	if sql := r.plan.Tables[1].SQL(); !strings.Contains(sql, "`from` ROW<name STRING>,\n  amount DOUBLE,\n  tags ARRAY<BIGINT>,\n  at TIMESTAMP,") {
		t.Errorf("the table is %s", sql)
	}
	schema, err := registry.ByID(t.Context(), 1)
	if err != nil {
		t.Fatal(err)
	}
	record, err := schema.AppendRecord(nil, []byte(`{"from": {"name": "ana"}, "amount": 1.5, "tags": [7], "at": "2024-05-01T09:00:00Z"}`))
	if err != nil {
		t.Fatal(err)
	}
	r.send("in", string(record), `{"plain": "json"}`)
	r.expectBad("does not begin with a zero byte")
	written := stream.Output(r.Driver, "out", stream.Bytes())
	if len(written) != 1 {
		t.Fatalf("%d records were written", len(written))
	}
	if got, err := registry.AppendJSON(t.Context(), nil, written[0].Value); string(got) != `{"name":"ana","cents":157,"day":"Wed"}` {
		t.Errorf("got %s, %v", got, err)
	}

	if _, _, err := compile(t, "CREATE TABLE missing;", options); err == nil || !strings.Contains(err.Error(), `subject "missing-value" is not in the schema registry`) {
		t.Errorf("a missing subject gives %v", err)
	}
}

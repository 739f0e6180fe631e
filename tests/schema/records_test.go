package schema_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestProduceAndConsumeInEachFormat(t *testing.T) {
	const rows = "\ufeffid,zip,paid,at,note\r\n7,02134,TRUE,2024-03-01 14:30,\r\n\r\n9007199254740993,10001,false,2024-03-02,\"a, b\"\r\n"
	const values = `{"id":7,"zip":"02134","paid":true,"at":"2024-03-01T14:30:00Z","note":null}
{"id":9007199254740993,"zip":"10001","paid":false,"at":"2024-03-02T00:00:00Z","note":"a, b"}
`
	for topic, body := range map[string]string{
		"typed-avro": schema(`{"type":"record","name":"Row","fields":[{"name":"id","type":"long"},{"name":"zip","type":"string"},{"name":"paid","type":"boolean"},
			{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"note","type":["null","string"]}]}`),
		"typed-protobuf": schema(`syntax = "proto3"; import "google/protobuf/timestamp.proto";
			message Row { int64 id = 1; string zip = 2; bool paid = 3; google.protobuf.Timestamp at = 4; optional string note = 5; }`, protobuf),
		"typed-json": schema(`{"type":"object","properties":{"id":{"type":"integer"},"zip":{"type":"string"},"paid":{"type":"boolean"},
			"at":{"type":"string","format":"date-time"},"note":{"type":["string","null"]}}}`, jsonSchema),
	} {
		t.Run(topic, func(t *testing.T) {
			s := shared(t)
			id, keyID := s.register(topic+"-value", body), s.register(topic+"-key", schema(`"long"`))
			s.run("produce --schema latest --key-schema 1 --key-field id", topic, "--file", s.file("rows.csv", rows))
			s.run(fmt.Sprintf("produce --schema id:%d", id), topic, "--file", s.file("values.txt", values))
			s.contains(s.exits(1, "produce --schema 1", topic, "--file", s.file("bad.csv", rows+"x,1,true,2024-03-02,\r\n")), `line 5`, `field "id"`, "Nothing was sent")
			s.equal(s.run("consume --decode --until end", topic), values+values)
			s.contains(s.run("consume --decode --decode-keys --format json -n 1", topic),
				fmt.Sprintf(`"key":7,"key_schema_id":%d,`, keyID), `"value":{"id":7,`, fmt.Sprintf(`"value_schema_id":%d}`, id))
		})
	}
}

func TestConsumeStopsAtARecordThatItCannotDecode(t *testing.T) {
	s := shared(t)
	id := s.register("mixed-schema", schema(`syntax = "proto3"; message First {} message Note { string text = 1; }`, protobuf))
	const produce = "produce mixed --schema latest --subject mixed-schema --message Note --file"
	s.run(produce, s.file("a.jsonl", `{"text":"a"}`))
	s.run("produce mixed --file", s.file("plain.txt", "plain text\n"))
	s.run(produce, s.file("b.jsonl", `{"text":"b"}`))

	s.contains(s.exits(1, "consume mixed --decode --until end"), `{"text":"a"}`+"\nbroker consume: cannot decode the value at offset 1 of partition 0", "--skip-undecodable")
	s.contains(s.run("consume mixed --decode --until end --skip-undecodable"), `{"text":"a"}`+"\n"+`{"text":"b"}`+"\nWarning", "offset 1")

	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer failing.Close()
	s.contains(s.exits(1, "consume mixed --decode --until end --skip-undecodable --registry", failing.URL), "offset 0", "502")

	s.contains(s.exits(1, "produce mixed --schema latest"), `subject "mixed-value" is not in the schema registry`)
	s.contains(s.exits(1, fmt.Sprintf("produce mixed --schema id:%d --message Nope", id)), "only these: First, Note")
	s.contains(s.exits(2, "produce mixed --subject mixed-schema"), "--subject needs --schema")
	s.contains(s.exits(2, "produce mixed --schema newest"), "must be latest")
	s.contains(s.exits(2, "consume mixed --decode-keys"), "--format json")
}

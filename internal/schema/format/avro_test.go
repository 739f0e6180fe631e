package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/big"
	"reflect"
	"testing"
	"time"
)

const orderAvro = `{"type":"record","name":"Order","namespace":"shop","fields":[
{"name":"id","type":"long"},
{"name":"note","type":["null","string"]},
{"name":"state","type":{"type":"enum","name":"State","symbols":["NEW","PAID"]},"default":"NEW"},
{"name":"total","type":{"type":"bytes","logicalType":"decimal","precision":6,"scale":2},"default":"\u00ff"},
{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"},"default":0},
{"name":"items","type":{"type":"array","items":{"type":"record","name":"Item","fields":[
  {"name":"count","type":"int"},{"name":"weight","type":"float","default":1.5}]}},"default":[{"count":1}]},
{"name":"flags","type":{"type":"map","values":"boolean"},"default":{}},
{"name":"extra","type":["null","double","bytes","long","string"],"default":null},
{"name":"next","type":["null","Order"],"default":null}]}`

const fullAvroOrder = `{"id":9007199254740993,"note":"é\"\n<","state":"PAID","total":-1234.50,"at":"1969-12-31T23:59:59.25Z",` +
	`"items":[{"count":-2,"weight":0.1},{"count":3,"weight":"NaN"}],"flags":{"a":true,"b":false},"extra":7,"next":null}`

func TestAvroRecords(t *testing.T) {
	t.Parallel()
	schema := parse(t, Avro, orderAvro)
	expectRoundTrip(t, schema, fullAvroOrder, "")
	expectRoundTrip(t, schema, `{"id": 1e3, "note": {"string": "tagged"}}`,
		`{"id":1000,"note":"tagged","state":"NEW","total":-0.01,"at":"1970-01-01T00:00:00Z","items":[{"count":1,"weight":1.5}],"flags":{},"extra":null,"next":null}`)
	expectFields(t, schema, "id:integer note:string? state:string total:number at:timestamp items:array<object{count:integer weight:number}> flags:map<boolean> extra:any? next:any?")
	expectRefused(t, schema, map[string]string{
		`{}`:                     `field "id": it is missing`,
		`[]`:                     `an array is not an object`,
		`{"id":1} 2`:             `not JSON`,
		`{"id":1.5}`:             `field "id": 1.5 is not a whole number`,
		`{"id":null}`:            `field "id": null is not`,
		`{"id":1,"nope":1}`:      `field "nope": the schema has no such field`,
		`{"id":1,"note":5}`:      `field "note": 5 is not a string`,
		`{"id":1,"state":"X"}`:   `field "state": "X" is not a symbol`,
		`{"id":1,"total":0.001}`: `field "total": 0.001 does not fit`,
		`{"id":1,"total":10000}`: `field "total": 10000 does not fit`,
		`{"id":1,"extra":true}`:  `field "extra": true fits no branch`,
		`{"id":1,"at":"2024-01-01T00:00:00.0001Z"}`:                           `field "at": "2024-01-01T00:00:00.0001Z" cannot be stored exactly`,
		`{"id":1,"next":{"id":2,"items":[{"count":1},{"count":2147483648}]}}`: `field "next.items[1].count": 2147483648 does not fit in 32 bits`,
	})
}

func TestAvroPayloadsAgreeWithTheLibrary(t *testing.T) {
	t.Parallel()
	const midnight = 19_813 * 24 * 60 * 60
	for _, c := range []struct {
		schema, document string
		value            any
	}{
		{`"long"`, `-9223372036854775808`, int64(-1 << 63)},
		{`"double"`, `1e+300`, 1e300},
		{`"bytes"`, `"AP8="`, []byte{0, 255}},
		{`["float","long"]`, `16777217`, int64(16777217)},
		{`["bytes","string"]`, `"abcd"`, "abcd"},
		{`{"type":"map","values":{"type":"array","items":"boolean"}}`, `{"a":[true,false]}`, map[string]any{"a": []any{true, false}}},
		{`{"type":"int","logicalType":"date"}`, `"2024-03-31"`, time.Unix(midnight, 0).UTC()},
		{`{"type":"int","logicalType":"date"}`, `"1969-12-31"`, time.Unix(-24*60*60, 0).UTC()},
		{`{"type":"int","logicalType":"time-millis"}`, `"01:00:00.25"`, time.Hour + 250*time.Millisecond},
		{`{"type":"long","logicalType":"timestamp-micros"}`, `"2024-03-31T00:00:00.000001Z"`, time.Unix(midnight, 1000).UTC()},
		{`{"type":"fixed","name":"D","size":4,"logicalType":"decimal","precision":5,"scale":1}`, `-12.8`, big.NewRat(-128, 10)},
		{`{"type":"bytes","logicalType":"decimal","precision":5}`, `128`, big.NewRat(128, 1)},
		{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, `"01000000-0000-0000-0000-000000000000"`, [16]byte{1}},
	} {
		schema := parse(t, Avro, c.schema)
		expectRoundTrip(t, schema, c.document, "")
		payload, _ := schema.AppendPayload(nil, []byte(c.document))
		var got any
		rest, err := CompiledAvro(schema).Decode(payload, &got)
		if number, ok := got.(*big.Rat); ok && number.Cmp(c.value.(*big.Rat)) == 0 {
			got = c.value
		}
		if err != nil || len(rest) > 0 || !reflect.DeepEqual(got, c.value) {
			t.Errorf("%s %s: the library read %#v, %v", c.schema, c.document, got, err)
		}
	}
	expectRoundTrip(t, parse(t, Avro, `{"type":"long","logicalType":"timestamp-millis"}`), "9223372036854775807", "")
}

func TestBadAvroPayloads(t *testing.T) {
	t.Parallel()
	order := parse(t, Avro, orderAvro)
	payload, _ := order.AppendPayload(nil, []byte(fullAvroOrder))
	for cut := range payload {
		_, err := order.AppendJSON(nil, payload[:cut])
		expectError(t, "a cut payload", err, `": the data ends too soon`)
	}
	_, err := order.AppendJSON(nil, append(payload, 0))
	expectError(t, "a long payload", err, "left over")
	_, err = order.AppendJSON(nil, []byte{2, 4})
	expectError(t, "a third branch", err, `field "note": [null, string] has no choice number 2`)

	blocks, err := parse(t, Avro, `{"type":"array","items":"int"}`).AppendJSON(nil, []byte{3, 4, 2, 4, 2, 6, 0})
	if string(blocks) != "[1,2,3]" {
		t.Errorf("blocks with sizes gave %s, %v", blocks, err)
	}
	const longName = "a_field_whose_value_takes_no_bytes_at_all_however_often_it_is_repeated"
	for text, payload := range map[string][]byte{
		`{"type":"array","items":` + avroRecord(`{"name":"`+longName+`","type":"null"}`) + `}`: binary.AppendVarint(nil, 1<<62),
		avroRecord(`{"name":"next","type":["null","R"]}`):                                      bytes.Repeat([]byte{2}, 1<<20),
	} {
		if _, err := parse(t, Avro, text).AppendJSON(nil, payload); !errors.Is(err, ErrLimit) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestTryingUnionBranchesIsBounded(t *testing.T) {
	t.Parallel()
	schema := parse(t, Avro, `{"type":"record","name":"A","fields":[{"name":"x","type":["A",{"type":"record","name":"B","fields":[{"name":"x","type":["A","B"]}]}]}]}`)
	document, err := readJSON([]byte(nested(60, `{"x":`, "1", "}")))
	e := avroEncoder{steps: maxDocumentSteps - 10_000}
	if err != nil || !errors.Is(e.encode(schema.(*avroSchema).root, document), ErrLimit) {
		t.Errorf("stopped after %d steps, %v", e.steps, err)
	}
}

func avroRecord(fields string) string {
	return `{"type":"record","name":"R","fields":[` + fields + `]}`
}

func TestAvroCanonicalForm(t *testing.T) {
	t.Parallel()
	money := Import{"bank.Money", `{"type":"fixed","name":"bank.Money","size":1}`}
	schema := parse(t, Avro, `{ "fields": [{"x": 1.0, "type": {"type": "int"}, "doc": "<é>", "name": "a"}, {"name": "b", "type": "bank.Money"},
		{"name": "c", "type": ["null", "shop.R"]}], "name": "shop.R", "type": "record" }`, money)
	const want = `{"type":"record","name":"R","namespace":"shop","fields":[{"name":"a","type":"int","doc":"<é>","x":1.0},{"name":"b","type":"bank.Money"},{"name":"c","type":["null","R"]}]}`
	if schema.Canonical() != want {
		t.Errorf("got %s", schema.Canonical())
	}
	expectRoundTrip(t, schema, `{"a":1,"b":"AQ==","c":null}`, "")
	expectRoundTrip(t, parse(t, Avro, `["bank.Money"]`, money), `"AQ=="`, "")
}

func TestInvalidAvro(t *testing.T) {
	t.Parallel()
	expectInvalid(t, Avro, map[string]string{
		"{\n\"type\": int\n}":          "on line 2",
		`{"type":"record","name":"R"}`: `"fields" is missing`,
		`["int","int"]`:                "duplicate",
		`[["int"]]`:                    "another union",
		`{"type":"enum","name":"a-b","symbols":["A"]}`:          "a-b",
		avroRecord(`{"name":"a","type":"Money"}`):               `field "a": "Money" is not a primitive type`,
		avroRecord(`{"name":"a","type":"int","default":null}`):  `field "a": its default does not fit`,
		avroRecord(`{"name":"a","type":"R"}`):                   `field "a": record R always holds itself`,
		avroRecord(series(2, ",", `{"name":"a","type":"int"}`)): "duplicate",
	})
}

func TestAvroCompatibility(t *testing.T) {
	t.Parallel()
	inner := func(name, kind string) string {
		return `{"name":"a","type":["null",{"type":"array","items":{"type":"record","name":"` + name + `","fields":[{"name":"b","type":"` + kind + `"}]}}]}`
	}
	enum := func(rest string) string {
		return `{"name":"a","type":{"type":"enum","name":"E","symbols":` + rest + `}}`
	}
	expectVerdicts(t, Avro, avroRecord, []change{
		{``, `{"name":"a","type":"int","default":0}`, ""},
		{`{"name":"a","type":"int"}`, ``, ""},
		{`{"name":"a","type":"int"}`, `{"name":"b","aliases":["a"],"type":["null","double"]}`, ""},
		{``, `{"name":"a","type":"int"},{"name":"b","type":["null","int"]}`, "field \"a\": the writer lacks it, and the reader has no default for it\nfield \"b\""},
		{`{"name":"a","type":["null","int"]}`, `{"name":"a","type":"int"}`, `field "a": the reader's int cannot read the writer's null`},
		{inner("I", "long"), inner("I", "int"), `field "a[].b": the reader's int cannot read the writer's long`},
		{inner("I", "int"), inner("J", "int"), `field "a[]": the reader's record J has another name`},
		{inner("x.I", "int"), inner("y.I", "int"), ""},
		{enum(`["A","B"]`), enum(`["A"]`), `field "a": the reader's enum E has no default, and lacks the writer's B`},
		{enum(`["A","B"]`), enum(`["A"],"default":"A"`), ""},
		{`{"name":"a","type":"int"},{"name":"b","type":"int"}`, `{"name":"a","aliases":["b"],"type":"int"}`, "both a and b"},
	})
}

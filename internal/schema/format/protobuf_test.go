package format

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io/fs"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

const orderProto = `syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/protobuf/struct.proto";
import "confluent/meta.proto";
// An order.
message Order {
  message Item { sint32 count = 1; float weight = 2; }
  enum State { NEW = 0; PAID = 1; }
  uint64 order_id = 1 [(confluent.field_meta) = { doc: "a \"key\"", params: [{ key: "k", value: "v" }], tags: ["x", "y"] }];
  optional string note = 2;
  State state = 3;
  repeated Item items = 4;
  map<int32, bool> flags = 5;
  google.protobuf.Timestamp at = 6;
  google.protobuf.Int64Value tip = 7;
  google.protobuf.Struct extra = 8;
  oneof payment { bytes card = 9; Order next = 10; }
  message Gift { string to = 1; }
}
message Refund { int64 cents = 1; }`

const fullProtoOrder = `{"order_id":18446744073709551615,"note":"","state":"PAID","items":[{"count":-2,"weight":0.1}],"flags":{"-1":true},` +
	`"at":"2024-03-31T00:00:00.250Z","tip":0,"extra":{"a":[1,null]},"card":"AP8=","next":null}`

const everyProto2 = `syntax = "proto2";
import public "google/protobuf/descriptor.proto";
option java_package = "a.b";
extend google.protobuf.MessageOptions { repeated double weights = 5000; }
message A {
  option (weights) = -inf;
  option (weights) = 1e30;
  reserved 2, 20 to 30;
  reserved "old";
  extensions 100 to max;
  message First {}
  optional group Bag = 4 { required bytes data = 1 [default = "\377\000\n'\\é"]; }
  required E e = 1 [default = B, json_name = "other", deprecated = true];
  repeated int32 list = 3 [packed = true];
  message Second {}
  oneof choice { float f = 5 [default = nan]; group Box = 6 {} }
  extend A { optional int64 more = 100 [default = -5]; }
}
enum E { option allow_alias = true; C = 3; B = -1; ALSO_B = -1 [deprecated = true]; reserved 7 to max; reserved "D"; }
service S { rpc Call(stream A) returns (A.First) { option deprecated = true; } }`

func TestProtobufRecords(t *testing.T) {
	t.Parallel()
	schema := parse(t, Protobuf, orderProto)
	expectRoundTrip(t, schema, fullProtoOrder, "")
	expectRoundTrip(t, schema, `{"orderId":"7","state":9,"items":null}`,
		`{"order_id":7,"note":null,"state":9,"items":[],"flags":{},"at":null,"tip":null,"extra":null,"card":null,"next":null}`)
	expectFields(t, schema, "order_id:integer note:string? state:string items:array<object{count:integer weight:number}> flags:map<boolean> at:timestamp? tip:integer? extra:any? card:bytes? next:any?")
	expectRefused(t, schema, map[string]string{
		`{"nope":1}`:                            `field "nope": the schema has no such field`,
		`{"order_id":-1}`:                       `field "order_id": -1 does not fit`,
		`{"order_id":1,"orderId":2}`:            `both of its names`,
		`{"state":"LOST"}`:                      `field "state": "LOST" is not a value of enum`,
		`{"flags":{"x":true}}`:                  `field "flags.x": "x" is not a whole number`,
		`{"at":"noon"}`:                         `field "at": "noon" is not a google.protobuf.Timestamp`,
		`{"card":"","next":{}}`:                 `field "next": oneof payment already holds card`,
		`{"next":{"items":[{},{"count":"x"}]}}`: `field "next.items[1].count"`,
	})
	expectRefused(t, parse(t, Protobuf, everyProto2), map[string]string{`{}`: "required field A.e not set"})

	payload, _ := schema.AppendPayload(nil, []byte(fullProtoOrder))
	descriptor, body, _ := SplitMessage(schema, payload)
	got, want := dynamicpb.NewMessage(descriptor), dynamicpb.NewMessage(descriptor)
	if err := errors.Join(proto.Unmarshal(body, got), protojson.Unmarshal([]byte(fullProtoOrder), want)); err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v, %v; protojson reads %v", got, err, want)
	}
}

func TestMessageIndexes(t *testing.T) {
	t.Parallel()
	schema := parse(t, Protobuf, orderProto)
	for _, c := range []struct {
		message, document string
		payload           []byte
	}{
		{"shop.Refund", `{"cents":1}`, []byte{2, 2, 8, 1}},
		{"Order.Item", `{"count":0,"weight":0}`, []byte{4, 0, 0}},
		{"Order.Gift", `{"to":""}`, []byte{4, 0, 4}}, // after the entry of flags
	} {
		selected, err := schema.Select(c.message)
		if err != nil {
			t.Fatal(err)
		}
		if payload, err := selected.AppendPayload(nil, []byte(c.document)); !bytes.Equal(payload, c.payload) {
			t.Errorf("%s: got %v, %v", c.message, payload, err)
		}
		if document, err := schema.AppendJSON(nil, c.payload); string(document) != c.document {
			t.Errorf("%s: got %s, %v", c.message, document, err)
		}
	}
	_, err := schema.Select("Nope")
	expectError(t, "Nope", err, "only these: Order, Order.Item, Order.Gift, Refund")
	_, err = schema.AppendJSON(nil, []byte{2, 40})
	expectError(t, "the 21st message", err, "no message")
	if document, err := schema.AppendJSON(nil, []byte{8, 7}); !bytes.HasPrefix(document, []byte(`{"order_id":7,`)) {
		t.Errorf("without indexes: %s, %v", document, err)
	}
}

func TestAMapEntryWithASecondKeyOfAnotherTypeDoesNotPanic(t *testing.T) {
	t.Parallel()
	_, err := parse(t, Protobuf, proto3Message("map<int32, bool> a = 1;")).AppendJSON(nil, []byte{0, 10, 4, 8, 1, 10, 0})
	expectError(t, "the entry", err, "invalid wire-format")
}

func TestProtobufPayloadsAreBounded(t *testing.T) {
	t.Parallel()
	schema := parse(t, Protobuf, `syntax = "proto3"; message A { repeated A all = 1; int32 `+strings.Repeat("a", 400)+` = 2; }`)
	var deep []byte
	for range 2 * maxDepth {
		deep = protowire.AppendBytes([]byte{10}, deep)
	}
	_, err := schema.AppendJSON(nil, append([]byte{0}, deep...))
	expectError(t, "a deep message", err, "recursion depth")
	if _, err := schema.AppendJSON(nil, append([]byte{0}, bytes.Repeat([]byte{10, 0}, 50_000)...)); !errors.Is(err, ErrLimit) {
		t.Errorf("many empty messages: %v", err)
	}
}

func TestProtobufTextKeepsTheWholeDescriptor(t *testing.T) {
	t.Parallel()
	const edition = `edition = "2023"; option features.field_presence = IMPLICIT;
		message A { reserved old; A a = 1 [features.message_encoding = DELIMITED]; int32 b = 2 [features.field_presence = LEGACY_REQUIRED]; }`
	for _, text := range []string{orderProto, everyProto2, edition} {
		written, err := compileProtobuf(text, nil)
		if err != nil {
			t.Fatal(err)
		}
		want, _ := SerializeProtobuf(written)
		schema := parse(t, Protobuf, text)
		if schema.Serialized() != want {
			t.Errorf("%s\nmeans something else than\n%s", schema.Canonical(), text)
		}
		if fromDescriptor := parse(t, Protobuf, want).Canonical(); fromDescriptor != schema.Canonical() {
			t.Errorf("the descriptor gives\n%s\nand the text\n%s", fromDescriptor, schema.Canonical())
		}
	}
	own, _ := SerializeProtobuf(renamedDescriptorFile(t))
	parse(t, Protobuf, own)
}

// renamedDescriptorFile is a large file from protoc, with its own package in place of google.protobuf.
func renamedDescriptorFile(t *testing.T) protoreflect.FileDescriptor {
	data, _ := proto.Marshal(protodesc.ToFileDescriptorProto(descriptorpb.File_google_protobuf_descriptor_proto))
	file := new(descriptorpb.FileDescriptorProto)
	if err := proto.Unmarshal(bytes.ReplaceAll(data, []byte("google.protobuf"), []byte("sample.protobuf")), file); err != nil {
		t.Fatal(err)
	}
	linked, err := protodesc.NewFile(file, nil)
	if err != nil {
		t.Fatal(err)
	}
	return linked
}

func TestDescriptorsThatTextDidNotMake(t *testing.T) {
	t.Parallel()
	serialized := func(fields string) string {
		file := new(descriptorpb.FileDescriptorProto)
		if err := prototext.Unmarshal([]byte(`message_type { name: "M" `+fields+` }`), file); err != nil {
			t.Fatal(err)
		}
		data, _ := proto.Marshal(file)
		return base64.StdEncoding.EncodeToString(data)
	}
	withoutJSONNames := serialized(`field { name: "a_b" number: 1 label: LABEL_OPTIONAL type: TYPE_INT32 } field { name: "c" number: 2 label: LABEL_OPTIONAL type: TYPE_INT32 }`)
	expectRoundTrip(t, parse(t, Protobuf, withoutJSONNames), `{"aB":1}`, `{"a_b":1,"c":null}`)
	expectInvalid(t, Protobuf, map[string]string{
		serialized(`field { name: "m" number: 1 label: LABEL_OPTIONAL type: TYPE_GROUP type_name: ".M" }`): "well-formed",
		serialized(`field { name: "a" number: 1 label: LABEL_OPTIONAL type: TYPE_INT32 oneof_index: 5 }`):  "well-formed",
		serialized(`field { name: "a " number: 1 label: LABEL_OPTIONAL type: TYPE_INT32 }`):                "well-formed",
		serialized(`field { name: "a" number: 0 label: LABEL_OPTIONAL type: TYPE_INT32 }`):                 "tag number",
	})
}

func TestProtobufCanonicalForm(t *testing.T) {
	t.Parallel()
	const want = `syntax = "proto3";
package p;

message A {
  map<string, .p.A> by_name = 2;
  int32 id = 1;
}
`
	for _, text := range []string{
		`syntax="proto3";package p;message A{map<string,A>by_name=2;/* } */int32 id=1[json_name="id"];}`,
		`syntax = "proto3"; package p; message A { repeated .p.A.ByNameEntry by_name = 2; int32 id = 1;
			message ByNameEntry { option map_entry = true; string key = 1; .p.A value = 2; } }`,
	} {
		if got := parse(t, Protobuf, text).Canonical(); got != want {
			t.Errorf("got\n%s", got)
		}
	}
	one, other := parse(t, Protobuf, proto3Message("int32 a = 1; int32 b = 2;")), parse(t, Protobuf, proto3Message("int32 b = 2; int32 a = 1;"))
	if one.Canonical() == other.Canonical() || one.Normalized() != other.Normalized() {
		t.Errorf("%s\n%s", one.Normalized(), other.Normalized())
	}
}

func proto3Message(body string) string { return `syntax = "proto3"; message M { ` + body + ` }` }

func TestProtobufImports(t *testing.T) {
	t.Parallel()
	imports := `import "confluent/types/decimal.proto";`
	_ = fs.WalkDir(builtInFiles, "imports/google", func(path string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			imports += `import "` + strings.TrimPrefix(path, "imports/") + `";`
		}
		return nil
	})
	builtIn := parse(t, Protobuf, `syntax = "proto3";`+imports+`message M { google.type.Date on = 1; confluent.type.Decimal due = 2; }`)
	expectRoundTrip(t, builtIn, `{"on":{"year":2024,"month":3,"day":31},"due":null}`, "")

	const bill = `syntax = "proto3"; import "money.proto"; message Bill { Money due = 1; }`
	money := func(kind string) Import {
		return Import{"money.proto", parse(t, Protobuf, `syntax = "proto3"; message Money { `+kind+` cents = 1; }`).Serialized()}
	}
	problems := parse(t, Protobuf, bill, money("string")).Reads(parse(t, Protobuf, bill, money("int64")))
	if len(problems) != 1 || !strings.HasPrefix(problems[0], `field "Bill.due.cents"`) {
		t.Errorf("got %q", problems)
	}
	expectInvalid(t, Protobuf, map[string]string{
		bill:                           `line 1, column 27: import "money.proto" is neither built in nor among`,
		`import "../format_test.go";`:  "neither built in nor among",
		`import "default";`:            "cycle",
		proto3Message("\nNope a = 1;"): "line 2, column 1",
		proto3Message("int32 a = 1; int32 b = 1;"): "same tag",
		"nonsense": "neither Protobuf text nor",
	})
}

func TestProtobufCompatibility(t *testing.T) {
	t.Parallel()
	expectVerdicts(t, Protobuf, proto3Message, []change{
		{"int32 a = 1;", "string b = 2;", ""},
		{"int32 a = 1; string b = 2;", "uint64 renamed = 1; repeated bytes b = 2;", ""},
		{"enum E { Z = 0; } E a = 1;", "int32 a = 1;", ""},
		{"int32 a = 1;", "sint32 a = 1;", `field "M.a": the reader's sint32 cannot read the writer's int32`},
		{"float a = 1;", "double a = 1;", `field "M.a"`},
		{"optional int32 a = 1;", "repeated int32 a = 1;", `field "M.a": the reader's number is repeated`},
		{"map<string, int32> a = 1;", "map<string, int64> b = 1;", ""},
		{"map<string, int32> a = 1;", "map<string, string> a = 1;", `field "M.a[]"`},
		{"map<string, int32> a = 1;", "string a = 1;", `field "M.a"`},
		{"message N {}", "", "lacks the writer's message M.N"},
		{"message N {} N a = 1;", "message N {} message O {} O a = 1;", `field "M.a": the reader's .M.O cannot read`},
		{"message N { int32 b = 1; } N a = 1;", "message N { string b = 1; } N a = 1;", `field "M.N.b"`},
		{"int32 a = 1;", "oneof o { int32 a = 1; int32 b = 2; }", ""},
		{"int32 a = 1; int32 b = 2;", "oneof o { int32 a = 1; int32 b = 2; }", `field "M.b": the reader's oneof o holds one of a, b`},
		{"int32 a = 1; oneof o { int32 b = 2; }", "oneof o { int32 a = 1; int32 b = 2; }", `field "M.a"`},
		{"oneof o { int32 a = 1; int32 b = 2; }", "oneof o { int32 a = 1; }", `field "M.b": the reader's oneof o lacks it`},
	})
	expectVerdicts(t, Protobuf, unwrapped, []change{
		{"message M {}", "message M { required int32 a = 1; }", `field "M.a": the reader requires it`},
		{"message M { required int32 a = 1; }", "message M {}", `field "M.a": the writer requires it`},
		{"message A {} message B {}", "message C {} message B {} message A {}", ""},
		{"package a; message M {}", "package b; message M {}", `the reader's package is "b"`},
	})
}

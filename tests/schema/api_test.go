package schema_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/sillage-io/sillage/tests/harness"
)

func TestVersionsAndIDs(t *testing.T) {
	s := shared(t)
	first, second := record("Trip", "id:long"), record("Trip", "id:long", "fare:double=0")
	one, two := s.register("trips-value", schema(first)), s.register("trips-value", schema(second))
	if one == two {
		t.Fatalf("two schemas have the id %d", one)
	}
	s.equal(s.register("trips-value", schema(strings.ReplaceAll(first, ",", " ,\r\n "))), one)
	s.equal(s.register("trips%2Fcopy%20%C3%A9", schema(first)), one)

	s.equal(s.ok("GET /subjects/trips-value/versions"), "[1,2]")
	s.equal(s.ok("GET /subjects/:.:trips-value/versions/?offset=1&limit=-1"), "[2]")
	s.equal(s.ok("GET /subjects?subjectPrefix=trips"), `["trips-value","trips/copy é"]`)
	text := s.ok("GET /subjects/trips-value/versions/2/schema")
	s.contains(text, `"name":"fare"`)
	latest := fmt.Sprintf(`{"subject":"trips-value","version":2,"id":%d,"schema":%q}`, two, text)
	s.equal(s.ok("GET /subjects/trips-value/versions/latest"), latest)
	s.equal(s.ok("GET /subjects/trips-value/versions/-1"), latest)
	s.equal(s.ok("POST /subjects/trips-value", schema(second)), latest)
	s.equal(s.ok("POST /subjects/trips-value", latest), latest)
	s.equal(s.ok("GET /schemas?subjectPrefix=trips-&latestOnly=true"), "["+latest+"]")
	s.equal(s.ok(fmt.Sprint("GET /schemas/ids/", two)), fmt.Sprintf(`{"schema":%q}`, text))
	s.equal(s.ok(fmt.Sprint("GET /schemas/ids/", two, "/schema")), text)
	s.equal(s.ok(fmt.Sprint("GET /schemas/ids/", one, "/subjects")), `["trips-value","trips/copy é"]`)
	s.equal(s.ok(fmt.Sprint("GET /schemas/ids/", one, "/versions?limit=1")), `[{"subject":"trips-value","version":1}]`)
	s.equal(s.ok("GET /schemas/types"), `["JSON","PROTOBUF","AVRO"]`)

	_, guid, _ := strings.Cut(s.with("Confluent-Accept-Unknown-Properties", "true").ok("GET /subjects/trips-value/versions/2"), `"guid":"`)
	s.contains(s.ok("GET /schemas/guids/"+guid[:36]), "fare")

	s.refused(40401, "GET /subjects/no-trips/versions")
	s.refused(40401, "GET /subjects/no-trips/versions/1")
	s.refused(40401, "POST /subjects/no-trips", schema(first))
	s.refused(40402, "GET /subjects/trips-value/versions/3")
	s.refused(40403, "POST /subjects/trips-value", schema(`"int"`))
	s.refused(40403, "GET /schemas/ids/4294967297")
	s.refused(42202, "GET /subjects/trips-value/versions/0")
	s.refused(42202, "GET /subjects/trips-value/versions/first")
	s.refused(42201, "POST /subjects/trips-value/versions", schema(record("Trip", "id:long", "tip:int=0"), `"version":7`))
}

func TestCompatibilityLevels(t *testing.T) {
	s := shared(t)
	// Each candidate reads, or is read by, only some of the two versions.
	history := []string{record("R", "a:int", "b:int=0"), record("R", "a:int=0", "c:int=0")}
	for i, candidate := range []struct{ text, fault, acceptedBy string }{
		{record("R", "a:int=0", "d:int=0"), "", "BACKWARD BACKWARD_TRANSITIVE FORWARD FORWARD_TRANSITIVE FULL FULL_TRANSITIVE"},
		{record("R", "a:int", "needed:int"), "needed", "FORWARD FORWARD_TRANSITIVE"},
		{record("R", "a:long"), "long", "BACKWARD BACKWARD_TRANSITIVE"},
		{record("R", "a:int", "c:int"), "c", "BACKWARD FORWARD FORWARD_TRANSITIVE FULL"},
		{record("R", "c:int=0"), "version 1", "BACKWARD BACKWARD_TRANSITIVE FORWARD FULL"},
	} {
		for _, level := range strings.Fields("NONE BACKWARD BACKWARD_TRANSITIVE FORWARD FORWARD_TRANSITIVE FULL FULL_TRANSITIVE") {
			subject, body := fmt.Sprint("levels-", i, level), schema(candidate.text)
			s.equal(s.ok("PUT /config/"+subject, `{"compatibility":"`+strings.ToLower(level)+`"}`), `{"compatibility":"`+level+`"}`)
			for _, text := range history {
				s.register(subject, schema(text))
			}
			accepted := strings.Contains(" NONE "+candidate.acceptedBy+" ", " "+level+" ")
			s.equal(subject+s.ok("POST /compatibility/subjects/"+subject+"/versions", body), fmt.Sprintf(`%s{"is_compatible":%v}`, subject, accepted))
			if accepted {
				s.register(subject, body)
				continue
			}
			s.contains(s.ok("POST /compatibility/subjects/"+subject+"/versions?verbose=True", body), `"messages":["`, candidate.fault)
			s.contains(s.refused(409, "POST /subjects/"+subject+"/versions", body), level, candidate.fault)
			s.equal(s.ok("GET /subjects/"+subject+"/versions"), "[1,2]")
		}
	}
	needsC := schema(record("R", "c:int"))
	s.equal(s.ok("POST /compatibility/subjects/levels-1BACKWARD/versions/latest?verbose=true", needsC), `{"is_compatible":true,"messages":[]}`)
	s.equal(s.ok("POST /compatibility/subjects/levels-1BACKWARD/versions/1", needsC), `{"is_compatible":false}`)
	s.equal(s.ok("POST /compatibility/subjects/levels-none/versions/latest", needsC), `{"is_compatible":true}`)
	s.refused(40402, "POST /compatibility/subjects/levels-1BACKWARD/versions/9", needsC)
	s.contains(s.refused(409, "POST /subjects/levels-1BACKWARD/versions", schema(`{}`, jsonSchema)), "JSON", "AVRO")
}

func TestNormalizing(t *testing.T) {
	s := shared(t)
	one := schema(`{"type":"object","properties":{"b":{"type":"string"},"a":{"type":"string"}}}`, jsonSchema)
	other := schema(`{"properties":{"a":{"type":"string"},"b":{"type":"string"}},"type":"object"}`, jsonSchema)
	id := s.register("sorted", one)
	s.refused(40403, "POST /subjects/sorted", other)
	s.contains(s.ok("POST /subjects/sorted?normalize=true", other), `"version":1`)
	s.ok("PUT /config/sorted", `{"normalize":true}`)
	s.equal(s.ok("GET /config/sorted"), `{"normalize":true,"compatibilityLevel":"BACKWARD"}`)
	s.equal(s.register("sorted", other), id)
}

func TestDeleting(t *testing.T) {
	s := shared(t)
	first, second := schema(record("Gone", "a:int")), schema(record("Gone", "a:int", "b:int=0"))
	one, two := s.register("gone", first), s.register("gone", second)
	s.register("kept", first)
	s.ok("PUT /config/gone", `{"compatibility":"FULL"}`)

	s.refused(40407, "DELETE /subjects/gone/versions/2?permanent=true")
	s.equal(s.ok("DELETE /subjects/gone/versions/latest"), 2)
	s.refused(40406, "DELETE /subjects/gone/versions/2")
	s.refused(40402, "GET /subjects/gone/versions/2")
	s.refused(40403, "POST /subjects/gone", second)
	s.contains(s.ok("POST /subjects/gone?deleted=true", second), `"version":2`)
	s.equal(s.ok("GET /subjects/gone/versions?deletedOnly=true"), "[2]")
	s.ok(fmt.Sprint("GET /schemas/ids/", two))
	s.equal(s.register("gone", second), two)
	s.equal(s.ok("GET /subjects/gone/versions"), "[1,3]")

	s.refused(40405, "DELETE /subjects/gone?permanent=true")
	s.equal(s.ok("DELETE /subjects/gone"), "[1,3]")
	s.refused(40404, "DELETE /subjects/gone")
	s.refused(40408, "GET /config/gone")
	s.equal(s.ok("GET /subjects?subjectPrefix=gone"), "[]")
	s.equal(s.ok("GET /subjects?subjectPrefix=gone&deleted=true"), `["gone"]`)
	s.equal(s.ok("DELETE /subjects/gone/versions/2?permanent=true"), 2)
	s.ok(fmt.Sprint("GET /schemas/ids/", two))
	s.equal(s.ok("DELETE /subjects/gone?permanent=true"), "[1,3]")
	s.refused(40401, "DELETE /subjects/gone")
	s.refused(40403, fmt.Sprint("GET /schemas/ids/", two))
	s.equal(s.ok(fmt.Sprint("GET /schemas/ids/", one, "/subjects?deleted=true")), `["kept"]`)
	if again := s.register("gone", second); again <= two {
		t.Errorf("after id %d was deleted, a schema got %d", two, again)
	}
}

func TestReferences(t *testing.T) {
	s := shared(t)
	for _, language := range []struct{ kind, leafName, leaf, middleName, middle, top string }{
		{`"schemaType":"AVRO"`, "Money", record("Money", "cents:long"), "Line", record("Line", "price:Money"), record("Bill", "line:Line")},
		{
			protobuf, "money.proto", `syntax = "proto3"; message Money { int64 cents = 1; }`,
			"line.proto", `syntax = "proto3"; import "money.proto"; message Line { Money price = 1; }`,
			`syntax = "proto3"; import "line.proto"; message Bill { Line line = 1; }`,
		},
		{jsonSchema, "money.json", `{"type":"integer"}`, "line.json", `{"properties":{"price":{"$ref":"money.json"}}}`, `{"properties":{"line":{"$ref":"line.json"}}}`},
	} {
		leaf, middle, top := "ref-"+language.leafName, "ref-"+language.middleName, "ref-top-"+language.leafName
		usesLeaf := schema(language.middle, language.kind, refersTo(language.leafName, leaf, -1))
		s.contains(s.refused(42201, "POST /subjects/"+middle+"/versions", usesLeaf), leaf)
		s.register(leaf, schema(language.leaf, language.kind))
		s.refused(42201, "POST /subjects/"+middle+"/versions", schema(language.middle, language.kind))
		id := s.register(middle, usesLeaf)
		s.register(top, schema(language.top, language.kind, refersTo(language.middleName, middle, 1)))
		s.contains(s.ok(fmt.Sprint("GET /schemas/ids/", id)), refersTo(language.leafName, leaf, 1))
		s.equal(s.ok("GET /subjects/"+leaf+"/versions/1/referencedby"), []int{id})

		s.contains(s.refused(42206, "DELETE /subjects/"+middle), top)
		s.refused(42206, "DELETE /subjects/"+middle+"/versions/1")
		s.ok("DELETE /subjects/" + top)
		s.ok("DELETE /subjects/" + middle)
		s.contains(s.refused(42201, "POST /subjects/"+top+"/versions", schema(language.top, language.kind, refersTo(language.middleName, middle, 1))), "deleted")
		s.refused(42206, "DELETE /subjects/"+middle+"?permanent=true")
		s.ok("DELETE /subjects/" + top + "?permanent=true")
		s.ok("DELETE /subjects/" + middle + "?permanent=true")
	}
}

func TestProtobufAsADescriptor(t *testing.T) {
	s := shared(t)
	id := s.register("pings", schema(`syntax = "proto3"; package net; message Ping { int64 at = 1; }`, protobuf))
	serialized := s.ok(fmt.Sprint("GET /schemas/ids/", id, "/schema?format=serialized"))
	encoded, err := base64.StdEncoding.DecodeString(serialized)
	s.check(err)
	var file descriptorpb.FileDescriptorProto
	s.check(proto.Unmarshal(encoded, &file))
	s.equal(file.GetMessageType()[0].GetField()[0].GetName(), "at")
	s.equal(s.register("pings", schema(serialized, protobuf)), id)
	s.contains(s.refused(409, "POST /subjects/pings/versions", schema(`syntax = "proto3"; package net; message Ping { string at = 1; }`, protobuf)), "at")
}

func TestGlobalSettingsAndModes(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	ints, longs, text := schema(`"int"`), schema(`"long"`), schema(`"string"`)
	s.equal(s.ok("GET /config")+s.ok("GET /mode"), `{"compatibilityLevel":"BACKWARD"}{"mode":"READWRITE"}`)
	s.refused(42203, "PUT /config", `{"compatibility":"SIDEWAYS"}`)
	s.refused(42203, "PUT /config", `{}`)
	s.refused(42204, "PUT /mode", `{"mode":"QUIET"}`)
	s.ok("PUT /config", `{"compatibility":"NONE"}`)
	s.refused(40408, "GET /config/a")
	s.refused(40409, "GET /mode/a")
	s.refused(40401, "DELETE /config/a")
	s.equal(s.ok("GET /config/a?defaultToGlobal=true"), `{"compatibilityLevel":"NONE"}`)
	s.equal([]int{s.register("a", ints), s.register("a", text)}, []int{1, 2})
	s.equal(s.ok("DELETE /config"), `{"compatibilityLevel":"NONE"}`)
	s.refused(409, "POST /subjects/a/versions", longs)

	s.ok("PUT /mode", `{"mode":"READONLY"}`)
	s.equal(s.register("a", ints), 1)
	s.refused(42205, "POST /subjects/b/versions", ints)
	s.refused(42205, "DELETE /subjects/a")
	s.refused(42205, "PUT /config/a", `{"compatibility":"FULL"}`)
	s.ok("PUT /mode/b", `{"mode":"READWRITE"}`)
	s.register("b", ints)
	s.ok("PUT /mode", `{"mode":"READONLY_OVERRIDE"}`)
	s.refused(42205, "POST /subjects/b/versions", longs)
	s.equal(s.ok("GET /mode/b")+s.ok("GET /mode/b?defaultToGlobal=true"), `{"mode":"READWRITE"}{"mode":"READONLY_OVERRIDE"}`)
	s.equal(s.ok("DELETE /mode/b"), `{"mode":"READWRITE"}`)
	s.ok("PUT /mode", `{"mode":"READWRITE"}`)

	const guid = "5d0c1f0e-8a52-4c56-9d0b-6a1f6f0f2a11"
	imported := schema(`"bytes"`, `"id":100`, `"version":7`, `"guid":"`+guid+`"`)
	s.refused(42205, "POST /subjects/c/versions", imported)
	s.refused(42205, "PUT /mode", `{"mode":"IMPORT"}`)
	s.ok("PUT /mode/c", `{"mode":"IMPORT"}`)
	s.ok("PUT /mode?force=true", `{"mode":"IMPORT"}`)
	s.equal([]int{s.register("c", imported), s.register("c", imported)}, []int{100, 100})
	s.equal(s.register("c", schema(`"int"`, `"id":50`, `"version":3`)), 50) // Neither compatible nor new.
	s.refused(42205, "POST /subjects/c/versions", longs)
	s.refused(42205, "POST /subjects/c/versions", schema(`"long"`, `"id":100`, `"version":8`))
	s.refused(42205, "POST /subjects/c/versions", schema(`"long"`, `"id":101`, `"version":7`))
	s.equal(s.ok("GET /subjects/c/versions"), "[3,7]")
	s.contains(s.ok("GET /schemas/guids/"+guid), "bytes")
	s.ok("DELETE /mode")
	s.equal(s.register("d", longs), 101)

	s.register("c", schema(`"float"`, `"id":2147483647`, `"version":2147483647`))
	s.contains(s.refused(42205, "POST /subjects/e/versions", schema(`"double"`)), "no ids left")
	s.contains(s.refused(42205, "POST /subjects/c/versions", schema(`"double"`, `"id":9`)), "no version numbers left")
}

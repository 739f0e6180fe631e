package schema_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestBadRequests(t *testing.T) {
	s := shared(t)
	const post = "POST /subjects/bad/versions"
	s.refused(400, post, `{"schema":`)
	s.refused(400, post, `[]`)
	s.refused(400, post, "{\"schema\":\"\xff\"}")
	s.contains(s.refused(400, post, `{"schema":{"type":"int"}}`), "must be a string")
	s.refused(400, "GET /subjects?limit=many")
	s.refused(42201, post, `{}`)
	s.refused(42201, post, schema(`{"type":"integer"}`))
	s.refused(42201, post, schema(`"int"`, `"schemaType":"XML"`))
	s.refused(42201, post, schema(`"int"`, `"references":[{"name":"a"}]`))
	s.refused(42208, "POST /subjects/a%00b/versions", schema(`"int"`))
	s.refused(42208, "POST /subjects/"+strings.Repeat("s", 513)+"/versions", schema(`"int"`))
	s.refused(405, "PUT /subjects/bad/versions")
	s.with("Content-Type", "application/x-www-form-urlencoded").refused(415, post, schema(`"int"`))
	s.refused(40401, "GET /subjects/bad/versions")

	for accept, want := range map[string]string{"*/*": "application/vnd.schemaregistry.v1+json", "application/json": "application/json"} {
		_, header, _ := s.with("Accept", accept).send("GET /schemas/types")
		s.equal(header.Get("Content-Type"), want)
	}
	status, _, _ := s.send("GET /elsewhere")
	s.equal(status, http.StatusNotFound)
}

func TestWhatIsUnsupportedIsRefused(t *testing.T) {
	s := shared(t)
	const post = "POST /subjects/plain/versions"
	s.contains(s.refused(42210, post, schema(`"int"`, `"ruleSet":{"domainRules":[{"name":"mask"}]}`)), "rules")
	s.contains(s.refused(42205, post, schema(`"int"`, `"metadata":{"properties":{"owner":"ops"}}`)), "metadata")
	s.contains(s.refused(42205, "PUT /config/plain", `{"compatibility":"NONE","alias":"other"}`), "alias")
	s.contains(s.refused(42208, "POST /subjects/:.staging:plain/versions", schema(`"int"`)), "Contexts")
	s.refused(42208, "GET /schemas/ids/1?subject=:.staging:plain")
	s.contains(s.refused(404, "GET /contexts/.staging/subjects"), "Contexts")
	s.refused(404, "GET /associations/resources/-/plain")
	s.refused(40401, "GET /subjects/plain/versions")

	s.register("plain", "\ufeff"+schema(`"int"`, `"metadata":{"tags":{},"properties":null}`, `"ruleSet":null`, `"references":[]`))
	s.refused(42205, "GET /subjects/plain/versions/1?format=ignore_extensions")
}

func TestOversizedAndDeepSchemas(t *testing.T) {
	s := shared(t)
	const post, depth = "POST /subjects/huge/versions", 20_000
	documented := func(size int) string {
		return schema(`{"type":"record","name":"Huge","doc":"` + strings.Repeat("d", size) + `","fields":[]}`)
	}
	s.refused(42209, post, documented(1<<20))
	s.with("Expect", "100-continue").withPatientUpload().refused(413, post, documented(4<<20))
	s.refused(42209, post, schema(strings.Repeat(`{"type":"array","items":`, depth)+`"int"`+strings.Repeat("}", depth)))
	s.refused(42209, post, schema(strings.Repeat(`{"not":`, depth)+`{}`+strings.Repeat("}", depth), jsonSchema))
	s.refused(42209, post, schema(`syntax = "proto3";`+strings.Repeat("message M {", depth)+strings.Repeat("}", depth), protobuf))
	s.refused(400, post, `{"metadata":`+strings.Repeat("[", depth)+strings.Repeat("]", depth)+"}")
	s.register("huge", documented(1<<20-100))
}

// withPatientUpload sends a body only once the server asks for it, so that a refusal is not lost to a reset.
func (s *site) withPatientUpload() *site {
	other := *s
	other.http = &http.Client{Transport: &http.Transport{ExpectContinueTimeout: patience, DisableKeepAlives: true}}
	return &other
}

func TestASchemaMakesTheBrokerFetchNothing(t *testing.T) {
	s := shared(t)
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		_, _ = w.Write([]byte(`{"type":"string"}`))
	}))
	defer server.Close()
	// Each file is valid, so a broker that read one would accept the schema.
	folder := t.TempDir()
	jsonFile, protoFile := filepath.Join(folder, "name.json"), filepath.Join(folder, "name.proto")
	s.check(os.WriteFile(jsonFile, []byte(`{"type":"string"}`), 0o600))
	s.check(os.WriteFile(protoFile, []byte(`syntax = "proto3"; message Name {}`), 0o600))
	working, err := os.Getwd()
	s.check(err)
	relativeProto, err := filepath.Rel(working, protoFile)
	s.check(err)

	const post = "POST /subjects/outside/versions"
	for _, target := range []string{server.URL + "/name.json", "file://" + jsonFile, jsonFile} {
		s.refused(42201, post, schema(fmt.Sprintf(`{"properties":{"name":{"$ref":%q}}}`, target), jsonSchema))
	}
	s.refused(42201, post, schema(fmt.Sprintf(`{"$id":%q,"$ref":"name.json"}`, server.URL+"/top.json"), jsonSchema))
	s.send("POST /compatibility/subjects/outside/versions", schema(fmt.Sprintf(`{"$schema":%q}`, server.URL+"/dialect"), jsonSchema))
	for _, target := range []string{server.URL + "/name.proto", protoFile, relativeProto} {
		s.refused(42201, post, schema(fmt.Sprintf(`syntax = "proto3"; import %q; message User { Name name = 1; }`, target), protobuf))
	}

	s.register("outside-name", schema(`{"type":"integer"}`, jsonSchema))
	s.register("outside", schema(fmt.Sprintf(`{"$ref":%q}`, server.URL+"/name.json"), jsonSchema, refersTo(server.URL+"/name.json", "outside-name", 1)))
	s.equal(asked.Load(), 0)
}

func TestPagesOfOtherSitesCannotWrite(t *testing.T) {
	s := shared(t)
	const post = "POST /subjects/browsed/versions"
	s.with("Origin", "http://pages.example").refused(403, post, schema(`"int"`))
	s.with("Sec-Fetch-Site", "cross-site").refused(403, "PUT /config/browsed", `{"compatibility":"NONE"}`)
	s.with("Origin", "http://pages.example:80").with("Host", "pages.example:80").with("Sec-Fetch-Site", "same-origin").refused(403, post, schema(`"int"`))
	s.refused(40401, "GET /subjects/browsed/versions")
	s.with("Origin", s.url).register("browsed", schema(`"int"`))
}

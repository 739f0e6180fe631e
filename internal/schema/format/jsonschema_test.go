package format

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const orderJSON = `{"type":"object","additionalProperties":false,"required":["id","note"],"properties":{
"id":{"type":"integer","minimum":0},
"note":{"type":["string","null"],"pattern":"^[\\u0061-z]*$"},
"at":{"type":"string","format":"date-time"},
"state":{"enum":["NEW","PAID"]},
"items":{"type":"array","items":{"$ref":"#/definitions/item"}},
"flags":{"type":"object","additionalProperties":{"type":"boolean"}},
"next":{"oneOf":[{"type":"null"},{"$ref":"#"}]},
"tip":{"anyOf":[{"type":"number"},{"type":"null"}]}},
"definitions":{"item":{"allOf":[{"properties":{"count":{"type":"integer"}},"required":["count"]},{"type":"object","properties":{"weight":{"type":"number"}}}]}}}`

const fullJSONOrder = `{"id":9007199254740993,"note":"a","at":"2024-03-31T00:00:00Z","items":[{"count":1,"weight":1.50}],"flags":{"a":true},"next":null}`

func TestJSONRecords(t *testing.T) {
	t.Parallel()
	schema := parse(t, JSON, orderJSON)
	expectRoundTrip(t, schema, fullJSONOrder, "")
	expectRoundTrip(t, schema, "{ \"note\": null,\n\"id\": 1 }", `{"note":null,"id":1}`)
	expectFields(t, schema, "at:timestamp? flags:map?<boolean> id:integer items:array?<object{count:integer weight:number?}> next:any? note:string? state:string? tip:number?")
	expectRefused(t, schema, map[string]string{
		`{"id":1}`:                       `field "note": it is missing`,
		`{"id":-1,"note":""}`:            `field "id": minimum`,
		`{"id":1,"note":"A"}`:            `field "note"`,
		`{"id":1,"note":"","nope":1}`:    `field "nope": the schema has no such field`,
		`{"id":1,"note":"","at":"noon"}`: `field "at"`,
		`{"id":1,"note":"","next":{"id":2,"note":"","items":[{"count":"x"}]}}`: `field "next.items[0].count": got string, want integer`,
	})
	_, err := schema.AppendJSON(nil, []byte(nested(1000, "[", "", "]")))
	expectError(t, "a deep payload", err, "deep")
	lookahead := parse(t, JSON, `{"pattern":"^(?!x)"}`)
	expectRoundTrip(t, lookahead, "1", "")
	expectRefused(t, lookahead, map[string]string{`"a"`: "cannot be checked"})
}

func TestValidationThatDoublesAtEachLevelIsBounded(t *testing.T) {
	t.Parallel()
	schema := parse(t, JSON, `{"allOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`)
	if _, err := schema.AppendPayload(nil, []byte(nested(60, "[", "", "]"))); !errors.Is(err, ErrLimit) {
		t.Errorf("got %v", err)
	}
	expectRoundTrip(t, schema, "[[]]", "")
}

func TestJSONSchemasReachOnlyTheirReferences(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { t.Errorf("%s was fetched", request.URL) }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "valid.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, target := range []string{server.URL + "/a.json", file, "file://" + file} {
		for _, keyword := range []string{"$ref", "$schema"} {
			if _, err := Parse(Source{Kind: JSON, Text: fmt.Sprintf(`{%q:%q}`, keyword, target)}); err == nil {
				t.Errorf("%s %s was accepted", keyword, target)
			}
		}
	}
	for _, c := range []struct{ id, ref, name string }{
		{"", "money.json", "money.json"},
		{"", "./types/money.json#", "./types/money.json"},
		{server.URL + "/order.json", "money.json", "money.json"},
		{"", server.URL + "/money.json", server.URL + "/money.json"},
	} {
		schema := parse(t, JSON, fmt.Sprintf(`{"$id":%q,"properties":{"due":{"$ref":%q}}}`, c.id, c.ref), Import{"y.json", "{}"}, Import{c.name, `{"type":"number"}`})
		expectRefused(t, schema, map[string]string{`{"due":"x"}`: `field "due"`})
	}
	expectInvalid(t, JSON, map[string]string{
		`{"$ref":"money.json"}`:            `reference "money.json": it is not among`,
		`{"$ref":"#/definitions/nope"}`:    "definitions/nope",
		`{"properties":{"a":{"type":5}}}`:  `field "properties.a.type"`,
		`{"pattern":"("}`:                  "missing closing )",
		`{"anyOf":[{"not":{"$ref":"#"}}]}`: "refers to itself",
	})
}

func TestJSONSchemaCompatibility(t *testing.T) {
	t.Parallel()
	const closed, text = `"additionalProperties":false`, `"properties":{"a":{"type":"string"}}`
	expectVerdicts(t, JSON, func(body string) string { return `{"type":"object",` + body + `}` }, []change{
		{closed, closed + "," + text, ""},
		{closed, closed + "," + text + `,"required":["a"]`, `field "a": the reader requires it`},
		{closed, closed + `,"properties":{"a":{"default":1}},"required":["a"]`, ""},
		{`"title":"open"`, text, `field "a": the reader constrains it, but the writer lacks it and is open`},
		{`"title":"open"`, `"properties":{"a":{"description":"anything"}}`, ""},
		{text, `"title":"open"`, ""},
		{closed + "," + text, closed, `field "a": the writer has it, but the reader lacks it`},
		{text, text + "," + closed, "takes no additional properties"},
		{`"additionalProperties":{"type":"string"}`, text, ""},
		{`"patternProperties":{"^a":{"type":"integer"}}`, text, `field "a": the reader takes string`},
		{text, text + `,"dependencies":{"a":["b"]}`, `field "b": the reader requires it along with "a"`},
	})
	expectVerdicts(t, JSON, func(a string) string { return `{"properties":{"a":` + a + `}}` }, []change{
		{`{"type":"integer"}`, `{"type":["number","null"]}`, ""},
		{`{"type":"number"}`, `{"type":"integer"}`, `field "a": the reader takes integer, and the writer allows number`},
		{`{"type":["string","null"]}`, `{"oneOf":[{"type":"null"},{"type":"string"}]}`, ""},
		{`{"oneOf":[{"type":"null"},{"type":"string"}]}`, `{"type":"string"}`, `field "a"`},
		{`{"enum":["x"]}`, `{"type":"string","enum":["x","y"]}`, ""},
		{`{"enum":["x","y"]}`, `{"const":"x"}`, `field "a": the reader's enum lacks the writer's "y"`},
		{`{"maxLength":5}`, `{"maxLength":4}`, "maxLength of 4"},
		{`{"pattern":"x"}`, `{"pattern":"y"}`, "pattern"},
		{`{"minimum":1,"multipleOf":4}`, `{"exclusiveMinimum":0,"multipleOf":2}`, ""},
		{`{"maximum":1}`, `{"exclusiveMaximum":1}`, "maximum"},
		{`{"items":{"type":"string"}}`, `{"items":[{"type":"integer"}]}`, `field "a[]"`},
		{`{"not":{"type":"number"}}`, `{"not":{"type":"integer"}}`, ""},
		{`{"not":{"type":"integer"}}`, `{"not":{"type":"number"}}`, `"not"`},
	})
	expectVerdicts(t, JSON, unwrapped, []change{
		{orderJSON, strings.Replace(orderJSON, `"count":{"type":"integer"}`, `"count":{"type":"number"}`, 1), ""},
		{orderJSON, strings.Replace(orderJSON, `"count":{"type":"integer"}`, `"count":{"type":"string"}`, 1), `field "items[].count"`},
	})
}

func randomJSONSchema(random *rand.Rand, depth int) string {
	keywords := []string{`"type":"integer"`, `"type":["number","null"]`, `"type":"object"`, `"type":["array","string"]`, `"minimum":1`, `"exclusiveMaximum":2`,
		`"enum":[1,"a",null]`, `"const":1`, `"maxLength":1`, `"minItems":1`, `"required":["a"]`, `"additionalProperties":false`}
	if depth > 0 {
		for _, holder := range []string{`"properties":{"a":%s}`, `"properties":{"b":%s}`, `"additionalProperties":%s`, `"items":%s`, `"not":%s`} {
			keywords = append(keywords, fmt.Sprintf(holder, randomJSONSchema(random, depth-1)))
		}
		for _, holder := range []string{`"anyOf":[%s,%s]`, `"allOf":[%s,%s]`} {
			keywords = append(keywords, fmt.Sprintf(holder, randomJSONSchema(random, depth-1), randomJSONSchema(random, depth-1)))
		}
	}
	return "{" + keywords[random.IntN(len(keywords))] + "," + keywords[random.IntN(len(keywords))] + "}"
}

func TestACompatibleJSONReaderTakesWhatTheWriterDoes(t *testing.T) {
	t.Parallel()
	documents := strings.Fields(`null true 0 1 2 1.5 "a" "ab" [] [1] ["ab",null] {} {"a":1} {"a":"ab"} {"b":0} {"a":null,"b":[]} {"a":{"a":2},"c":1}`)
	random := rand.New(rand.NewPCG(1, 2))
	takes := map[Schema][]bool{}
	for range 150 {
		schema := parse(t, JSON, randomJSONSchema(random, 2))
		for _, document := range documents {
			_, err := schema.AppendPayload(nil, []byte(document))
			takes[schema] = append(takes[schema], err == nil)
		}
	}
	compatible := 0
	for reader := range takes {
		for writer := range takes {
			if problems := reader.Reads(writer); problems != nil {
				if reader == writer {
					t.Fatalf("%s does not read itself: %s", reader.Canonical(), problems)
				}
				continue
			}
			compatible++
			for i, document := range documents {
				if takes[writer][i] && !takes[reader][i] {
					t.Fatalf("%s is said to read %s, but refuses %s", reader.Canonical(), writer.Canonical(), document)
				}
			}
		}
	}
	if compatible < 5*len(takes) {
		t.Errorf("only %d pairs were compatible", compatible)
	}
}

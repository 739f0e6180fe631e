package serde

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/sillage-io/sillage/internal/schema/format"
)

func connect(t *testing.T, url string) *Registry {
	client, err := sr.NewClient(sr.URLs(url))
	if err != nil {
		t.Fatal(err)
	}
	return New(client)
}

func TestRecordsThroughSharedReferences(t *testing.T) {
	fake := srfake.New()
	defer fake.Close()
	seed := func(id int, name, fields string, uses ...string) {
		schema := sr.Schema{Schema: `{"type":"record","name":"` + name + `","fields":[` + fields + `]}`}
		for _, used := range uses {
			schema.References = append(schema.References, sr.SchemaReference{Name: used, Subject: used, Version: 1})
		}
		fake.SeedSchema(name, 1, id, schema)
	}
	seed(1, "Money", `{"name":"cents","type":"int"}`)
	seed(2, "Item", `{"name":"price","type":"Money"}`, "Money")
	seed(258, "Order", `{"name":"item","type":"Item"},{"name":"tip","type":"Money"}`, "Item", "Money")

	schema, err := connect(t, fake.URL()).BySubject(t.Context(), "Order", Latest)
	if err != nil {
		t.Fatal(err)
	}
	const document = `{"item":{"price":{"cents":1}},"tip":{"cents":2}}`
	data, err := schema.AppendRecord(nil, []byte(document))
	if string(data) != "\x00\x00\x00\x01\x02\x02\x04" {
		t.Fatalf("got %q, %v", data, err)
	}
	reader := connect(t, fake.URL())
	for range 2 {
		if got, err := reader.AppendJSON(t.Context(), nil, data); string(got) != document {
			t.Fatalf("got %s, %v", got, err)
		}
		fake.Close() // the second time, the cache has it
	}
}

func TestTheNearestOfTwoVersionsOfAReferenceIsUsed(t *testing.T) {
	fake := srfake.New()
	defer fake.Close()
	seed := func(id int, name string, version int, fields string, uses ...sr.SchemaReference) sr.SchemaReference {
		fake.SeedSchema(name, version, id, sr.Schema{Schema: `{"type":"record","name":"` + name + `","fields":[` + fields + `]}`, References: uses})
		return sr.SchemaReference{Name: name, Subject: name, Version: version}
	}
	oldMoney := seed(1, "Money", 1, `{"name":"cents","type":"int"}`)
	newMoney := seed(2, "Money", 2, `{"name":"cents","type":"int"},{"name":"rate","type":"int","default":1}`)
	item := seed(3, "Item", 1, `{"name":"price","type":"Money"}`, oldMoney)
	seed(4, "Order", 1, `{"name":"item","type":"Item"},{"name":"tip","type":"Money"}`, item, newMoney)

	got, err := connect(t, fake.URL()).AppendJSON(t.Context(), nil, []byte("\x00\x00\x00\x00\x04\x02\x04\x06\x08"))
	if want := `{"item":{"price":{"cents":1,"rate":2}},"tip":{"cents":3,"rate":4}}`; string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestABadRecordIsToldFromAFailingRegistry(t *testing.T) {
	const record = "\x00\x00\x00\x00\x07\x02"
	for _, c := range []struct {
		data   string
		status int // 0 for no server
		body   string
		want   error // nil for none of the three
	}{
		{record, 0, "", ErrUnavailable},
		{record, 500, `{"error_code":50001,"message":"no leader"}`, ErrUnavailable},
		{record, 401, `{"error_code":401,"message":"log in"}`, ErrUnavailable},
		{record, 404, "404 page not found", ErrUnavailable},
		{record, 200, "<html>", ErrUnavailable},
		{record, 200, "{}", ErrUnavailable},
		{record, 404, `{"error_code":40403,"message":"Schema 7 not found"}`, ErrNotFound},
		{record, 200, `{"schema":"\"string\""}`, nil},
		{`{"plain":1}`, 0, "", errNoHeader},
		{"\x00\x00", 0, "", errNoHeader},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if c.status == 0 {
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(c.status)
			_, _ = w.Write([]byte(c.body))
		}))
		_, err := connect(t, server.URL).AppendJSON(t.Context(), nil, []byte(c.data))
		server.Close()
		for _, class := range []error{ErrUnavailable, ErrNotFound, errNoHeader} {
			if err == nil || errors.Is(err, class) != errors.Is(c.want, class) || strings.Contains(err.Error(), "%!") {
				t.Errorf("%q with %d %s: got %v, want %v", c.data, c.status, c.body, err, c.want)
			}
		}
	}
}

func TestTheCacheIsBounded(t *testing.T) {
	for text, want := range map[string]int{"a": maxCachedSchemas, strings.Repeat("a", maxCachedBytes/8): 8} {
		c := &New(nil).cache
		for id := range 2 * maxCachedSchemas {
			if c.add(&Schema{ID: id, Source: format.Source{Text: text}}); c.get(id) == nil {
				t.Fatalf("schema %d was not kept", id)
			}
		}
		if len(c.schemas) != want || c.bytes != want*len(text) {
			t.Errorf("it holds %d schemas of %d bytes, want %d", len(c.schemas), c.bytes, want)
		}
	}
}

package schema

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol"
)

// memoryRegistry serves HTTP from a log in memory, to a user who may do anything.
type memoryRegistry struct {
	*Handler
	state   *State
	records []protocol.Record
}

func newMemoryRegistry(logger *slog.Logger) *memoryRegistry {
	m, registry := &memoryRegistry{state: NewState()}, NewRegistry(logger)
	m.Handler = NewHandler(
		func(ctx context.Context, request *Request) (Response, error) {
			return registry.Answer(ctx, m, m, request)
		},
		func(*http.Request) string { return "User:test" },
	)
	return m
}

func (m *memoryRegistry) Permits(acl.Operation, acl.Resource) bool    { return true }
func (m *memoryRegistry) Authorize(acl.Operation, acl.Resource) error { return nil }
func (m *memoryRegistry) State(context.Context) (*State, error)       { return m.state, nil }

func (m *memoryRegistry) Append(_ context.Context, records []protocol.Record) (err error) {
	for _, record := range records {
		if m.state, err = m.state.With(record); err != nil {
			return err
		}
	}
	m.records = append(m.records, records...)
	return nil
}

func (m *memoryRegistry) ask(method, target, body string) (int, string) {
	request, err := http.NewRequest(method, "http://registry"+target, strings.NewReader(body))
	if err != nil {
		return http.StatusBadRequest, err.Error()
	}
	response := httptest.NewRecorder()
	m.ServeHTTP(response, request)
	return response.Code, response.Body.String()
}

// compact keeps the last record of each key before end, and no tombstone there.
func compact(records []protocol.Record, end int) (kept []protocol.Record) {
	for i, record := range records[:end] {
		replaced := slices.ContainsFunc(records[i+1:end], func(later protocol.Record) bool { return string(later.Key) == string(record.Key) })
		if !replaced && record.Value != nil {
			kept = append(kept, record)
		}
	}
	return append(kept, records[end:]...)
}

func dump(s *State) string {
	var text strings.Builder
	for d := range under(s.definitions, nil) {
		fmt.Fprintln(&text, *d)
	}
	s.settings.Root().Walk(func(subject []byte, own settings) bool {
		fmt.Fprintf(&text, "%s %s\n", subject, encode(own))
		return false
	})
	fmt.Fprintln(&text, slices.Collect(under(s.versions, nil)), slices.Collect(under(s.uses, nil)), s.lastID, s.storedBytes)
	return text.String()
}

func randomRequest(r *rand.Rand) (method, target, body string) {
	subject := fmt.Sprint("s", r.IntN(3))
	switch r.IntN(10) {
	case 0:
		return http.MethodPut, "/config/" + subject, fmt.Sprintf(`{"compatibility":%q}`, levels[r.IntN(len(levels))])
	case 1, 2:
		return http.MethodDelete, fmt.Sprintf("/subjects/%s?permanent=%v", subject, r.IntN(2) == 0), ""
	case 3, 4, 5:
		return http.MethodDelete, fmt.Sprintf("/subjects/%s/versions/%d?permanent=%v", subject, 1+r.IntN(4), r.IntN(2) == 0), ""
	}
	references := ""
	if r.IntN(4) == 0 {
		references = fmt.Sprintf(`{"name":"other.json","subject":"s%d","version":%d}`, r.IntN(3), 1+r.IntN(2))
	}
	return http.MethodPost, "/subjects/" + subject + "/versions", fmt.Sprintf(`{"schemaType":"JSON","schema":"{\"title\":\"t%d\"}","references":[%s]}`, r.IntN(5), references)
}

func TestRandomRequestsKeepTheStateSound(t *testing.T) {
	t.Parallel()
	erased := 0
	for seed := range uint64(10) {
		r, m := rand.New(rand.NewPCG(seed, 0)), newMemoryRegistry(slog.Default())
		meanings := map[int32]*definition{}
		for range 150 {
			if status, answer := m.ask(randomRequest(r)); status >= http.StatusInternalServerError {
				t.Fatalf("seed %d: %s", seed, answer)
			}
			for d := range under(m.state.definitions, nil) {
				if first, known := meanings[d.ID]; known && first != d {
					t.Fatalf("seed %d: id %d was %v, and is %v", seed, d.ID, first, d)
				}
				meanings[d.ID] = d
				dangling := slices.ContainsFunc(d.References, func(to reference) bool {
					_, exists := m.state.version(to.Subject, to.Version)
					return !exists
				})
				if dangling || len(m.state.usesOf(d.ID, true)) == 0 {
					t.Fatalf("seed %d: schema %d is unused, or has lost a reference:\n%s", seed, d.ID, dump(m.state))
				}
			}
			for v := range under(m.state.versions, nil) {
				if m.state.definition(v.ID) == nil {
					t.Fatalf("seed %d: %v has lost its schema", seed, v)
				}
			}
		}
		erased += len(meanings) - m.state.definitions.Len()
		for _, end := range []int{r.IntN(len(m.records)), len(m.records)} {
			replayed := newMemoryRegistry(slog.Default())
			if err := replayed.Append(t.Context(), compact(m.records, end)); err != nil || dump(replayed.state) != dump(m.state) {
				t.Fatalf("seed %d, compacted to %d: %v\n%s\nwant\n%s", seed, end, err, dump(replayed.state), dump(m.state))
			}
		}
	}
	if erased == 0 {
		t.Error("no schema was ever deleted permanently")
	}
}

func TestRecordsOfANewerFormatAreRefused(t *testing.T) {
	for _, c := range []struct{ key, value, want string }{
		{`{"format":2,"type":"schema","id":"seven"}`, `{"format":1,"value":{}}`, "format 2"},
		{`{"format":1,"type":"schema","id":7}`, `{"format":2,"value":[]}`, "format 2"},
		{`{"format":1,"type":"context"}`, `{"format":1,"value":{}}`, "unknown"},
		{`key`, `value`, "not one of the registry's"},
	} {
		if _, err := NewState().With(protocol.Record{Key: []byte(c.key), Value: []byte(c.value)}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s: %v, want %q", c.key, c.value, err, c.want)
		}
	}
}

func TestAFullRegistryRefusesOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	m := newMemoryRegistry(slog.Default())
	register := func(subject, kind, want string) {
		t.Helper()
		if _, answer := m.ask(http.MethodPost, "/subjects/"+subject+"/versions", `{"schema":"\"`+kind+`\""}`); !strings.Contains(answer, want) {
			t.Fatalf("%s in %s: %s, want %q", kind, subject, answer, want)
		}
	}
	register("long", "int", `{"id":1}`)
	m.state.storedBytes = maxStoredBytes
	register("other", "long", "limit of 134217728 bytes")
	register("other", "int", `{"id":1}`)

	filling := m.state.versions.Txn()
	fill := func(subject string, count int) {
		for number := range int32(count) {
			v := version{Subject: subject, Number: number + 1, ID: 1}
			filling.Insert(v.key(), v)
		}
		m.state.versions, m.state.storedBytes = filling.CommitOnly(), 0
	}
	fill("long", maxSubjectVersions)
	register("long", "long", "has 10000 versions")
	register("long", "int", `{"id":1}`)
	fill("rest", maxVersions-maxSubjectVersions-1)
	register("new", "int", "has 50000 versions")
}

func FuzzRequest(f *testing.F) {
	f.Add("POST", "/subjects/a/versions?normalize=true", `{"schema":"\"long\"","references":[{"name":"n","subject":"a","version":-1}]}`)
	f.Add("PUT", "/config/a", `{"compatibility":"FULL","defaultRuleSet":{"domainRules":[]}}`)
	f.Add("DELETE", "/subjects/a/versions/latest?permanent=true", "")
	f.Add("GET", "/schemas?offset=1&limit=2&subjectPrefix=:*:a&format=serialized", "")
	f.Fuzz(func(t *testing.T, method, target, body string) {
		m := newMemoryRegistry(slog.Default())
		m.ask(http.MethodPost, "/subjects/a/versions", `{"schema":"\"int\""}`)
		if status, answer := m.ask(method, target, body); status >= http.StatusInternalServerError {
			t.Fatal(answer)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add(`{"format":1,"type":"version","subject":"a","version":1}`, `{"format":1,"value":{"id":1}}`)
	f.Add(`{"format":1,"type":"schema","id":1}`, `{"format":1,"value":{"schema":"{}"}}`)
	f.Fuzz(func(t *testing.T, key, value string) {
		empty := NewState()
		want := dump(empty)
		if _, _ = empty.With(protocol.Record{Key: []byte(key), Value: []byte(value)}); dump(empty) != want {
			t.Fatal("the record changed the state before it")
		}
	})
}

//go:build faults

package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
)

const schemaTopic = "__schemas"

// schemaWriters register a new schema after another on each broker, and read each back from the next broker.
type schemaWriters struct {
	t       *testing.T
	clients map[int32]*sr.Client

	mu sync.Mutex
	// acknowledged has the field that is unique to each id's schema.
	acknowledged map[int]string
	counts       map[int32]int
}

func (w *schemaWriters) write(ctx context.Context, broker int32, writer int) {
	for n := 0; ctx.Err() == nil; n++ {
		field := fmt.Sprintf(`"f%d_%d_%d"`, broker, writer, n)
		schema := sr.Schema{Schema: `{"type":"record","name":"R","fields":[{"name":` + field + `,"type":"int","default":0}]}`}
		id, err := w.clients[broker].RegisterSchema(ctx, fmt.Sprint("subject-", n%20), schema, -1, -1)
		if err == nil {
			w.acknowledge(broker, id, field)
			err = w.verify(ctx, broker%3+1, id, field)
		}
		if refused, ok := errors.AsType[*sr.ResponseError](err); ok && refused.StatusCode < http.StatusInternalServerError {
			w.t.Errorf("%s: %v", field, err)
		}
		time.Sleep(5 * time.Millisecond) // It leaves the machine to the other tests.
	}
}

func (w *schemaWriters) acknowledge(broker int32, id int, field string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if other, taken := w.acknowledged[id]; taken {
		w.t.Errorf("id %d was given to %s and to %s", id, other, field)
	}
	w.acknowledged[id] = field
	w.counts[broker]++
}

func (w *schemaWriters) verify(ctx context.Context, broker int32, id int, field string) error {
	ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond) // A broker that is cut off keeps a request for much longer.
	defer cancel()
	text, err := w.clients[broker].SchemaTextByID(ctx, id)
	if err == nil && !strings.Contains(text, field) {
		w.t.Errorf("id %d was given to %s, and broker %d serves %s", id, field, broker, text)
	}
	return err
}

func (w *schemaWriters) count(broker int32) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.counts[broker]
}

func (w *schemaWriters) awaitProgress(brokers []int32) {
	for _, broker := range brokers {
		before := w.count(broker)
		await(w.t, fmt.Sprint("registrations on broker ", broker), func() error { return unless(w.count(broker) >= before+5, "too few") })
	}
}

func TestSchemaIDsStayUniqueThroughFailovers(t *testing.T) {
	c := startCluster(t, 3, options{})
	c.awaitVoters(3)
	w := &schemaWriters{t: t, clients: map[int32]*sr.Client{}, acknowledged: map[int]string{}, counts: map[int32]int{}}
	for _, id := range c.ids() {
		var err error
		w.clients[id], err = sr.NewClient(sr.URLs(c.node(id).HTTPAddr), sr.HTTPClient(&http.Client{Timeout: patience}))
		must(t, err)
	}
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stop()
	for _, id := range c.ids() {
		for writer := range 2 {
			writing.Go(func() { w.write(ctx, id, writer) })
		}
	}
	w.awaitProgress(c.ids())
	for _, f := range []fault{killing, cutting, killing} {
		c.awaitPartitions("three replicas in sync", func(_ string, p placement) bool { return len(p.ISR) == 3 })
		leader := topicIn(c.awaitHealthy(), schemaTopic).Partitions[0].Leader
		f.begin(c, leader)
		w.awaitProgress(c.present())
		f.end(c, leader)
		w.awaitProgress(c.ids())
	}
	stop()
	writing.Wait()

	for _, broker := range c.ids() {
		stored, err := w.clients[broker].AllSchemas(t.Context())
		must(t, err)
		texts, next := map[int]string{}, map[string]int{}
		for _, s := range stored {
			if next[s.Subject]++; s.Version != next[s.Subject] || texts[s.ID] != "" {
				t.Fatalf("broker %d: version %d of %s, with id %d, leaves a gap or is a repeat", broker, s.Version, s.Subject, s.ID)
			}
			texts[s.ID] = s.Schema.Schema
		}
		for id, field := range w.acknowledged {
			if !strings.Contains(texts[id], field) {
				t.Fatalf("id %d was given to %s, and broker %d has %q", id, field, broker, texts[id])
			}
		}
	}
	t.Logf("%d registrations were acknowledged", len(w.acknowledged))
}

func TestSchemasOutliveTheBrokerThatTheyBeganOn(t *testing.T) {
	c := startCluster(t, 1, options{})
	register := func(broker int32, text string) int {
		registry, err := sr.NewClient(sr.URLs(c.node(broker).HTTPAddr), sr.HTTPClient(&http.Client{Timeout: patience}))
		must(t, err)
		id, err := registry.RegisterSchema(t.Context(), "numbers", sr.Schema{Schema: text}, -1, -1)
		must(t, err)
		return id
	}
	register(1, `"int"`)
	c.join()
	c.join()
	c.awaitVoters(3)
	c.awaitPartitions("three replicas in sync", func(_ string, p placement) bool { return len(p.ISR) == 3 })
	c.awaitMoves()
	c.kill(1)
	if second, first := register(2, `"long"`), register(3, `"int"`); first != 1 || second != 2 {
		t.Errorf("the old schema has id %d, and the new one %d", first, second)
	}
}

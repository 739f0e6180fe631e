package stream

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// WindowState counts the stored keys of all windows, by collection. It leaves out the two that a step keeps for good.
func WindowState(d *Driver) map[string]int {
	counts := map[string]int{}
	for _, task := range d.local.Tasks {
		for _, step := range task.Steps() {
			if step.Node.Kind != "window" {
				continue
			}
			prefix := []byte(step.Node.StateName() + "\x00")
			for _, store := range d.local.Stores(step.Node) {
				d.check(store.Scan(prefix, flow.After(prefix), func(key, _ []byte) bool {
					collection, _, _ := bytes.Cut(key[len(prefix):], []byte{0})
					counts[string(collection)]++
					return true
				}))
			}
		}
	}
	delete(counts, "#watermark")
	delete(counts, "lateness")
	return counts
}

// WindowLayout is the Layout of the step that made a stream.
func WindowLayout[T any](s Stream[T]) map[string]string { return s.port.Node.Layout }

// RedeployWindows swaps in a pipeline with the same stages, which read one topic, over the driver's state.
func RedeployWindows(d *Driver, p *Pipeline, topic string) {
	var stores []flow.Store
	for _, task := range d.local.Tasks {
		stores = append(stores, d.local.Stores(task.Steps()[0].Node)...)
	}
	plan, err := p.graph.Plan()
	d.check(err)
	d.local, err = flow.NewLocal(flow.LocalConfig{
		Plan: plan, Topics: map[string]int{topic: 1},
		Write: func(record *kgo.Record) { d.written[record.Topic] = append(d.written[record.Topic], record) },
		NewStore: func() flow.Applier {
			store := stores[0].(flow.Applier)
			stores = stores[1:]
			return store
		},
	}, d.now)
	d.check(err)
	d.resume()
}

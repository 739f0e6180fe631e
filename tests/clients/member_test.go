//go:build clients

package clients

import (
	"slices"
	"sync"
	"testing"
)

// consumer is a client that can read in a group.
type consumer struct {
	name   string
	codecs []string
	join   func(t *testing.T, addr, group string, topics ...string) *member
}

func allConsumers() []consumer {
	consumers := []consumer{{"kcat", allCodecs, joinWithKcat}}
	for _, d := range drivers {
		consumers = append(consumers, consumer{d.name, d.codecs, d.join})
	}
	return consumers
}

// member is a running member of a group.
type member struct {
	*process
	interrupt func() error // asks it to close

	mu       sync.Mutex
	assigned []int32
	records  []record // those that no expectRecords has accounted for
}

func (m *member) noteAssigned(partitions []int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.assigned = partitions
}

func (m *member) noteRecord(r record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.records = append(m.records, r)
}

// await polls a condition on the member's state.
func (m *member) await(condition func() error) {
	m.t.Helper()
	eventually(m.t, func() error {
		m.requireRunning()
		m.mu.Lock()
		defer m.mu.Unlock()
		return condition()
	})
}

// awaitAssigned waits until the member has count partitions, and returns them.
func (m *member) awaitAssigned(count int) (partitions []int32) {
	m.t.Helper()
	m.await(func() error {
		partitions = slices.Clone(m.assigned)
		return differs("assigned partitions", len(partitions), count)
	})
	return partitions
}

// expectRecords requires that what the member reads next is exactly want.
func (m *member) expectRecords(want []record) {
	m.t.Helper()
	var got []record
	m.await(func() error {
		if len(m.records) < len(want) {
			return differs("records read", len(m.records), len(want))
		}
		got, m.records = m.records, nil
		return nil
	})
	check(m.t, sameRecords(got, want))
}

// leave closes the consumer, which must have read nothing unexpected.
func (m *member) leave() {
	m.t.Helper()
	check(m.t, m.interrupt())
	m.awaitSuccess()
	check(m.t, sameRecords(m.records, nil))
}

//go:build clients

package clients

import (
	"slices"
	"testing"
)

func TestTransactions(t *testing.T) {
	forEachDriver(t, func(t *testing.T, d driver, w *witness) {
		topic, group := w.createTopic(3), uniqueName(t)
		d.start(t, w.addr)(request{Op: "transact", Topic: topic, Group: group, Partitions: 3, Commits: []bool{true, false, true, false}})
		eventually(t, func() error { return differs("records and markers", w.endOffsets(topic), offsets{0: 8, 1: 8, 2: 8}) })
		eventually(t, func() error { return differs("the group's offsets", w.committed(group), offsets{0: 2}) })

		committed := slices.DeleteFunc(recordsOf(w.readCount(topic, 12)), func(r record) bool { return *r.Value != "0" && *r.Value != "2" })
		check(t, differs("committed records", len(committed), 6))
		// The plain records after the last abort show that the consumer has passed it.
		want := append(committed, w.write(topic, "after", 30)...)
		m := d.consume(t, w.addr, request{Group: uniqueName(t), Topics: []string{topic}, Configs: map[string]string{"isolation.level": "read_committed"}})
		m.expectRecords(want)
		m.leave()
	})
}

//go:build clients

package clients

import (
	"slices"
	"testing"
)

func TestGroupResumesAndRebalances(t *testing.T) {
	t.Parallel()
	for _, c := range slices.Concat(allConsumers(), serverAssignedConsumers()) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := newWitness(t, shared.Addr(t))
			topic, group := w.createTopic(4), uniqueName(t)
			allCommitted := func() error { return w.allCommitted(group, topic) }

			// Closing commits.
			written := w.write(topic, "first", 40)
			first := c.join(t, w.addr, group, topic)
			first.expectRecords(written)
			first.leave()
			check(t, allCommitted())

			// The next member resumes there, and commits as it goes.
			written = w.write(topic, "second", 40)
			second := c.join(t, w.addr, group, topic)
			second.expectRecords(written)
			eventually(t, allCommitted)

			// Two members share the partitions.
			third := c.join(t, w.addr, group, topic)
			ofThird, ofSecond := third.awaitAssigned(2), second.awaitAssigned(2)
			check(t, differs("the shares together", slices.Sorted(slices.Values(slices.Concat(ofSecond, ofThird))), []int32{0, 1, 2, 3}))
			written = w.write(topic, "third", 40)
			second.expectRecords(inPartitions(written, ofSecond))
			third.expectRecords(inPartitions(written, ofThird))
			eventually(t, allCommitted)

			// The one that stays takes over.
			second.leave()
			third.awaitAssigned(4)
			third.expectRecords(w.write(topic, "fourth", 40))
			third.leave()
			check(t, allCommitted())
		})
	}
}

func TestGroupMemberOutlivesABrokerCrash(t *testing.T) {
	t.Parallel()
	consumers := serverAssignedConsumers()
	for _, d := range drivers {
		consumers = append(consumers, consumer{d.name, d.codecs, d.join})
	}
	for _, d := range consumers {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			broker := startOwnBroker(t)
			w := newWitness(t, broker.Addr)
			topic, group := w.createTopic(2), uniqueName(t)
			m := d.join(t, w.addr, group, topic)
			m.expectRecords(w.write(topic, "before", 20))
			eventually(t, func() error { return w.allCommitted(group, topic) })

			check(t, broker.Kill())
			check(t, broker.Restart())
			w = newWitness(t, broker.Addr)
			m.expectRecords(w.write(topic, "after", 20))
			eventually(t, func() error { return w.allCommitted(group, topic) })
			m.leave()
		})
	}
}

func inPartitions(records []record, partitions []int32) []record {
	return slices.DeleteFunc(slices.Clone(records), func(r record) bool { return !slices.Contains(partitions, r.Partition) })
}

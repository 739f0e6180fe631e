//go:build clients

package clients

import (
	"slices"
	"testing"
)

func TestTopicAdmin(t *testing.T) {
	forEachDriver(t, func(t *testing.T, d driver, w *witness) {
		call, topic := d.start(t, w.addr), uniqueName(t)
		listed := func() bool { return slices.Contains(call(request{Op: "listTopics"}).Names, topic) }
		expectTopic := func(partitions int, retention string) {
			t.Helper()
			w.awaitPartitions(topic, partitions)
			w.awaitConfig(topic, "retention.ms", retention)
			described := call(request{Op: "describeTopic", Topic: topic})
			check(t, differs("partitions", described.Partitions, partitions))
			check(t, differs("retention.ms", described.Configs["retention.ms"], retention))
			check(t, differs("the default cleanup.policy", described.Configs["cleanup.policy"], "delete"))
		}

		call(request{Op: "createTopic", Topic: topic, Partitions: 2, Configs: map[string]string{"retention.ms": "3600000"}})
		expectTopic(2, "3600000")
		check(t, differs("listed", listed(), true))

		call(request{Op: "growTopic", Topic: topic, Partitions: 5})
		call(request{Op: "setConfigs", Topic: topic, Configs: map[string]string{"retention.ms": "7200000"}})
		expectTopic(5, "7200000")

		call(request{Op: "deleteTopic", Topic: topic})
		w.awaitPartitions(topic, 0)
		check(t, differs("listed after deletion", listed(), false))
	})
}

func TestGroupAdmin(t *testing.T) {
	forEachDriver(t, func(t *testing.T, d driver, w *witness) {
		call, topic, group := d.start(t, w.addr), w.createTopic(3), uniqueName(t)
		expectGroup := func(state string, members int) {
			t.Helper()
			described := call(request{Op: "describeGroup", Group: group})
			check(t, differs("state", described.State, state))
			check(t, differs("members", described.Members, members))
			check(t, differs("listed", slices.Contains(call(request{Op: "listGroups"}).Names, group), true))
		}

		written := w.write(topic, "admin", 10)
		m := d.join(t, w.addr, group, topic)
		m.expectRecords(written)
		expectGroup("Stable", 1)

		m.leave()
		expectGroup("Empty", 0)
		committed := call(request{Op: "groupOffsets", Group: group, Topic: topic}).Committed
		check(t, differs("committed offsets", committed, offsets{0: 4, 1: 3, 2: 3}))

		call(request{Op: "deleteGroup", Group: group})
		check(t, differs("listed after deletion", slices.Contains(w.groups(), group), false))
	})
}

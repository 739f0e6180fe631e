//go:build faults

package worker_test

import (
	"testing"

	"github.com/sillage-io/sillage/embedded"
)

func TestAWorkerRidesOutTheLossOfBrokers(t *testing.T) {
	cluster := embedded.StartClusterForTest(t, 3, quickGroups...)
	r := newRig(t, 3, cluster.Addrs()...)
	w := r.start(r.counter())
	for _, ids := range [][]int32{{1}, {2}, {1, 2, 3}} {
		r.send(200, "a", "b", "c", "d")
		r.must(cluster.StopBrokers(ids...))
		if len(ids) == 1 {
			r.send(10, "a", "e")
			r.wantCounts()
		}
		r.must(cluster.StartBrokers(t.Context(), ids...))
	}
	r.send(1, "a")
	r.wantCounts()
	w.stop()
}

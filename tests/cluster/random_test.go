//go:build faults

package cluster

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const roundsPerWipe = 8

var (
	seed   = flag.Uint64("seed", 1, "chooses the random faults")
	rounds = flag.Int("rounds", 20, "how many random faults to cause")
)

// Unlike the other scenarios, this one does not let the cluster settle between faults.
func TestRandomFaultsDuringMoves(t *testing.T) {
	c := startCluster(t, 5, shortJournal)
	w := c.startWorkload()
	w.setRecordBytes(4 << 10)
	random := rand.New(rand.NewPCG(*seed, 0))
	faults := []fault{killingAtOnce, pausing, cutting}
	ongoing := map[int32]fault{}
	heal := func() {
		for id, f := range ongoing {
			f.end(c, id)
		}
		clear(ongoing)
		c.awaitReady(c.ids()...)
	}
	for round := range *rounds {
		// A cluster survives one lost disk at a time.
		wiping := round%roundsPerWipe == roundsPerWipe/2
		if wiping {
			heal()
			c.awaitMoves()
			c.awaitHealthy()
			c.awaitVoters(5)
		}
		var target []int32
		for _, i := range random.Perm(5)[:2+random.IntN(3)] {
			target = append(target, int32(i)+1)
		}
		partition, asked := random.Int32N(partitions), c.node(random.Int32N(5)+1)
		t.Logf("%s try to reassign partition %d to %v", clock(), partition, target)
		// Whether it is accepted depends on the faults, and either outcome is sound.
		_, _ = askWithin[*kmsg.AlterPartitionAssignmentsResponse](c.context(time.Second), asked, reassignment(partition, target))
		time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)

		victim, f := random.Int32N(5)+1, faults[random.IntN(len(faults))]
		if wiping {
			f = fault{"wipe", func(c *cluster, id int32) { c.kill(id); c.wipe(id) }, killingAtOnce.end}
		}
		if _, hit := ongoing[victim]; !hit {
			ongoing[victim] = f
			f.begin(c, victim)
		}
		time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
		for _, id := range c.ids() {
			if f, hit := ongoing[id]; hit && random.IntN(3) > 0 {
				f.end(c, id)
				delete(ongoing, id)
			}
		}
	}
	heal()
	c.awaitMoves()
	w.finish()
}

//go:build faults

package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/sillage-io/sillage/tests/harness"
)

// holdPoints stop the brokers that reach a step of a move. See internal/cluster/hold_faults.go.
type holdPoints struct {
	t   *testing.T
	dir string
}

func (h holdPoints) set(step string) { must(h.t, os.Mkdir(filepath.Join(h.dir, step), 0o700)) }

// await returns a broker that is held at step.
func (h holdPoints) await(step string) int32 {
	h.t.Helper()
	var held []os.DirEntry
	await(h.t, "a broker to reach the step "+step, func() (err error) {
		held, err = os.ReadDir(filepath.Join(h.dir, step))
		return errors.Join(err, unless(len(held) > 0, "none has"))
	})
	id, err := strconv.ParseInt(held[0].Name(), 10, 32)
	must(h.t, err)
	return int32(id)
}

func (h holdPoints) release(step string) {
	must(h.t, os.Rename(filepath.Join(h.dir, step), filepath.Join(h.dir, step+"-released")))
}

func TestMoveSurvivesAKillAtEachStep(t *testing.T) {
	binary, err := harness.TaggedBinary("faults")
	must(t, err)
	for _, role := range []string{"source-leader", "target-leader", "metadata-leader", "all"} {
		t.Run(role, func(t *testing.T) {
			holds := holdPoints{t, t.TempDir()}
			c := startCluster(t, 5, options{binary: binary, env: []string{"HOLD_POINTS_DIR=" + holds.dir}})
			w := c.startWorkload()
			w.write(2 << 20) // Copying it takes several reads.
			for _, step := range []string{"copying", "copied", "sealed", "proceeding", "adopted", "switched"} {
				source := topicIn(c.awaitHealthy(), topic).Partitions[0].Replicas
				// Two brokers copy the partition from afar, and one has it already.
				target := append(without(c.ids(), source...), source[2])
				victim := map[string]int32{"source-leader": source[0], "target-leader": target[0], "metadata-leader": c.awaitVoters(5)}[role]
				holds.set(step)
				c.reassign(0, target...)
				if held := holds.await(step); role == "target-leader" && step != "switched" && step != "copying" {
					victim = held // Whoever won the election takes these steps.
				}
				t.Logf("%s held at %s", clock(), step)
				if role == "all" {
					c.kill(c.ids()...)
					holds.release(step)
					c.start(c.ids()...)
				} else {
					c.kill(victim)
					holds.release(step)
				}
				c.awaitReplicas(0, target)
				w.awaitProgress()
				c.start(without(c.ids(), c.present()...)...)
			}
			w.finish()
			c.awaitOnlyReplicasHoldFiles(0)
		})
	}
}

// awaitOnlyReplicasHoldFiles waits until each replica has one folder for a partition of the workload, and other brokers none.
func (c *cluster) awaitOnlyReplicasHoldFiles(partition int32) {
	c.t.Helper()
	described := topicIn(c.awaitHealthy(), topic)
	for _, id := range c.ids() {
		await(c.t, fmt.Sprintf("broker %d to delete its old copies", id), func() error {
			folders, err := filepath.Glob(filepath.Join(c.node(id).DataDir, "shards", "*", "state", fmt.Sprintf("%x-%d*", described.TopicID, partition)))
			want := 0
			if slices.Contains(described.Partitions[partition].Replicas, id) {
				want = 1
			}
			return errors.Join(err, unless(len(folders) == want, "it has %v, want %d", folders, want))
		})
	}
}

func TestMovesAreRateLimitedAndCanBeCancelled(t *testing.T) {
	const rateSetting = "follower.replication.throttled.rate"
	c := startCluster(t, 4, options{settings: map[string]string{rateSetting: "1000"}})
	w := c.startWorkload()
	const partitionBytes = 8 << 20
	w.write(partitionBytes)
	source := topicIn(c.awaitHealthy(), topic).Partitions[0].Replicas
	newcomer := without(c.ids(), source...)[0]
	target := []int32{newcomer, source[0], source[1]}
	copied := func() int64 { return stateBytes(c.node(newcomer).DataDir, topicIn(c.awaitFailover(), topic).TopicID) }

	// At this rate the move would take hours. Without a limit it takes less time than one round of the workload.
	c.reassign(0, target...)
	await(t, "the copying to begin", func() error { return unless(copied() > 0, "nothing has arrived") })
	for range 5 {
		w.awaitProgress()
	}
	if moves, err := c.moves(); err != nil || len(moves) != 1 || copied() >= partitionBytes {
		t.Fatalf("%d bytes are copied, and the moves are %+v, %v", copied(), moves, err)
	}
	c.reassign(0)
	c.awaitReplicas(0, source)
	w.awaitProgress()

	c.reassign(0, target...)
	c.setClusterDefault(rateSetting, "100000000")
	c.awaitReplicas(0, target)
	w.finish()
	c.awaitOnlyReplicasHoldFiles(0)
}

// stateBytes sums the files that a data folder has for partition 0 of a topic.
func stateBytes(dataDir string, topicID [16]byte) (total int64) {
	files, _ := fs.Glob(os.DirFS(dataDir), fmt.Sprintf("shards/*/state/%x-0*/*", topicID)) // The pattern is valid.
	for _, file := range files {
		if info, err := os.Stat(filepath.Join(dataDir, file)); err == nil {
			total += info.Size()
		}
	}
	return total
}

// write sends large records until each partition has grown by bytes.
func (w *workload) write(bytes int) {
	const large = 128 << 10
	w.cluster.t.Helper()
	w.setRecordBytes(large)
	w.awaitCommits(bytes / large)
	w.setRecordBytes(usualRecordBytes)
}

//go:build faults

package cluster

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const damagedTopic = "harmed"

// writeSegments makes segments that each have an index and an abort, and returns the records.
func (c *cluster) writeSegments(replicas int16, configs map[string]*string, rounds int) (placement, []entry) {
	client := c.client(kgo.TransactionalID("harmer"), kgo.DefaultProduceTopic(damagedTopic), kgo.ProducerBatchCompression(kgo.NoCompression()))
	ctx := c.context(patience)
	configs["segment.bytes"] = new("1048576")
	_, err := kadm.NewClient(client).CreateTopic(ctx, 1, replicas, configs, damagedTopic)
	must(c.t, err)
	for round := range rounds {
		must(c.t, client.BeginTransaction())
		for i := range 2 {
			must(c.t, client.ProduceSync(ctx, &kgo.Record{Key: fmt.Append(nil, round/4, i), Value: make([]byte, 120_000)}).FirstErr())
		}
		must(c.t, client.EndTransaction(ctx, round%2 == 0))
	}
	p := topicIn(c.awaitHealthy(), damagedTopic).Partitions[0]
	var written []entry
	await(c.t, "the last marker", func() error {
		answer, err := c.node(p.Leader).fetch(damagedTopic, 0, 0, -1)
		if err != nil {
			return err
		}
		written, err = c.node(p.Leader).readReplica(damagedTopic, 0)
		return errors.Join(err, unless(answer.LastStableOffset == int64(3*rounds), "the stable offset is %d", answer.LastStableOffset))
	})
	return p, written
}

// files returns a broker's files of the topic that end in suffix, oldest first.
func (c *cluster) files(id int32, suffix string) []string {
	metadata, err := c.node(c.present()[0]).metadata(c.t.Context())
	must(c.t, err)
	paths, err := filepath.Glob(fmt.Sprintf("%s/shards/*/state/%x-0.*/*%s", c.node(id).DataDir, topicIn(metadata, damagedTopic).TopicID, suffix))
	must(c.t, err)
	return paths
}

func flipBit(path string, position int64) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	var b [1]byte
	_, readErr := file.ReadAt(b[:], position)
	b[0] ^= 1
	_, err = file.WriteAt(b[:], position)
	return errors.Join(readErr, err, file.Close())
}

// awaitDamage waits until a broker's counts of segments found damaged, repaired and still damaged are as wanted.
func (c *cluster) awaitDamage(id int32, what string, wanted func(found, repaired, left int) bool) {
	c.t.Helper()
	await(c.t, fmt.Sprintf("broker %d to report %s", id, what), func() error {
		response, err := http.Get("http://" + c.node(id).HTTPAddr + "/metrics")
		if err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		var counts [3]int
		for i, name := range []string{"sillage_damage_found_total", "sillage_damage_repaired_total", "sillage_damaged_segments"} {
			_, value, _ := strings.Cut(string(body), "\n"+name+" ")
			_, unreadable := fmt.Sscan(value, &counts[i])
			err = errors.Join(err, unreadable)
		}
		return errors.Join(err, response.Body.Close(), unless(wanted(counts[0], counts[1], counts[2]), "found, repaired, left: %v", counts))
	})
}

// awaitRepairs allows more repairs, as a segment that is harmed in several files may be mended more than once.
func (c *cluster) awaitRepairs(id int32, least int) {
	c.t.Helper()
	c.awaitDamage(id, fmt.Sprint(least, " repairs"), func(_, repaired, left int) bool { return repaired >= least && left == 0 })
}

func (c *cluster) expectRecords(id int32, want []entry) {
	c.t.Helper()
	await(c.t, "every record", func() error {
		got, err := c.node(id).readReplica(damagedTopic, 0)
		return errors.Join(err, checkReplicas(want, map[int32][]entry{id: got}))
	})
}

func (c *cluster) expectVerified(id int32) {
	c.t.Helper()
	c.stop(id)
	c.run("log", "verify", "--data-dir", c.node(id).DataDir)
}

var eagerScrub = map[string]string{"log.scrub.interval.ms": "200", "log.scrub.bytes.per.second": "50000000", "log.cleaner.backoff.ms": "100"}

func TestDamagedReplicaHeals(t *testing.T) {
	c := startCluster(t, 3, options{settings: eagerScrub})
	p, written := c.writeSegments(3, map[string]*string{}, 12)
	c.awaitEqualReplicas(damagedTopic, p)

	// A follower is harmed while it is stopped, and has to take a write in the segment that is cut short.
	follower := p.Replicas[1]
	c.stop(follower)
	logs, indexes, aborts := c.files(follower, ".log"), c.files(follower, ".index"), c.files(follower, ".aborts")
	must(t, errors.Join(flipBit(indexes[0], 3), flipBit(aborts[0], 3), os.Remove(logs[1]), os.Remove(aborts[1])))
	must(t, errors.Join(os.Truncate(logs[2], 1000), os.Truncate(indexes[2], 5), os.Truncate(aborts[2], 5)))
	must(t, c.client().ProduceSync(c.context(patience), &kgo.Record{Topic: damagedTopic}).FirstErr())
	c.start(follower)
	c.awaitRepairs(follower, 3)
	all := c.awaitEqualReplicas(damagedTopic, p)[follower]
	if len(all) != len(written)+1 || !slices.Equal(all[:len(written)], written) {
		t.Fatalf("the follower has %v, and one more than these were written: %v", all, written)
	}

	// The leader is harmed while it runs: in a record, in a leader epoch, and in the length of its active segment.
	logs = c.files(p.Leader, ".log")
	must(t, errors.Join(flipBit(logs[0], 5000), flipBit(logs[1], 15), os.Truncate(logs[2], 300_000)))
	c.awaitRepairs(p.Leader, 3)
	c.expectRecords(p.Leader, all)
	c.awaitDamage(p.Replicas[2], "no damage", func(found, _, _ int) bool { return found == 0 })
	c.expectVerified(follower)
	c.expectVerified(p.Leader)
}

func TestDamagedCompactedReplicaHeals(t *testing.T) {
	c := startCluster(t, 3, options{settings: eagerScrub})
	p, _ := c.writeSegments(3, map[string]*string{"cleanup.policy": new("compact"), "min.cleanable.dirty.ratio": new("0")}, 6)
	for _, id := range p.Replicas {
		await(t, "a cleaning", func() error {
			logs := c.files(id, ".log")
			return unless(len(logs) == 2 && strings.Contains(filepath.Base(logs[0]), "-"), "the files are %v", logs)
		})
	}
	written := c.awaitEqualReplicas(damagedTopic, p)[p.Leader]
	must(t, flipBit(c.files(p.Leader, ".log")[0], 5000))
	c.awaitRepairs(p.Leader, 1)
	c.expectRecords(p.Leader, written)
	c.expectVerified(p.Leader)
}

func TestConsumerNeverGetsTheDamageThatItsFetchFinds(t *testing.T) {
	c := startCluster(t, 3, options{settings: map[string]string{"log.scrub.interval.ms": "0"}})
	p, written := c.writeSegments(3, map[string]*string{}, 2)
	c.awaitEqualReplicas(damagedTopic, p)
	must(t, flipBit(c.files(p.Leader, ".log")[0], 5000))
	consumer, ctx := c.client(kgo.ConsumeTopics(damagedTopic)), c.context(patience)
	var got []entry
	for len(got) < len(written) {
		fetches := consumer.PollFetches(ctx)
		must(t, fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { got = append(got, entryOf(record)) })
	}
	must(t, checkReplicas(written, map[int32][]entry{p.Leader: got}))
	c.awaitRepairs(p.Leader, 1)
}

// With the scrub off, only the copy can find the damage.
func TestCatchUpAndMoveRefuseADamagedSource(t *testing.T) {
	c := startCluster(t, 3, options{settings: map[string]string{"log.scrub.interval.ms": "0"}})
	p, written := c.writeSegments(2, map[string]*string{}, 12)
	c.awaitEqualReplicas(damagedTopic, p)
	spare := without(c.ids(), p.Replicas...)[0]

	must(t, errors.Join(flipBit(c.files(p.Leader, ".log")[0], 15), flipBit(c.files(p.Replicas[1], ".log")[1], 5000)))
	assignment := kadm.AlterPartitionAssignmentsReq{}
	assignment.Assign(damagedTopic, 0, append(slices.Clone(p.Replicas), spare))
	_, err := kadm.NewClient(c.client()).AlterPartitionAssignments(c.context(patience), assignment)
	must(t, err)
	c.awaitMoves()
	c.awaitHealthy()
	for _, id := range c.ids() {
		c.expectRecords(id, written)
	}

	c.kill(spare)
	c.wipe(spare)
	must(t, errors.Join(flipBit(c.movedFiles(p.Replicas[0])[0], 15), flipBit(c.movedFiles(p.Replicas[1])[1], 5000)))
	c.start(spare)
	c.expectRecords(spare, written)
	c.expectInLog(spare, "another broker's copy of a file is damaged")
	c.expectVerified(spare)
}

// movedFiles waits until a broker has removed the files of the shard that the topic left.
func (c *cluster) movedFiles(id int32) (logs []string) {
	await(c.t, "the old files to go", func() error {
		logs = c.files(id, ".log")
		return unless(len(logs) == 3, "the files are %v", logs)
	})
	return logs
}

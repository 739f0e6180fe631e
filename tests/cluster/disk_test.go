//go:build faults

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	fewElections   = 12
	journalBytes   = 1 << 20
	caughtUpByCopy = "catching up from another replica's files"
)

var shortJournal = options{settings: map[string]string{"journal.retention.bytes": "1048576", "journal.checkpoint.bytes": "262144"}}

func (c *cluster) wipe(ids ...int32) {
	c.t.Logf("%s wipe %v", clock(), ids)
	for _, id := range ids {
		must(c.t, c.node(id).Wipe())
	}
}

func (c *cluster) expectInLog(id int32, text string) {
	c.t.Helper()
	await(c.t, "a line in the log", func() error {
		return unless(strings.Contains(c.node(id).Log(), text), "broker %d has not said %q", id, text)
	})
}

// expectFullMember shows that a broker counts towards majorities: records flow while another is dead.
func (w *workload) expectFullMember(id int32) {
	c := w.cluster
	c.t.Helper()
	c.awaitHealthy()
	c.awaitVoters(3)
	other := without(c.present(), id)[0]
	c.kill(other)
	w.awaitProgress()
	c.start(other)
}

func TestWipedDisksCatchUpOneAfterAnother(t *testing.T) {
	c := startCluster(t, 3, shortJournal)
	w := c.startWorkload()
	w.write(2 * journalBytes)
	for _, id := range c.ids() {
		c.kill(id)
		c.wipe(id)
		w.awaitProgress()
		c.start(id)
		c.awaitHealthy()
		c.awaitVoters(3)
		c.expectInLog(id, caughtUpByCopy)
	}
	w.finish()
}

func TestBrokerAwayForLongerThanTheJournalCatchesUp(t *testing.T) {
	for _, f := range []fault{killing, cutting} {
		t.Run(f.name, func(t *testing.T) {
			c := startCluster(t, 3, shortJournal)
			w := c.startWorkload()
			f.begin(c, 2)
			w.write(2 * journalBytes)
			f.end(c, 2)
			c.expectInLog(2, caughtUpByCopy)
			w.expectFullMember(2)
			w.finish()
		})
	}
}

func TestFolderRestoredFromAnOlderCopyCatchesUp(t *testing.T) {
	c := startCluster(t, 3, shortJournal)
	w := c.startWorkload()
	backup := filepath.Join(t.TempDir(), "backup")
	c.stop(2)
	must(t, os.CopyFS(backup, os.DirFS(c.node(2).DataDir)))
	c.start(2)
	w.expectFullMember(2)

	c.kill(2)
	c.wipe(2)
	must(t, os.CopyFS(c.node(2).DataDir, os.DirFS(backup)))
	c.start(2)
	c.expectInLog(2, "older copy")
	w.expectFullMember(2)
	w.finish()
}

// Brokers 1 and 2 would be a majority of their --peers, and 1 is the one that founds.
func TestEmptyBrokersNeverFoundASecondCluster(t *testing.T) {
	c := startCluster(t, 3, options{})
	w := c.startWorkload()
	clusterID := *c.awaitHealthy().ClusterID
	c.kill(1, 2, 3)
	backups := t.TempDir()
	backup := func(id int32) string { return filepath.Join(backups, fmt.Sprint(id)) }
	for _, id := range []int32{1, 2} {
		must(t, os.Rename(c.node(id).DataDir, backup(id)))
		c.launch(id)
	}
	// They say so each time they have waited for a while: first with broker 3 down, then with it up but alone.
	expectWaiting := func(times int) {
		for _, id := range []int32{1, 2} {
			await(t, "an empty broker to go on waiting", func() error {
				log := c.node(id).Log()
				if strings.Count(log, "msg=ready") > 1 {
					t.Fatalf("broker %d became ready", id)
				}
				return unless(strings.Count(log, "waiting to found or join") >= times, "broker %d has not said that it waits", id)
			})
		}
	}
	expectWaiting(1)
	c.launch(3)
	expectWaiting(2)

	// One of the disks turns up, which makes a majority. The other broker then joins empty.
	c.kill(2)
	c.wipe(2)
	must(t, os.Rename(backup(2), c.node(2).DataDir))
	c.start(2)
	c.awaitReady(1, 3)
	// The two voters, one of which has stood in vain for long, must not take turns deposing each other.
	for _, p := range topicIn(c.awaitFailover(), topic).Partitions {
		if p.LeaderEpoch > fewElections {
			t.Errorf("partition %d has reached leader epoch %d", p.Partition, p.LeaderEpoch)
		}
	}
	for _, id := range c.ids() {
		metadata, err := c.node(id).metadata(t.Context())
		must(t, err)
		if *metadata.ClusterID != clusterID {
			t.Errorf("broker %d is in cluster %s, want %s", id, *metadata.ClusterID, clusterID)
		}
	}
	w.finish()
}

func TestRecoveryFromOneSurvivor(t *testing.T) {
	c := startCluster(t, 3, options{})
	w := c.startWorkload()
	// Recovery may lose what the survivor lacks. Here it lacks nothing, so nothing may be lost.
	w.drain()
	ends := w.sentSoFar()
	for _, described := range c.awaitHealthy().Topics {
		for _, p := range described.Partitions {
			c.awaitEqualReplicas(*described.Topic, p)
		}
	}
	c.kill(1, 2, 3)
	w.setRecordBytes(usualRecordBytes)

	report := c.run("cluster", "recover", "--data-dir", c.node(3).DataDir, "--accept-data-loss")
	for p, end := range ends {
		if !regexp.MustCompile(fmt.Sprintf(`(?m)^%s +%d .* from offset %d on$`, topic, p, end)).MatchString(report) {
			t.Errorf("partition %d ends at %d, and the report says:\n%s", p, end, report)
		}
	}
	c.start(3)
	w.awaitProgress()

	c.launch(1)
	await(t, "a broker from before the recovery to stop", func() error { return unless(!c.node(1).Running(), "it runs") })
	c.expectInLog(1, "start it with an empty data folder")

	c.wipe(1, 2)
	c.start(1, 2)
	c.raiseToThreeReplicas()
	c.awaitVoters(3)
	c.kill(3)
	c.awaitFailover()
	w.awaitProgress()
	c.start(3)
	w.finish()
}

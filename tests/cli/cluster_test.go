package cli_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

type clusterStatus struct {
	Version int
	Brokers []struct {
		ID                  int32
		Rack                string
		Up, Decommissioning bool
		Voter               bool `json:"metadata_voter"`
		Leaders, Replicas   int
		Safe                bool `json:"safe_to_stop"`
	}
	Offline         []struct{ Topic string }
	UnderReplicated []struct{ Topic string } `json:"under_replicated"`
	Moves           []move
}

type move struct {
	Topic    string
	From, To []int32
	Copied   int64 `json:"copied_bytes"`
	Total    int64 `json:"total_bytes"`
}

// withCluster gives each broker a rack of its own, and addresses broker 1.
func withCluster(t *testing.T, size int) (cli, *harness.Cluster) {
	if os.Getenv(harness.BrokerVariable) != "" {
		t.Skip("needs a cluster of its own")
	}
	t.Parallel()
	cluster, err := harness.StartCluster(size, harness.Options{Customize: func(b *harness.Broker, options *harness.Options) {
		options.Args = append(options.Args, "--rack", fmt.Sprint("rack-", b.ID))
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Log())
		}
		_ = cluster.Close()
	})
	return cli{t, cluster.Broker(1).Addr}, cluster
}

func (c cli) status() (status clusterStatus) {
	c.Helper()
	c.decode(&status, "cluster", "status")
	return status
}

// awaitBrokers waits for a line of each broker's id, leaders/replicas and the words that hold of it.
func (c cli) awaitBrokers(want string) (status clusterStatus) {
	c.Helper()
	var last string
	c.eventually(want, func() bool {
		status = c.status()
		var described []string
		for _, b := range status.Brokers {
			text := fmt.Sprintf("%d %d/%d", b.ID, b.Leaders, b.Replicas)
			for i, holds := range []bool{!b.Up, b.Decommissioning, b.Safe} {
				if holds {
					text += []string{" down", " leaving", " safe"}[i]
				}
			}
			described = append(described, text)
		}
		if got := strings.Join(described, ", "); got != last {
			last = got
			c.Log(got)
		}
		return last == want
	})
	return status
}

// fill gives each partition a megabyte or more that does not compress.
func (c cli) fill(topic string, partitions int32, megabytes int) {
	c.Helper()
	var records []*kgo.Record
	for i := range int(partitions) * megabytes * 2 {
		value := make([]byte, 512<<10)
		_, _ = rand.Read(value)
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(i) % partitions, Value: value})
	}
	c.check(c.kafka().ProduceSync(c.Context(), records...).FirstErr())
}

func TestClusterStatusFollowsFailures(t *testing.T) {
	c, cluster := withCluster(t, 3)
	topic := c.newTopic("-p", "3")
	status := c.awaitBrokers("1 1/3 safe, 2 1/3 safe, 3 1/3 safe")
	c.equal(fmt.Sprint(status.Version, status.Brokers[2].Voter, " ", status.Brokers[2].Rack), "1 true rack-3")
	c.contains(c.run("cluster", "status"), "3 (0 offline, 0 under-replicated)", cluster.Broker(2).Addr, "leader", "voter")
	c.equal(c.run("cluster", "status", "--safe-to-stop", "2"), "Broker 2 is safe to stop.\n")
	c.fails("there is no broker 7; the cluster has 1,2,3", "cluster", "status", "--safe-to-stop", "7")

	c.run("topic", "alter", topic, "-c", "min.insync.replicas=3")
	c.fails("3 partitions, such as "+topic+"/0, would have fewer than min.insync.replicas", "cluster", "status", "--safe-to-stop", "2")
	c.run("topic", "alter", topic, "--unset", "min.insync.replicas")

	c.check(cluster.Broker(3).Kill())
	c.eventually("new leaders", func() bool { return len(c.status().UnderReplicated) == 3 })
	c.feed("", "cluster", "status", "--safe-to-stop", "2").exits(1, "the metadata would have 1 of 3 voters caught up, and needs 2", "would have no caught-up majority")
	c.contains(c.run("cluster", "status"), "down", "3 under-replicated", "Without broker 1: ")
	c.fails("broker 3 is down", "cluster", "rebalance")
	c.fails("broker 3 is down", "cluster", "upgrade")

	c.check(cluster.Broker(3).Restart())
	c.awaitBrokers("1 1/3 safe, 2 1/3 safe, 3 1/3 safe")
	c.equal(c.run("cluster", "upgrade"), "The cluster is already at version 1.\n")
	c.fails("broker 1 supports up to version 1, not 2", "cluster", "upgrade", "--to", "2")
}

func TestClusterGrowsAndShrinks(t *testing.T) {
	c, cluster := withCluster(t, 3)
	topic := c.newTopic("-p", "4")
	for partition, letters := range []string{"ab", "cd", "ef", "gh"} {
		c.store(topic, int32(partition), letters)
	}
	c.fails("has 3 replicas, and 2 brokers would remain", "cluster", "decommission", "3")
	_, err := cluster.Add()
	c.check(err)

	var plan struct{ Moves []move }
	c.decode(&plan, "cluster", "rebalance", "--dry-run")
	c.equal(len(plan.Moves) > 0, true)
	c.awaitBrokers("1 2/4 safe, 2 1/4 safe, 3 1/4 safe, 4 0/0 safe")
	c.contains(c.run("cluster", "rebalance"), fmt.Sprintf("Moved %d partitions.", len(plan.Moves)))
	c.awaitBrokers("1 1/3 safe, 2 1/3 safe, 3 1/3 safe, 4 1/3 safe")
	c.equal(c.run("cluster", "rebalance"), "The partitions are already spread evenly.\n")

	// The command knows only the address of the broker that goes.
	c.contains(c.run("cluster", "decommission", "1"), "Broker 1 has been removed")
	c.check(cluster.Broker(1).AwaitExit())
	c.addr = cluster.Broker(4).Addr
	c.fails("there is no broker 1", "cluster", "decommission", "1")
	c.consumes("a b c d e f g h", topic, "--until", "end")
	single := c.newTopic("-p", "3", "-r", "1")
	c.store(single, 1, "xy")
	c.fails("the cluster has 3 brokers", "cluster", "rebalance", "--min-replicas", "4")
	c.run("cluster", "rebalance", "--min-replicas", "3")
	c.consumes("x y", single, "--until", "end")
	for _, broker := range c.status().Brokers {
		c.equal(broker.Replicas, 4+3)
	}
}

func TestClusterMovesAreLimitedShownAndCancelled(t *testing.T) {
	c, cluster := withCluster(t, 1)
	topic := c.newTopic("-p", "2")
	c.fill(topic, 2, 8)
	_, err := cluster.Add()
	c.check(err)

	c.contains(c.feed("", "cluster", "rebalance", "--rate", "1KiB", "--no-wait").exits(0, "at most 1.0 KiB a second"), "Started to move 1 partition")
	var moves []move
	c.eventually("the first bytes", func() bool {
		c.decode(&moves, "cluster", "moves")
		return moves[0].Copied > 0
	})
	c.equal(fmt.Sprint(moves[0].From, moves[0].To, moves[0].Total>>20, moves[0].Copied < moves[0].Total), "[1] [2] 8 true")
	c.contains(c.run("cluster", "status"), " of 8.0 MiB")
	c.fails("moves are under way for 1 partition", "cluster", "rebalance")
	c.equal(c.run("cluster", "moves", "--cancel"), "Cancelled 1 move.\n")
	c.equal(c.run("cluster", "moves"), "No partition is moving.\n")

	waiting := c.feed("", "cluster", "rebalance")
	c.eventually("the move", func() bool { return len(c.status().Moves) == 1 })
	c.run("cluster", "moves", "--cancel")
	waiting.exits(1, "did not move as planned")

	c.run("cluster", "decommission", "1", "--no-wait")
	c.awaitBrokers("1 2/2 leaving, 2 0/0")
	c.equal(c.run("cluster", "moves", "--rate", "1GB", "--wait"), "No partition is moving.\n")
	c.check(cluster.Broker(1).AwaitExit())
	c.addr = cluster.Broker(2).Addr
	c.awaitBrokers("2 2/2")
	c.fails("broker 2 is the last one", "cluster", "decommission", "2")
}

func TestClusterRecoversFromOneSurvivor(t *testing.T) {
	c, cluster := withCluster(t, 3)
	offline, survivor := cli{T: t}, cluster.Broker(1)
	replicated, scattered := c.newTopic(), c.newTopic("-p", "3", "-r", "1")
	c.store(replicated, 0, "abc")
	for partition := range int32(3) {
		c.store(scattered, partition, "x")
	}
	recovery := []string{"cluster", "recover", "--data-dir", survivor.DataDir, "--accept-data-loss"}
	offline.fails("stop that broker first", recovery...)

	c.check(cluster.Broker(2).Kill())
	c.store(replicated, 0, "d") // so the survivor is in the majority that has it all
	c.check(cluster.Broker(3).Kill())
	c.contains(c.run("cluster", "status", "--timeout", "3s"), "no leader: a majority of its voters is down", "offline")
	c.check(survivor.Kill())

	before := describeFiles(c, survivor.DataDir)
	offline.feed("", recovery[:4]...).exits(1, "nothing was changed", "acknowledged records", "--accept-data-loss")
	c.equal(describeFiles(c, survivor.DataDir), before)

	report := offline.run(recovery...)
	c.contains(report, "4 partitions, 2 of them emptied", "any records from offset 4 on", "group offsets may be missing", "--join")
	c.check(survivor.Restart())
	c.consumes("a b c d", replicated, "--until", "end")
	c.consumes("x", scattered, "--until", "end")

	for _, lost := range cluster.Brokers[1:] {
		c.check(lost.Wipe())
		lost.AddArgs("--join", survivor.PeerAddr)
	}
	c.check(cluster.Start())
	c.eventually("every replica to catch up", func() bool {
		status := c.status()
		return status.Brokers[1].Safe && status.Brokers[2].Safe && len(status.Offline)+len(status.UnderReplicated) == 0
	})
}

func describeFiles(c cli, dir string) string {
	c.Helper()
	var files strings.Builder
	c.check(filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(&files, path, info.Size(), info.ModTime())
		}
		return err
	}))
	return files.String()
}

func TestClusterCommandsRefuseBadInput(t *testing.T) {
	t.Parallel()
	c, empty := cli{T: t}, t.TempDir()
	before := describeFiles(c, empty)
	for _, dir := range []string{empty, filepath.Join(empty, "missing")} {
		c.fails("does not exist, or holds no broker's data", "cluster", "recover", "--data-dir", dir, "--accept-data-loss")
	}
	c.equal(describeFiles(c, empty), before)
	c.feed("", "cluster", "recover").exits(2, "missing --data-dir")

	var err error
	c.addr, err = harness.FreeAddr()
	c.check(err)
	for args, phrase := range map[string]string{
		"decommission":              "missing ID",
		"decommission two":          "must be a whole number",
		"rebalance --rate 50":       "at least 1KiB",
		"rebalance --rate 1,5MB":    "at least 1KiB",
		"rebalance --rate 99999EiB": "at least 1KiB",
		"moves --wait --cancel":     "not both",
		"upgrade --to 0":            "from 1 to",
	} {
		c.feed("", append([]string{"cluster"}, strings.Fields(args)...)...).exits(2, phrase)
	}
}

package serve_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/tests/harness"
)

func eventually[T comparable](t *testing.T, what string, want T, observe func() T) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if got := observe(); got == want {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%s is still %v, want %v", what, got, want)
		}
	}
}

// members lists the brokers that clients of addr are told about, as ID and rack.
func members(t *testing.T, addr string) string {
	t.Helper()
	var all []string
	for _, b := range metadata(t, addr).Brokers {
		member := fmt.Sprint(b.NodeID)
		if b.Rack != nil {
			member += *b.Rack
		}
		all = append(all, member)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func awaitMembers(t *testing.T, addr, want string) {
	t.Helper()
	eventually(t, "the brokers that "+addr+" knows", want, func() string { return members(t, addr) })
}

func recordCount(t *testing.T, addr, topic string) (count int64) {
	t.Helper()
	ends, err := admin(t, addr).ListEndOffsets(t.Context(), topic)
	if err != nil || ends.Error() != nil {
		return -1
	}
	ends.Each(func(end kadm.ListedOffset) { count += end.Offset })
	return count
}

func startCluster(t *testing.T, size int) *harness.Cluster {
	t.Helper()
	cluster, err := harness.StartCluster(size, harness.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Close()) })
	return cluster
}

func TestPeersFoundAClusterThatOthersJoin(t *testing.T) {
	t.Parallel()
	first, second, third := freeAddr(t), freeAddr(t), freeAddr(t)
	peers := fmt.Sprintf("1@%s,2@%s,3@%s", first, second, third)
	brokers := []*process{
		launch(t, anyPorts, "--peers", peers, "--rack", "a"),
		launch(t, anyPorts, "--node-id", "2", "--peers", peers, "--rack", "b"),
		launch(t, append([]string{"SILLAGE_NODE_ID=3", "SILLAGE_PEERS=" + peers, "SILLAGE_RACK=c"}, anyPorts...)),
	}
	for _, p := range brokers {
		equal(t, "the brokers at the start", members(t, p.awaitReady().addr()), "1a 2b 3c")
	}
	equal(t, "the peer port", brokers[1].reported("peer"), second)

	brokers = append(brokers,
		serve(t, anyPorts, "--node-id", "4", "--peer-listen", "127.0.0.1:0", "--join", freeAddr(t)+","+second),
		serve(t, append([]string{"SILLAGE_NODE_ID=5", "SILLAGE_PEER_LISTEN=127.0.0.1:0", "SILLAGE_JOIN=" + third}, anyPorts...)))
	for _, p := range brokers {
		awaitMembers(t, p.addr(), "1a 2b 3c 4 5")
		equal(t, "the cluster id", p.reported("cluster"), brokers[0].reported("cluster"))
	}
}

func TestASingleBrokerGrowsIntoACluster(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	alone := serve(t, anyPorts, "--data-dir", folder)
	equal(t, "the peer port of a single broker", alone.reported("peer"), "")
	must(t, produce(t, alone.addr(), "kept", "x"))
	alone.stop(syscall.SIGTERM)

	first := serve(t, anyPorts, "--data-dir", folder, "--peer-listen", freeAddr(t))
	second := serve(t, anyPorts, "--node-id", "2", "--peer-listen", freeAddr(t), "--join", first.reported("peer"))
	awaitMembers(t, second.addr(), "1 2")
	eventually(t, "the count of records", 1, func() int64 { return recordCount(t, second.addr(), "kept") })
}

// The one broker that is left of two cannot win an election, so only a hand-over raises the epoch.
func TestAStopHandsOverLeadership(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, 2)
	survivor := cluster.Broker(2).Addr
	_, err := admin(t, survivor).CreateTopic(t.Context(), 2, 2, nil, "led")
	must(t, err)
	var before kmsg.MetadataResponseTopicPartition
	eventually(t, "whether broker 1 leads a partition that broker 2 can take", true, func() bool {
		return slices.ContainsFunc(metadata(t, survivor).Topics[0].Partitions, func(p kmsg.MetadataResponseTopicPartition) bool {
			before = p
			return p.Leader == 1 && p.Replicas[0] == 1 && len(p.ISR) == 2
		})
	})

	must(t, cluster.Broker(1).Stop())
	if after := metadata(t, survivor).Topics[0].Partitions[before.Partition]; after.LeaderEpoch <= before.LeaderEpoch {
		t.Errorf("the partition went from %+v to %+v:\n%s", before, after, cluster.Log())
	}
}

func TestADecommissionedBrokerExitsAndStaysOut(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, 3)
	args := []string{"--node-id", "4", "--data-dir", t.TempDir(), "--peer-listen", freeAddr(t), "--join", cluster.Broker(1).PeerAddr}
	leaver := serve(t, anyPorts, args...)
	response := ask[*kmsg.UnregisterBrokerResponse](t, cluster.Broker(1).Addr, &kmsg.UnregisterBrokerRequest{BrokerID: 4})
	equal(t, "the error code of UnregisterBroker", response.ErrorCode, 0)
	leaver.wantExit(0, `level=INFO msg="this broker has been removed from its cluster`)
	launch(t, anyPorts, args...).wantExit(1, "removed")
	awaitMembers(t, cluster.Broker(1).Addr, "1 2 3")
}

// The variables are those of the three-node example that comes with Kafka's Docker image.
func TestKafkasComposeEnvironments(t *testing.T) {
	t.Parallel()
	controllers := []string{freeAddr(t), freeAddr(t), freeAddr(t)}
	voters := fmt.Sprintf("KAFKA_CONTROLLER_QUORUM_VOTERS=1@%s,2@%s,3@%s", controllers[0], controllers[1], controllers[2])
	environment := func(id int, controller, quorum string) []string {
		roles, clients := "broker", fmt.Sprintf("PLAINTEXT_HOST://%s,PLAINTEXT://%s", freeAddr(t), freeAddr(t))
		listeners := clients
		if controller != "" {
			roles, listeners = "broker,controller", clients+",CONTROLLER://"+controller
		}
		return []string{
			fmt.Sprint("KAFKA_NODE_ID=", id), "KAFKA_PROCESS_ROLES=" + roles, quorum,
			"KAFKA_LISTENERS=" + listeners, "KAFKA_ADVERTISED_LISTENERS=" + clients,
			"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT",
			"KAFKA_INTER_BROKER_LISTENER_NAME=PLAINTEXT", "KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER",
			"CLUSTER_ID=c2lsbGFnZS10ZXN0LWlkcw", "KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1", "KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS=0",
			"KAFKA_TRANSACTION_STATE_LOG_MIN_ISR=1", "KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR=1",
			"KAFKA_LOG_DIRS=" + t.TempDir(), "SILLAGE_HTTP=off",
		}
	}
	environments := [][]string{
		environment(1, controllers[0], voters), environment(2, controllers[1], voters), environment(3, controllers[2], voters),
		append(environment(4, "", voters), "KAFKA_BROKER_RACK=east"),
		environment(5, "", "KAFKA_CONTROLLER_QUORUM_BOOTSTRAP_SERVERS="+strings.Join(controllers, ",")),
	}
	// In the second round the nodes without a controller listener come back on other peer ports.
	for round := range int64(2) {
		var brokers []*process
		for _, env := range environments {
			brokers = append(brokers, launch(t, env))
		}
		for _, p := range brokers {
			awaitMembers(t, p.awaitReady().addr(), "1 2 3 4east 5")
			equal(t, "the cluster id", p.reported("cluster"), "c2lsbGFnZS10ZXN0LWlkcw")
		}
		must(t, produce(t, brokers[4].addr(), "events", "x"))
		eventually(t, "the count of records", round+1, func() int64 { return recordCount(t, brokers[3].addr(), "events") })
		for _, p := range brokers {
			p.stop(syscall.SIGTERM)
		}
	}
}

func TestALocalClusterSurvivesARestart(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	addrs, err := harness.ConsecutiveAddrs(3)
	must(t, err)
	start := func(size string) *process {
		return launch(t, anyPorts, "--local-cluster", size, "--data-dir", folder, "--listen", addrs[0])
	}
	for round, signal := range []os.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		p := start("3").awaitLog(`msg="cluster ready" bootstrap=` + strings.Join(addrs, ",") + "\n")
		for _, addr := range addrs {
			awaitMembers(t, addr, "1 2 3")
		}
		must(t, produce(t, addrs[round], "kept", "x"))
		eventually(t, "the count of records", int64(round+1), func() int64 { return recordCount(t, addrs[2], "kept") })
		equal(t, "the count of replicas", len(metadata(t, addrs[0]).Topics[0].Partitions[0].Replicas), 3)
		must(t, p.cmd.Process.Signal(signal))
		p.wantExit([]int{-1, 0}[round])
	}
	for id := range 3 {
		_, err := os.Stat(filepath.Join(folder, "node-"+strconv.Itoa(id+1)))
		must(t, err)
	}
	start("2").wantExit(1, "holds more than 2 brokers")

	taken, err := net.Listen("tcp", addrs[1])
	must(t, err)
	defer func() { _ = taken.Close() }()
	start("3").wantExit(1, addrs[1]+": address already in use")
}

func TestWhatAClusterRefuses(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, 3)
	seed := cluster.Broker(1)
	joining := func(t *testing.T, id, through string, more ...string) *process {
		return launch(t, anyPorts, append(more, "--node-id", id, "--peer-listen", freeAddr(t), "--join", through)...)
	}
	t.Run("another cluster's data", func(t *testing.T) {
		folder := t.TempDir()
		alone := serve(t, anyPorts, "--data-dir", folder, "--node-id", "4")
		must(t, produce(t, alone.addr(), "kept", "x"))
		alone.stop(syscall.SIGTERM)
		joining(t, "4", seed.PeerAddr, "--data-dir", folder).wantExit(1, folder, "another cluster's", alone.reported("cluster"))
		equal(t, "the count of records", recordCount(t, serve(t, anyPorts, "--data-dir", folder, "--node-id", "4").addr(), "kept"), 1)
	})
	t.Run("the id of the seed", func(t *testing.T) {
		joining(t, "1", seed.PeerAddr).wantExit(1, "node id 1 is in use", seed.PeerAddr)
	})
	t.Run("the id of another member", func(t *testing.T) {
		joining(t, "2", seed.PeerAddr).wantExit(1, "node id 2 is in use", cluster.Broker(2).PeerAddr)
	})
	t.Run("a Kafka port in place of a peer port", func(t *testing.T) {
		joining(t, "4", seed.Addr).wantExit(1, seed.Addr, "peer port")
	})
	t.Run("a member's folder with no peer port", func(t *testing.T) {
		member := cluster.Broker(3)
		must(t, member.Stop())
		launch(t, anyPorts, "--node-id", "3", "--data-dir", member.DataDir).wantExit(1, member.DataDir, "no peer port: give --peer-listen")
		must(t, member.Restart())
	})
	awaitMembers(t, seed.Addr, "1 2 3")
	must(t, produce(t, seed.Addr, "unharmed", "x"))
}

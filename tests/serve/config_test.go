package serve_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	t.Parallel()
	root, fileAddr, variableAddr, flagAddr := t.TempDir(), freeAddr(t), freeAddr(t), freeAddr(t)
	file := writeFile(t, root, "server.properties", fmt.Sprintf(
		"listeners=PLAINTEXT://%s\nlog.dirs=%s/file\nnum.partitions=2\nlog.retention.ms=2\nmessage.max.bytes=2\ngroup.max.size=2\n", fileAddr, root))
	serve(t, []string{
		"SILLAGE_CONFIG=" + file, "SILLAGE_HTTP=off", "SILLAGE_LISTEN=" + variableAddr, "SILLAGE_DATA_DIR=" + root + "/variable",
		"SILLAGE_ADVERTISE=variable.invalid:1", "KAFKA_LOG_RETENTION_MS=3", "KAFKA_MESSAGE_MAX_BYTES=3",
		"SILLAGE_SET=message.max.bytes=4,group.max.size=4,log.cleanup.policy=compact,delete",
	}, "--listen", flagAddr, "--set", "group.max.size=5")

	equal(t, "the advertised broker", advertised(t, flagAddr), "1@variable.invalid:1")
	wantClosed(t, fileAddr)
	wantClosed(t, variableAddr)
	values := described(t, flagAddr, kmsg.ConfigResourceTypeBroker, "1")
	for name, want := range map[string]string{
		"num.partitions": "2", "log.retention.ms": "3", "message.max.bytes": "4", "group.max.size": "5",
		"log.cleanup.policy": "compact,delete", "log.dirs": root + "/variable", "listeners": "PLAINTEXT://" + flagAddr,
	} {
		equal(t, name, values[name], want)
	}
	if _, err := os.Stat(filepath.Join(root, "file")); err == nil {
		t.Error("the file's data folder was made")
	}
}

// The settings are like those of a one-node Kafka as it is shipped, saved on Windows.
func TestAKafkaPropertiesFileWorksAsItIs(t *testing.T) {
	t.Parallel()
	root, clients, controller := t.TempDir(), freeAddr(t), freeAddr(t)
	text := strings.NewReplacer("CLIENTS", portOf(clients), "QUORUM", portOf(controller), "ROOT", root, "\n", "\r\n").Replace("\ufeff" + `process.roles=broker,controller
node.id=7
controller.quorum.bootstrap.servers=localhost:QUORUM
listeners=PLAINTEXT://127.0.0.1:CLIENTS,\
    CONTROLLER://127.0.0.1:QUORUM
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:CLIENTS,CONTROLLER://localhost:QUORUM
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
# Threads
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
socket.request.max.bytes=104857600
log.dirs=ROOT/logs
num.partitions=3
offsets.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.state.log.min.isr=1
log.retention.hours=24
log.segment.bytes=1073741824
log.retention.check.interval.ms=300000
broker.rack=east
`)
	p := serve(t, nil, "--config", writeFile(t, root, "server.properties", text), "--http", "off")

	equal(t, "the advertised broker", advertised(t, clients), "7@localhost:"+portOf(clients))
	equal(t, "the rack", *metadata(t, clients).Brokers[0].Rack, "east")
	equal(t, "the data folder", p.reported("data"), root+"/logs")
	equal(t, "the peer port", p.reported("peer"), "localhost:"+portOf(controller))
	created, err := admin(t, clients).CreateTopic(t.Context(), -1, -1, nil, "orders")
	must(t, err)
	equal(t, "the partition count", created.NumPartitions, 3)
	equal(t, "retention.ms", described(t, clients, kmsg.ConfigResourceTypeTopic, "orders")["retention.ms"], "86400000")
	p.wantLog(`level=WARN msg="setting does not apply to this broker and is ignored" setting=num.io.threads`)
	equal(t, "the count of unknown settings", strings.Count(p.log(), "unknown"), 0)
}

func TestTheVariablesOfKafkasDockerImage(t *testing.T) {
	t.Parallel()
	outside, inside, controller := freeAddr(t), freeAddr(t), freeAddr(t)
	p := serve(t, []string{
		"CLUSTER_ID=c2lsbGFnZS10ZXN0LWlkcw",
		"KAFKA_NODE_ID=0",
		"KAFKA_PROCESS_ROLES=broker,controller",
		"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT",
		fmt.Sprintf("KAFKA_LISTENERS=CONTROLLER://%s,PLAINTEXT_HOST://%s,PLAINTEXT://%s", controller, outside, inside),
		"KAFKA_ADVERTISED_LISTENERS=PLAINTEXT_HOST://" + outside + ",PLAINTEXT://broker.invalid:19092",
		"KAFKA_CONTROLLER_QUORUM_VOTERS=0@" + controller,
		"KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER",
		"KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1",
		"KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS=0",
		"KAFKA_LOG_DIRS=" + t.TempDir(),
		"KAFKA_HEAP_OPTS=-Xmx1G",
		"KAFKA_OPTS=-Dx=y",
	}, "--http", "off")

	equal(t, "the cluster id", *metadata(t, outside).ClusterID, "c2lsbGFnZS10ZXN0LWlkcw")
	equal(t, "the broker seen from outside", advertised(t, outside), "0@"+outside)
	equal(t, "the broker seen from inside", advertised(t, inside), "0@broker.invalid:19092")
	equal(t, "the peer port", p.reported("peer"), controller)
	equal(t, "the host in DescribeCluster", ask[*kmsg.DescribeClusterResponse](t, inside, kmsg.NewPtrDescribeClusterRequest()).Brokers[0].Host, "broker.invalid")
	must(t, produce(t, outside, "events", "hello"))
	equal(t, "the count of warnings", strings.Count(p.log(), "WARN"), 0)
}

func TestAWildcardOnAnyPortAdvertisesTheHostName(t *testing.T) {
	t.Parallel()
	host, err := os.Hostname()
	must(t, err)
	port := portOf(serve(t, nil, "--listen", "0.0.0.0:0", "--http", "off").addr())
	equal(t, "the advertised broker", advertised(t, "127.0.0.1:"+port), "1@"+host+":"+port)
}

func TestWarningsSuggestAndKeepSecrets(t *testing.T) {
	t.Parallel()
	p := serve(t, append([]string{"KAFKA_SSL_KEYSTORE_PASSWORD=hunter2", "KAFKA_NUM_PARTITION=3"}, anyPorts...),
		"--set", "log.retension.hours=1", "--set", "our.plugin.token=hunter2")
	p.wantLog(
		`did you mean num.partitions?" setting=num.partition from=KAFKA_NUM_PARTITION`,
		`did you mean log.retention.hours?" setting=log.retension.hours from=--set`,
		"setting=ssl.keystore.password",
	)
	seen := p.log() + fmt.Sprint(described(t, p.addr(), kmsg.ConfigResourceTypeBroker, "1"))
	equal(t, "whether the secret shows", strings.Contains(seen, "hunter2"), false)
}

func TestAlteredBrokerSettingsTakeEffectAndLast(t *testing.T) {
	t.Parallel()
	args := []string{"--data-dir", t.TempDir(), "--set", "message.max.bytes=100"}
	p := serve(t, anyPorts, args...)
	alter := func(value *string, brokers ...int32) {
		t.Helper()
		change := kadm.AlterConfig{Name: "message.max.bytes", Value: value}
		if value == nil {
			change.Op = kadm.DeleteConfig
		}
		responses, err := admin(t, p.addr()).AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{change}, brokers...)
		must(t, err)
		must(t, responses[0].Err)
	}
	wantProduce := func(when string, want error) {
		t.Helper()
		equal(t, "the outcome of a write "+when, produce(t, p.addr(), "sized", strings.Repeat("x", 500)), want)
	}
	wantProduce("under the static limit", kerr.MessageTooLarge)
	alter(new("1000"))
	wantProduce("under the cluster's limit", nil)
	alter(new("200"), 1)
	wantProduce("under the broker's limit", kerr.MessageTooLarge)
	alter(nil, 1)
	p.stop(syscall.SIGTERM)
	p = serve(t, anyPorts, args...)
	wantProduce("after a restart", nil)
}

func TestTopicDeletionCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	addr := serve(t, anyPorts, "--set", "delete.topic.enable=false").addr()
	must(t, produce(t, addr, "kept", "x"))
	deleted, err := admin(t, addr).DeleteTopics(t.Context(), "kept")
	must(t, err)
	equal[error](t, "the outcome of the deletion", deleted["kept"].Err, kerr.TopicDeletionDisabled)
	equal(t, "the count of topics", len(metadata(t, addr).Topics), 1)
}

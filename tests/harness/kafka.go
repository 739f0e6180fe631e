package harness

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const kafkaClusterID = "c2lsbGFnZS10ZXN0LWthZg"

// What kafka-server-start.sh gives the JVM.
var kafkaServerFlags = []string{
	"-Xmx1G", "-Xms1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
	"-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent",
	"-XX:MaxInlineLevel=15", "-Djava.awt.headless=true",
}

// StartKafka runs Apache Kafka 4.4 as broker and KRaft controller in one process
// on free loopback ports, and returns when it is ready. It needs java and mvn.
func StartKafka(options Options) (*Broker, error) {
	c, err := StartKafkaCluster(1, options)
	if err != nil {
		return nil, err
	}
	return c.Brokers[0], nil
}

// StartKafkaCluster is StartKafka for several nodes, which are all voters.
func StartKafkaCluster(size int, options Options) (*Cluster, error) {
	c := &Cluster{}
	var controllers []string
	for i := range size {
		b, err := newBroker(options)
		if err != nil {
			return nil, err
		}
		if b.PeerAddr, err = FreeAddr(); err != nil {
			return nil, err
		}
		b.ID = int32(i + 1)
		c.Brokers, controllers = append(c.Brokers, b), append(controllers, b.PeerAddr)
	}
	for _, b := range c.Brokers {
		if err := b.prepareKafka(options, int(b.ID), controllers); err != nil {
			return nil, err
		}
	}
	return c.started()
}

// prepareKafka configures and formats one node. Node n has controllers[n-1].
func (b *Broker) prepareKafka(options Options, nodeID int, controllers []string) error {
	var voters []string
	for i, addr := range controllers {
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, addr))
	}
	listeners, err := b.addListeners(options.Listeners)
	if err != nil {
		return err
	}
	replicas, majority := fmt.Sprint(len(controllers)), fmt.Sprint(len(controllers)/2+1)
	settings := map[string]string{
		"process.roles":                  "broker,controller",
		"node.id":                        fmt.Sprint(nodeID),
		"controller.quorum.voters":       strings.Join(voters, ","),
		"controller.listener.names":      "CONTROLLER",
		"listeners":                      listeners["listeners"] + ",CONTROLLER://" + controllers[nodeID-1],
		"advertised.listeners":           listeners["advertised.listeners"],
		"listener.security.protocol.map": listeners["listener.security.protocol.map"] + ",CONTROLLER:PLAINTEXT",
		"log.dirs":                       b.DataDir,

		"offsets.topic.replication.factor":                 replicas,
		"transaction.state.log.replication.factor":         replicas,
		"transaction.state.log.min.isr":                    majority,
		"share.coordinator.state.topic.replication.factor": replicas,
		"share.coordinator.state.topic.min.isr":            majority,
	}
	maps.Copy(settings, options.Settings)
	config := filepath.Join(b.workDir, "server.properties")
	if err := os.WriteFile(config, []byte(strings.Join(settingLines(settings), "\n")+"\n"), 0o600); err != nil {
		return err
	}

	format, err := KafkaTool(context.Background(), "kafka.tools.StorageTool",
		"format", "--ignore-formatted", "--cluster-id", kafkaClusterID, "--config", config)
	if err != nil {
		return err
	}
	if output, err := format.CombinedOutput(); err != nil {
		return fmt.Errorf("format Kafka's data folder: %w\n%s", err, output)
	}

	common, err := javaFlags()
	if err != nil {
		return err
	}
	b.argv = slices.Concat([]string{"java"}, kafkaServerFlags, common, options.Args, []string{"kafka.Kafka", config})
	b.env = options.Env
	b.ready = func(ctx context.Context) error { return b.probeMetadata(ctx, len(controllers)) }
	return nil
}

// probeMetadata succeeds once the broker lists that many live brokers.
func (b *Broker) probeMetadata(ctx context.Context, brokers int) error {
	conn, err := net.Dial("tcp", b.Addr) // far cheaper than a client, while the port is closed
	if err != nil {
		return err
	}
	_ = conn.Close()

	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr))
	if err != nil {
		return err
	}
	defer client.Close()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	if len(response.Brokers) < brokers {
		return fmt.Errorf("the metadata lists %d of %d brokers", len(response.Brokers), brokers)
	}
	return nil
}

//go:build image && linux

package image

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sillage-io/sillage/internal/auth/authtest"
	"github.com/sillage-io/sillage/tests/harness"
)

const exampleClusterID = "4L6g3nShT-eMCtK--X86sw"

// A shell runs a command line on the host or in a container.
type shell func(line string) (string, error)

func host(t *testing.T) shell {
	return func(line string) (string, error) {
		return run(t, "sh", "-c", `broker() { "$0" "$@"; }; `+line, must(harness.Binary()))
	}
}

func (c *container) shell(line string) (string, error) { return c.exec("sh", "-c", line) }

func (s shell) expect(t *testing.T, line, want string) {
	t.Helper()
	if got, err := s(line); err != nil || !strings.Contains(got, want) {
		t.Fatalf("%s printed %q, %v; want %q", line, got, err, want)
	}
}

// withClient adds a container that runs no broker.
func withClient(services map[string]service) map[string]service {
	services["client"] = service{command: []string{"sh", "-c", "echo up; exec sleep 600"}}
	return services
}

func (c *container) awaitLog(phrase string) {
	c.Helper()
	eventually(c.T, c.name+" to log "+phrase, func() error {
		if !strings.Contains(c.log(), phrase) {
			return errors.New("it has not")
		}
		return nil
	})
}

// exchange writes from the host and reads, in a group, from another container.
func exchange(t *testing.T, containers map[string]*container, fromHost, fromContainer string) {
	t.Helper()
	containers["client"].awaitLog("up")
	for name, c := range containers {
		if name != "client" {
			c.awaitHealthy()
		}
	}
	host(t).expect(t, "broker topic create greetings -p 3 -b "+fromHost+" && echo hello | broker produce greetings -b "+fromHost, "")
	shell(containers["client"].shell).expect(t, "broker consume greetings --group readers --until end -b "+fromContainer, "hello\n")
}

func TestDefaults(t *testing.T) {
	containers := up(t, withClient(map[string]service{"sillage": {Ports: []string{"9092:9092", "9080:9080"}}}))
	exchange(t, containers, "localhost:9092", "sillage:19092")
	broker := containers["sillage"]
	host(t).expect(t, "broker health", "ready")
	if log := broker.log(); strings.Contains(log, "WARN") {
		t.Errorf("the defaults give a warning:\n%s", log)
	}

	check(t, broker.process.Process.Signal(syscall.SIGTERM))
	check(t, broker.process.Wait())
	format := must(os.Stat(filepath.Join(broker.root, instruction("VOLUME"), "sillage.format")))
	if owner := format.Sys().(*syscall.Stat_t).Uid; owner == 0 {
		t.Error("the broker ran as root")
	}
	broker.kill()
	broker.start()
	broker.awaitHealthy()
	host(t).expect(t, "broker consume greetings --until end", "hello\n")
}

// kafkaExample has the variables that Kafka's Compose examples share, and those given.
func kafkaExample(port string, own map[string]string) service {
	environment := map[string]string{
		"CLUSTER_ID":                                     exampleClusterID,
		"KAFKA_PROCESS_ROLES":                            "broker,controller",
		"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP":           "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT",
		"KAFKA_INTER_BROKER_LISTENER_NAME":               "PLAINTEXT",
		"KAFKA_CONTROLLER_LISTENER_NAMES":                "CONTROLLER",
		"KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR":         "1",
		"KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS":         "0",
		"KAFKA_TRANSACTION_STATE_LOG_MIN_ISR":            "1",
		"KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
		"KAFKA_LOG_DIRS":                                 "/tmp/kraft-combined-logs",
	}
	maps.Copy(environment, own)
	return service{Environment: environment, Ports: []string{port}}
}

func TestKafkasSingleNodeExample(t *testing.T) {
	containers := up(t, withClient(map[string]service{"broker": kafkaExample("9092:9092", map[string]string{
		"KAFKA_NODE_ID":                  "1",
		"KAFKA_CONTROLLER_QUORUM_VOTERS": "1@broker:29093",
		"KAFKA_LISTENERS":                "CONTROLLER://:29093,PLAINTEXT_HOST://:9092,PLAINTEXT://:19092",
		"KAFKA_ADVERTISED_LISTENERS":     "PLAINTEXT_HOST://localhost:9092,PLAINTEXT://broker:19092",
	})}))
	exchange(t, containers, "localhost:9092", "broker:19092")
	host(t).expect(t, "broker cluster status", exampleClusterID)
}

func TestKafkasThreeNodeExample(t *testing.T) {
	services := map[string]service{}
	for id := 1; id <= 3; id++ {
		name, port := fmt.Sprint("kafka-", id), fmt.Sprint(id+1, "9092")
		services[name] = kafkaExample(port+":9092", map[string]string{
			"KAFKA_NODE_ID":                  fmt.Sprint(id),
			"KAFKA_CONTROLLER_QUORUM_VOTERS": "1@kafka-1:9093,2@kafka-2:9093,3@kafka-3:9093",
			"KAFKA_LISTENERS":                "PLAINTEXT://:19092,CONTROLLER://:9093,PLAINTEXT_HOST://:9092",
			"KAFKA_ADVERTISED_LISTENERS":     "PLAINTEXT://" + name + ":19092,PLAINTEXT_HOST://localhost:" + port,
		})
	}
	exchange(t, up(t, withClient(services)), "localhost:29092", "kafka-3:19092")
	host(t).expect(t, "broker topic create wide -r 3 -b localhost:49092", "wide")
}

func TestKafkasThreeNodeTLSExample(t *testing.T) {
	authority := authtest.NewAuthority("example")
	identity := authority.Issue("localhost")
	services := map[string]service{}
	for id := 1; id <= 3; id++ {
		name, port := fmt.Sprint("kafka-", id), fmt.Sprint(id+1, "9093")
		broker := kafkaExample(port+":9093", map[string]string{
			"KAFKA_NODE_ID":                               fmt.Sprint(id),
			"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP":        "SSL:SSL,CONTROLLER:PLAINTEXT,SSL-INTERNAL:SSL",
			"KAFKA_CONTROLLER_QUORUM_VOTERS":              "1@kafka-1:29092,2@kafka-2:29092,3@kafka-3:29092",
			"KAFKA_LISTENERS":                             "SSL-INTERNAL://:19093,CONTROLLER://" + name + ":29092,SSL://:9093",
			"KAFKA_ADVERTISED_LISTENERS":                  "SSL-INTERNAL://" + name + ":19093,SSL://localhost:" + port,
			"KAFKA_INTER_BROKER_LISTENER_NAME":            "SSL-INTERNAL",
			"KAFKA_SECURITY_PROTOCOL":                     "SSL",
			"KAFKA_SSL_KEYSTORE_FILENAME":                 "keys.jks",
			"KAFKA_SSL_KEYSTORE_CREDENTIALS":              "store-password",
			"KAFKA_SSL_KEY_CREDENTIALS":                   "key-password",
			"KAFKA_SSL_TRUSTSTORE_FILENAME":               "trust.jks",
			"KAFKA_SSL_TRUSTSTORE_CREDENTIALS":            "store-password",
			"KAFKA_SSL_CLIENT_AUTH":                       "required",
			"KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM": "",
		})
		broker.files = map[string]string{
			"/etc/kafka/secrets/keys.jks":       identity.JKS("for the store", "for the key"),
			"/etc/kafka/secrets/trust.jks":      authority.JKS("for the store", ""),
			"/etc/kafka/secrets/store-password": "for the store",
			"/etc/kafka/secrets/key-password":   "\ufefffor the key\r\n",
		}
		services[name] = broker
	}
	for _, c := range up(t, services) {
		c.awaitLog("Transitioning from RECOVERY to RUNNING")
		c.awaitHealthy()
	}
	own := authtest.File(t, identity.PEM())
	login := fmt.Sprintf(" -b localhost:29093 --tls-ca %s --tls-cert %s", authtest.File(t, authority.ChainPEM()), own)
	host(t).expect(t, "echo hello | broker produce greetings"+login+" && broker consume greetings --until end"+login, "hello\n")
}

func TestMountedProperties(t *testing.T) {
	containers := up(t, withClient(map[string]service{"broker": {
		Ports:       []string{"9092:9092"},
		Environment: map[string]string{"KAFKA_LISTENERS": "OUT://:9092,IN://:19092"},
		files: map[string]string{"/mnt/shared/config/server.properties": "advertised.listeners=OUT://localhost:9092,IN://broker:19092\n" +
			"listener.security.protocol.map=OUT:PLAINTEXT,IN:PLAINTEXT\ngroup.initial.rebalance.delay.ms=0\nlog.dirs=/tmp/chosen\n"},
	}}))
	exchange(t, containers, "localhost:9092", "broker:19092")
	if _, err := os.Stat(filepath.Join(containers["broker"].root, "/tmp/chosen/sillage.format")); errors.Is(err, fs.ErrNotExist) {
		t.Error("the file's log.dirs was not used")
	}
}

// Testcontainers starts a shell that waits, and copies a script in once it knows the published port.
func TestTestcontainersStart(t *testing.T) {
	const script = "/tmp/testcontainers_start.sh"
	containers := up(t, withClient(map[string]service{"3f2a9c1b7d4e": {
		Ports:   []string{"32768:9092"},
		command: []string{"sh", "-c", "while [ ! -f " + script + " ]; do sleep 0.1; done; " + script},
		Environment: map[string]string{
			"CLUSTER_ID":                                     exampleClusterID,
			"KAFKA_NODE_ID":                                  "1",
			"KAFKA_PROCESS_ROLES":                            "broker,controller",
			"KAFKA_LISTENERS":                                "PLAINTEXT://0.0.0.0:9092,BROKER://0.0.0.0:9093,CONTROLLER://0.0.0.0:9094",
			"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP":           "BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
			"KAFKA_INTER_BROKER_LISTENER_NAME":               "BROKER",
			"KAFKA_CONTROLLER_LISTENER_NAMES":                "CONTROLLER",
			"KAFKA_CONTROLLER_QUORUM_VOTERS":                 "1@localhost:9094",
			"KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR":         "1",
			"KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS":             "1",
			"KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
			"KAFKA_TRANSACTION_STATE_LOG_MIN_ISR":            "1",
			"KAFKA_LOG_FLUSH_INTERVAL_MESSAGES":              "9223372036854775807",
			"KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS":         "0",
		},
	}}))
	broker := containers["3f2a9c1b7d4e"]
	broker.write(script, "#!/bin/bash\nexport KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:32768,BROKER://3f2a9c1b7d4e:9093\n/etc/kafka/docker/run \n")
	broker.awaitLog("Transitioning from RECOVERY to RUNNING")
	host(t).expect(t, "broker topic create at-once -b localhost:32768", "at-once")
	exchange(t, containers, "localhost:32768", "3f2a9c1b7d4e:9093")
}

func TestComposeFile(t *testing.T) {
	var compose struct{ Services map[string]service }
	check(t, yaml.Unmarshal(must(os.ReadFile(filepath.Join(must(harness.ModuleRoot()), "compose.yaml"))), &compose))
	containers := up(t, withClient(compose.Services))
	exchange(t, containers, "localhost:9092", "broker-2:19092")
	containers["broker-1"].kill()
	host(t).expect(t, "echo again | broker produce greetings -b localhost:9093 && broker consume greetings --until end -b localhost:9094 | sort", "again\nhello\n")
	containers["broker-1"].start()
	containers["broker-1"].awaitHealthy()
}

package schema_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/tests/harness"
)

const schemaTopic = "__schemas"

func TestTheTopicIsMadeByTheFirstWriteAndKeptFromClients(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	kafka := s.kafka(kgo.AllowAutoTopicCreation())
	s.equal(s.ok("GET /subjects"), "[]")
	s.refused(42201, "POST /subjects/a/versions", schema("{"))
	if listed := s.run("topic list --internal"); strings.Contains(listed, schemaTopic) {
		t.Fatalf("nothing has been written, and yet:\n%s", listed)
	}
	s.register("a", schema(`"int"`))
	s.contains(s.run("topic list --internal"), schemaTopic)
	err := kafka.ProduceSync(t.Context(), &kgo.Record{Topic: schemaTopic, Key: []byte("k")}).FirstErr()
	if !errors.Is(err, kerr.InvalidTopicException) {
		t.Errorf("a client's write: %v", err)
	}
	s.equal(s.restoreRecord(kafka, `{"format":2,"type":"schema","id":9}`), kerr.InvalidRecord)
	s.run("topic alter -c cleanup.policy=delete", schemaTopic)
	s.contains(s.refused(50001, "POST /subjects/b/versions", schema(`"int"`)), "cleanup.policy")

	s.run("topic delete", schemaTopic)
	s.equal(s.ok("GET /subjects"), "[]")
	s.equal(s.register("b", schema(`"long"`)), 1)
}

// restoreRecord sends a tombstone as `broker restore` would, and returns the broker's verdict.
func (s *site) restoreRecord(kafka *kgo.Client, key string) error {
	topics, err := kadm.NewClient(kafka).ListTopicsWithInternal(s.Context(), schemaTopic)
	s.check(err)
	batch := protocol.NewBatch([]protocol.Record{{Key: []byte(key)}})
	batch.SetBaseOffset(2)
	request := kmsg.ProduceRequest{Acks: -1, Topics: []kmsg.ProduceRequestTopic{{
		Topic: schemaTopic, TopicID: topics[schemaTopic].ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}},
	}}}
	request.UnknownTags.Set(protocol.RestoreTag, []byte{protocol.RestoreVersion})
	response, err := request.RequestWith(s.Context(), kafka.Broker(1))
	s.check(err)
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

func (s *site) everything() string {
	s.Helper()
	return s.with("Confluent-Accept-Unknown-Properties", "true").ok("GET /schemas?deleted=true") + s.ok("GET /config") + s.ok("GET /config/b") + s.ok("GET /mode/a")
}

func TestCompactionACrashAndABackupKeepEverything(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Settings: map[string]string{"log.cleaner.backoff.ms": "100", "log.cleaner.delete.retention.ms": "0"}})
	s.register("a", schema(record("A", "n:int")))
	s.register("b", schema(record("B", "a:A"), refersTo("A", "a", 1)))
	s.register("b", schema(record("B", "a:A", "n:int=0"), refersTo("A", "a", 1)))
	s.ok("DELETE /subjects/b/versions/1")
	s.ok("PUT /config", `{"compatibility":"FULL","normalize":true}`)
	s.ok("PUT /config/b", `{"compatibility":"NONE"}`)
	s.ok("PUT /mode/a", `{"mode":"READONLY"}`)
	// The highest ids are deleted for good, and fill the segment so that it is cleaned.
	var highest int
	for i := range 2 {
		highest = s.register("large", schema(fmt.Sprintf(`{"type":"record","name":"L","doc":"%d%s","fields":[]}`, i, strings.Repeat("d", 600<<10))))
	}
	s.ok("DELETE /subjects/large")
	s.ok("DELETE /subjects/large?permanent=true")
	want := s.everything()
	s.run("topic alter -c max.compaction.lag.ms=1", schemaTopic)
	admin := kadm.NewClient(s.kafka())
	s.eventually("the deleted schemas to be cleaned away", func() bool {
		dirs, err := admin.DescribeBrokerLogDirs(t.Context(), 1, nil)
		s.check(err)
		return dirs.Size() < 100<<10
	})
	s.check(s.broker.Kill())
	s.check(s.broker.Restart())
	s.http.CloseIdleConnections()
	s.equal(s.everything(), want)

	folder, restored := filepath.Join(t.TempDir(), "backup"), start(t, harness.Options{})
	s.run("backup", folder)
	s.contains(s.exits(1, "restore", folder), "ids could clash")
	restored.equal(restored.ok("GET /subjects"), "[]")
	restored.run("restore -c cleanup.policy=delete", folder)
	s.equal(restored.everything(), want)
	for _, each := range []*site{s, restored} {
		s.equal(each.register("next", schema(`"long"`)), highest+1)
	}
}

func TestEveryBrokerSeesEveryWrite(t *testing.T) {
	t.Parallel()
	cluster, err := harness.StartCluster(3, harness.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cluster.Close() })
	s := newSite(t, cluster.Brokers[0])
	var registries []*sr.Client
	for _, broker := range cluster.Brokers {
		registry, err := sr.NewClient(sr.URLs(broker.HTTPAddr), sr.HTTPClient(s.http))
		s.check(err)
		registries = append(registries, registry)
	}
	const each = 5
	var writers sync.WaitGroup
	for i, registry := range registries {
		writers.Go(func() { // They also race to create the topic.
			for n := range each {
				field := fmt.Sprint("f", i, "_", n)
				id, err := registry.RegisterSchema(t.Context(), "raced", sr.Schema{Schema: record("Raced", field+":int=0")}, -1, -1)
				text, readErr := registries[(i+1)%3].SchemaTextByID(t.Context(), id)
				if err != nil || readErr != nil || !strings.Contains(text, field) {
					t.Errorf("%s got id %d, which another broker serves as %s: %v", field, id, text, errors.Join(err, readErr))
				}
			}
		})
	}
	writers.Wait()
	s.equal(s.ok("GET /subjects/raced/versions"), "[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15]")
	admin := kadm.NewClient(s.kafka(kgo.MetadataMinAge(10 * time.Millisecond)))
	s.eventually("three replicas", func() bool {
		topics, err := admin.ListTopicsWithInternal(t.Context(), schemaTopic)
		return err == nil && len(topics[schemaTopic].Partitions[0].Replicas) == 3
	})
}

package workload

import (
	"context"
	"errors"
	"maps"
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/tests/chaos/history"
)

const (
	segmentBytes = 2048
	cappedBytes  = 2 * segmentBytes
)

type topic struct {
	history.Topic
	configs map[string]string
}

var (
	plain     = topic{Topic: history.Topic{Name: "plain", Partitions: 3}}
	compacted = topic{history.Topic{Name: "compacted", Partitions: 2, Compacted: true}, map[string]string{
		"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.1", "delete.retention.ms": "1000",
	}}
	expiring = topic{history.Topic{Name: "expiring", Partitions: 1, Trimmed: true}, map[string]string{"retention.ms": "4000"}}
	capped   = topic{history.Topic{Name: "capped", Partitions: 1, Trimmed: true, KeptBytes: cappedBytes}, map[string]string{
		"retention.bytes": strconv.Itoa(cappedBytes),
	}}

	topics          = []topic{plain, compacted, expiring, capped}
	allPartitions   = partitionsOf(topics...)
	plainPartitions = partitionsOf(plain)
)

func partitionsOf(topics ...topic) (partitions []history.Partition) {
	for _, t := range topics {
		for index := range t.Partitions {
			partitions = append(partitions, history.Partition{Topic: t.Name, Index: index})
		}
	}
	return partitions
}

func isTrimmed(p history.Partition) bool { return p.Topic == expiring.Name || p.Topic == capped.Name }

func (t topic) allConfigs() map[string]*string {
	configs := map[string]string{
		"internal.segment.bytes": strconv.Itoa(segmentBytes),
		"retention.ms":           "-1",
		// A broker whose clock has jumped back would refuse records from its future.
		"message.timestamp.after.max.ms": strconv.FormatInt(math.MaxInt64, 10),
	}
	maps.Copy(configs, t.configs)
	pointers := map[string]*string{}
	for name, value := range configs {
		pointers[name] = &value
	}
	return pointers
}

func (r *Run) createTopics(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.config.Patience)
	defer cancel()
	client := r.newClient(ctx)
	defer client.Close()
	admin := kadm.NewClient(client)
	r.topicIDs = map[string][16]byte{}
	for _, t := range topics {
		r.history.Topics = append(r.history.Topics, t.Topic)
		for r.topicIDs[t.Name] == [16]byte{} {
			created, err := admin.CreateTopic(ctx, t.Partitions, int16(r.config.Replicas), t.allConfigs(), t.Name)
			if errors.Is(err, kerr.TopicAlreadyExists) { // An attempt that timed out has made it.
				var listed kadm.TopicDetails
				listed, err = admin.ListTopics(ctx, t.Name)
				created.ID = listed[t.Name].ID
			}
			if r.topicIDs[t.Name] = created.ID; err != nil && !sleep(ctx, backoff) {
				return err
			}
		}
	}
	return nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/tests/harness"
)

const (
	noBroker = -1
	// probeTimeout is far above a healthy answer, so that a slow success is not repeated.
	probeTimeout = 5 * time.Second
)

// failOver times how long the partitions that a broker leads take no writes after it is lost.
func failOver(partitions int, lose func(*harness.Broker) error) runner {
	return func(ctx context.Context, run *trial) ([]figure, error) {
		t, err := run.fillAndRest(ctx, partitions)
		if err != nil {
			return nil, err
		}
		// In turn, so that the runs include the broker that also leads the metadata.
		victim := t.brokers[run.round%len(t.brokers)]
		probe, err := t.newWriteProbe(ctx, victim)
		if err != nil {
			return nil, err
		}
		defer probe.client.Close()
		if _, err := probe.writeEach(ctx, noBroker); err != nil {
			return nil, err
		}

		lostAt := time.Now()
		if err := lose(victim); err != nil {
			return nil, err
		}
		resumed, err := probe.writeEach(ctx, victim.ID)
		if err != nil {
			return nil, err
		}
		return []figure{
			{"partitions lost", "count", float64(len(resumed))},
			{"first resumes", "ms", milliseconds(slices.MinFunc(resumed, time.Time.Compare).Sub(lostAt))},
			{"all resume", "ms", milliseconds(slices.MaxFunc(resumed, time.Time.Compare).Sub(lostAt))},
		}, nil
	}
}

// writeProbe sends its own Metadata and Produce requests, and never waits for a
// lost broker, so that no client's time-outs are in the figure.
type writeProbe struct {
	topic     *topic
	client    *kgo.Client
	survivors cluster

	mu      sync.Mutex
	offsets map[int32]int64 // the last acknowledged, for each partition that the victim led
	acked   map[int32]time.Time
}

func (t *topic) newWriteProbe(ctx context.Context, victim *harness.Broker) (*writeProbe, error) {
	partitions, err := t.awaitSettled(ctx)
	if err != nil {
		return nil, err
	}
	p := &writeProbe{topic: t, offsets: map[int32]int64{}}
	for _, partition := range partitions {
		if partition.Leader == victim.ID {
			p.offsets[partition.Partition] = 0
		}
	}
	if len(p.offsets) == 0 {
		return nil, fmt.Errorf("broker %d leads no partition", victim.ID)
	}
	p.survivors = slices.DeleteFunc(slices.Clone(t.brokers), func(b *harness.Broker) bool { return b == victim })
	p.client, err = t.brokers.newClient(kgo.SeedBrokers(p.survivors.addrs()...), kgo.ProduceRequestTimeout(probeTimeout))
	return p, err
}

// writeEach writes a record to each partition at any leader but the one to avoid, and returns when each was acknowledged.
func (p *writeProbe) writeEach(ctx context.Context, avoid int32) ([]time.Time, error) {
	p.acked = map[int32]time.Time{}
	for attempt := 0; len(p.acked) < len(p.offsets); attempt++ {
		asked := time.Now()
		described, err := p.topic.describe(ctx, p.client, p.survivors[attempt%len(p.survivors)].ID)
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%d of %d partitions took a write: %w", len(p.acked), len(p.offsets), errors.Join(ctx.Err(), err))
		}
		pause := max(retryWait, time.Since(asked)) // Describing many partitions must not starve the brokers.

		byLeader := p.pending(described, avoid)
		failures := make(chan error, len(byLeader))
		for leader, partitions := range byLeader {
			go func() { failures <- p.write(ctx, leader, described.TopicID, partitions) }()
		}
		var failure error
		for range byLeader {
			failure = errors.Join(failure, <-failures)
		}
		if failure != nil {
			return nil, failure
		}
		time.Sleep(pause)
	}
	return slices.Collect(maps.Values(p.acked)), nil
}

func (p *writeProbe) pending(described kmsg.MetadataResponseTopic, avoid int32) map[int32][]int32 {
	byLeader := map[int32][]int32{}
	for _, partition := range described.Partitions {
		_, wanted := p.offsets[partition.Partition]
		_, done := p.acked[partition.Partition]
		if wanted && !done && partition.Leader != avoid && partition.Leader != noBroker {
			byLeader[partition.Leader] = append(byLeader[partition.Leader], partition.Partition)
		}
	}
	return byLeader
}

// write fails only if a record was lost. What is refused or unanswered stays pending.
func (p *writeProbe) write(ctx context.Context, leader int32, topicID [16]byte, partitions []int32) error {
	batch := protocol.NewBatch([]protocol.Record{{Timestamp: time.Now().UnixMilli(), Value: p.topic.values.at(0)}})
	topic := kmsg.ProduceRequestTopic{Topic: p.topic.name, TopicID: topicID}
	for _, partition := range partitions {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: partition, Records: batch})
	}
	request := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: int32(probeTimeout.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{topic}}
	response, _ := request.RequestWith(ctx, p.client.Broker(int(leader)))
	if response == nil || len(response.Topics) == 0 {
		return nil
	}
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, result := range response.Topics[0].Partitions {
		if result.ErrorCode != 0 {
			continue
		}
		if before := p.offsets[result.Partition]; result.BaseOffset <= before {
			return fmt.Errorf("partition %d acknowledged offset %d after %d", result.Partition, result.BaseOffset, before)
		}
		p.offsets[result.Partition], p.acked[result.Partition] = result.BaseOffset, now
	}
	return nil
}

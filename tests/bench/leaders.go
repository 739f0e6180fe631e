package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const settlePoll = 100 * time.Millisecond

type partitionStates = []kmsg.MetadataResponseTopicPartition

// describe returns the topic as one broker sees it.
func (t *topic) describe(ctx context.Context, client *kgo.Client, broker int32) (kmsg.MetadataResponseTopic, error) {
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &t.name}}}
	response, err := request.RequestWith(ctx, client.Broker(int(broker)))
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	if len(response.Topics) != 1 {
		return kmsg.MetadataResponseTopic{}, fmt.Errorf("broker %d described %d topics in place of one", broker, len(response.Topics))
	}
	return response.Topics[0], kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// awaitSettled returns the partitions once every broker sees each at its preferred leader, with all replicas in sync.
func (t *topic) awaitSettled(ctx context.Context) (partitionStates, error) {
	return t.awaitOnAll(ctx, func(p kmsg.MetadataResponseTopicPartition) bool {
		return len(p.ISR) == len(t.brokers) && p.Leader == p.Replicas[0]
	})
}

// awaitInSync is awaitSettled with any leader, as Kafka takes minutes to go back to the preferred one.
func (t *topic) awaitInSync(ctx context.Context) (partitionStates, error) {
	return t.awaitOnAll(ctx, func(p kmsg.MetadataResponseTopicPartition) bool {
		return len(p.ISR) == len(t.brokers) && p.Leader != noBroker
	})
}

func (t *topic) awaitOnAll(ctx context.Context, holds func(kmsg.MetadataResponseTopicPartition) bool) (partitionStates, error) {
	client, err := t.brokers.newClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var described kmsg.MetadataResponseTopic
	fails := func(p kmsg.MetadataResponseTopicPartition) bool { return !holds(p) }
	for _, broker := range t.brokers {
		for ; ; time.Sleep(settlePoll) {
			described, err = t.describe(ctx, client, broker.ID)
			if err == nil && len(described.Partitions) == t.shape.partitions && !slices.ContainsFunc(described.Partitions, fails) {
				break
			}
			if ctx.Err() != nil {
				return nil, fmt.Errorf("wait for the partitions to settle on broker %d: %w", broker.ID, errors.Join(ctx.Err(), err))
			}
		}
	}
	return described.Partitions, nil
}

// countingLeaderChanges adds, in a cluster, how many partitions changed leader during a run.
func (t *topic) countingLeaderChanges(ctx context.Context, run func() ([]figure, error)) ([]figure, error) {
	if len(t.brokers) == 1 {
		return run()
	}
	before, err := t.awaitInSync(ctx)
	if err != nil {
		return nil, err
	}
	figures, err := run()
	if err != nil {
		return nil, err
	}
	after, err := t.awaitOnAll(ctx, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader != noBroker })
	return append(figures, figure{leaderChanges, "partitions", float64(changedLeaders(before, after))}), err
}

// changedLeaders goes by epoch, so that a leader that left and came back counts.
func changedLeaders(before, after partitionStates) (count int) {
	epochs := map[int32]int32{}
	for _, p := range before {
		epochs[p.Partition] = p.LeaderEpoch
	}
	for _, p := range after {
		if p.LeaderEpoch != epochs[p.Partition] {
			count++
		}
	}
	return count
}

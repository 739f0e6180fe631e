package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

var ErrNotFound = errors.New("does not exist")

// Topic describes a topic, and never creates it.
func (c *Client) Topic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	metadata, err := c.Admin.Metadata(kadm.WithAuthorizedOps(ctx), name) // the option bypasses the client's cache
	detail := metadata.Topics[name]
	if err == nil {
		err = detail.Err
	}
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return detail, fmt.Errorf("topic %q %w", name, ErrNotFound)
	case errors.Is(err, kerr.InvalidTopicException):
		return detail, fmt.Errorf("%q is not a topic name, which has 1 to 249 letters, digits, dots, underscores and hyphens", name)
	case err != nil:
		return detail, fmt.Errorf("look up topic %q: %w", name, Refusal(err, ""))
	}
	return detail, nil
}

type TopicSummary struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitions"`
	Replicas   int    `json:"replicas"`
	Internal   bool   `json:"internal"`
}

func SummarizeTopic(detail kadm.TopicDetail) TopicSummary {
	return TopicSummary{detail.Topic, len(detail.Partitions), len(detail.Partitions[0].Replicas), detail.IsInternal}
}

// PartitionOffsets has no leader or offsets while the partition is offline.
type PartitionOffsets struct {
	Partition   int32   `json:"partition"`
	Leader      *int32  `json:"leader"`
	Replicas    []int32 `json:"replicas"`
	ISR         []int32 `json:"isr"`
	StartOffset *int64  `json:"start_offset"`
	EndOffset   *int64  `json:"end_offset"`
}

func OnlinePartitions(topic kadm.TopicDetail) []int32 {
	return slices.DeleteFunc(topic.Partitions.Numbers(), func(p int32) bool { return topic.Partitions[p].Leader < 0 })
}

// PartitionOffsets describes a topic's partitions, in order.
func (c *Client) PartitionOffsets(ctx context.Context, topic kadm.TopicDetail) (described []PartitionOffsets, _ error) {
	bounds, err := c.Extent(ctx, c.Admin.ListEndOffsets, topic.Topic, OnlinePartitions(topic))
	if err != nil {
		return nil, err
	}
	for _, p := range topic.Partitions.Sorted() {
		partition := PartitionOffsets{Partition: p.Partition, Replicas: append([]int32{}, p.Replicas...), ISR: append([]int32{}, p.ISR...)}
		if end, online := bounds.End[p.Partition]; online {
			partition.Leader, partition.StartOffset, partition.EndOffset = &p.Leader, new(bounds.Start[p.Partition]), &end
		}
		described = append(described, partition)
	}
	return described, nil
}

package kafka

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic is what a broker says of one. ID tells it from an earlier topic of its name.
type Topic struct {
	ID      uuid.UUID
	Leaders []int32 // by partition
}

// Topics describes those of the topics that exist. It asks again for the others until patience has passed, since a
// broker can be late to learn of a new topic.
func (c *Conn) Topics(ctx context.Context, patience time.Duration, names ...string) (map[string]Topic, error) {
	deadline := time.Now().Add(patience)
	for failures := 1; ; failures++ {
		topics, err := c.describe(ctx, names)
		missing := slices.ContainsFunc(names, func(name string) bool { return len(topics[name].Leaders) == 0 })
		if err != nil || !missing || !time.Now().Before(deadline) {
			return topics, err
		}
		if err := Sleep(ctx, Backoff(failures)); err != nil {
			return nil, err
		}
	}
}

func (c *Conn) describe(ctx context.Context, names []string) (map[string]Topic, error) {
	topics := map[string]Topic{}
	if len(names) == 0 {
		return topics, nil
	}
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return nil, Failed(err, "describing topics")
	}
	for _, topic := range response.Topics {
		err := kerr.ErrorForCode(topic.ErrorCode)
		if errors.Is(err, kerr.UnknownTopicOrPartition) || topic.Topic == nil {
			continue
		}
		if err != nil {
			return nil, Failed(err, "describing topic %s", *topic.Topic)
		}
		leaders := make([]int32, len(topic.Partitions))
		for _, partition := range topic.Partitions {
			if int(partition.Partition) < len(leaders) {
				leaders[partition.Partition] = partition.Leader
			}
		}
		topics[*topic.Topic] = Topic{ID: topic.TopicID, Leaders: leaders}
	}
	return topics, nil
}

// Create makes a topic with the cluster's default replication, unless it exists, and waits until it can be described.
func (c *Conn) Create(ctx context.Context, name string, partitions int, configs map[string]string) (Topic, error) {
	values := map[string]*string{}
	for key, value := range configs {
		values[key] = &value
	}
	_, err := c.Admin.CreateTopic(ctx, int32(partitions), -1, values, name)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return Topic{}, Failed(err, "creating topic %s", name)
	}
	return c.await(ctx, name, 1)
}

// Grow gives a topic at least so many partitions.
func (c *Conn) Grow(ctx context.Context, name string, partitions int) (Topic, error) {
	responses, err := c.Admin.UpdatePartitions(ctx, partitions, name)
	if err == nil {
		err = responses.Error()
	}
	if err != nil && !errors.Is(err, kerr.InvalidPartitions) { // another worker was first
		return Topic{}, Failed(err, "adding partitions to topic %s", name)
	}
	return c.await(ctx, name, partitions)
}

func (c *Conn) await(ctx context.Context, name string, partitions int) (topic Topic, err error) {
	err = retry(ctx, func() error {
		topics, err := c.describe(ctx, []string{name})
		if topic = topics[name]; err == nil && len(topic.Leaders) < partitions {
			return kerr.UnknownTopicOrPartition
		}
		return err
	})
	return topic, Failed(err, "waiting for topic %s", name)
}

// Delete removes those of the topics that exist, and waits until a broker no longer describes them.
func (c *Conn) Delete(ctx context.Context, names ...string) error {
	responses, err := c.Admin.DeleteTopics(ctx, names...)
	for _, response := range responses {
		if response.Err != nil && !errors.Is(response.Err, kerr.UnknownTopicOrPartition) {
			return Failed(response.Err, "deleting topic %s", response.Topic)
		}
	}
	if err == nil {
		err = retry(ctx, func() error {
			left, err := c.describe(ctx, names)
			if len(left) > 0 {
				return kerr.RequestTimedOut
			}
			return err
		})
	}
	return Failed(err, "deleting topics")
}

// BatchLimits returns the max.message.bytes of those topics whose configs this client may read.
func (c *Conn) BatchLimits(ctx context.Context, names ...string) (map[string]int, error) {
	limits := map[string]int{}
	if len(names) == 0 {
		return limits, nil
	}
	topics, err := c.Admin.DescribeTopicConfigs(ctx, names...)
	if err = Failed(err, "reading the configs of topics"); Passes(err) {
		return nil, err
	}
	for _, topic := range topics {
		for _, config := range topic.Configs {
			if limit, err := strconv.Atoi(config.MaybeValue()); config.Key == "max.message.bytes" && err == nil {
				limits[topic.Name] = limit
			}
		}
	}
	return limits, nil
}

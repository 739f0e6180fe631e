package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

var errNotFound = errors.New("does not exist")

// topic describes a topic, and never creates it.
func (c *client) topic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	metadata, err := c.admin.Metadata(kadm.WithAuthorizedOps(ctx), name) // the option bypasses the client's cache
	detail := metadata.Topics[name]
	if err == nil {
		err = detail.Err
	}
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return detail, fmt.Errorf("topic %q %w", name, errNotFound)
	case errors.Is(err, kerr.InvalidTopicException):
		return detail, fmt.Errorf("%q is not a topic name, which has 1 to 249 letters, digits, dots, underscores and hyphens", name)
	case err != nil:
		return detail, fmt.Errorf("look up topic %q: %w", name, refusal(err, ""))
	}
	return detail, nil
}

// existingTopic is topic, with advice when there is none.
func (c *client) existingTopic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	detail, err := c.topic(ctx, name)
	if errors.Is(err, errNotFound) {
		others, _ := c.admin.ListTopics(ctx)
		err = fmt.Errorf("%w; %s", err, suggest(name, others.Names(), "see 'broker topic list'"))
	}
	return detail, err
}

// awaitTopic waits until a new or grown topic can be used. Apache Kafka
// acknowledges the change before its brokers know of it.
func (c *client) awaitTopic(ctx context.Context, name string, partitions int) (detail kadm.TopicDetail, err error) {
	err = c.await(ctx, fmt.Sprintf("topic %q to be ready", name), func() (bool, error) {
		detail, err = c.topic(ctx, name)
		if errors.Is(err, errNotFound) || kerr.IsRetriable(detail.Err) {
			return false, nil
		}
		return len(detail.Partitions) >= partitions, err
	})
	return detail, err
}

// selectPartitions applies --partition to a topic.
func selectPartitions(topic kadm.TopicDetail, only *number) ([]int32, error) {
	if !only.set {
		return slices.Sorted(slices.Values(topic.Partitions.Numbers())), nil
	}
	if _, ok := topic.Partitions[int32(only.value)]; !ok {
		return nil, fmt.Errorf("topic %q has no --partition %d: it has %s, numbered from 0", topic.Topic, only.value, plural(len(topic.Partitions), "partition"))
	}
	return []int32{int32(only.value)}, nil
}

// suggest names the candidate that name is probably a misspelling of.
func suggest(name string, candidates []string, otherwise string) string {
	nearest := min(2, len(name)/3) + 1
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); distance < nearest {
			nearest, otherwise = distance, fmt.Sprintf("did you mean %q?", candidate)
		}
	}
	return otherwise
}

// configValue returns a described config's value, or "" if it is not there.
func configValue(described kadm.ResourceConfigs, name string) string {
	for _, resource := range described {
		for _, config := range resource.Configs {
			if config.Key == name {
				return config.MaybeValue()
			}
		}
	}
	return ""
}

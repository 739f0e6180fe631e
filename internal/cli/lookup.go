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

	"github.com/sillage-io/sillage/internal/inspect"
)

// existingTopic is topic, with advice when there is none.
func (c *client) existingTopic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	detail, err := c.Topic(ctx, name)
	if errors.Is(err, inspect.ErrNotFound) {
		others, _ := c.Admin.ListTopics(ctx)
		err = fmt.Errorf("%w; %s", err, suggest(name, others.Names(), "see 'broker topic list'"))
	}
	return detail, err
}

// awaitTopic waits until a new or grown topic can be used. Apache Kafka
// acknowledges the change before its brokers know of it.
func (c *client) awaitTopic(ctx context.Context, name string, partitions int) (detail kadm.TopicDetail, err error) {
	err = c.Await(ctx, fmt.Sprintf("topic %q to be ready", name), func() (bool, error) {
		detail, err = c.Topic(ctx, name)
		if errors.Is(err, inspect.ErrNotFound) || kerr.IsRetriable(detail.Err) {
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

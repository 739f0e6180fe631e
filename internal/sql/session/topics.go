package session

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/sql/plan"
)

// topicExists asks a broker, where the client's cache could be stale.
func (s *Session) topicExists(ctx context.Context, topic string) (bool, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, s.client)
	if err == nil && len(response.Topics) > 0 {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return false, nil
	case err != nil && !errors.Is(err, kerr.LeaderNotAvailable):
		return false, fmt.Errorf("topic %q: %w", topic, err)
	}
	return true, nil
}

// prepareTopics checks those that a plan reads, and makes the one that it writes unless that exists.
func (s *Session) prepareTopics(ctx context.Context, planned *plan.Plan, out Output) error {
	for _, topic := range planned.Reads {
		if exists, err := s.topicExists(ctx, topic); err != nil {
			return err
		} else if !exists {
			return fmt.Errorf("topic %q does not exist: create it, or produce to it, first", topic)
		}
	}
	if planned.Writes == "" {
		return nil
	}
	switch exists, err := s.topicExists(ctx, planned.Writes); {
	case err != nil:
		return err
	case !exists:
		return s.createTarget(ctx, planned, out)
	case planned.Compacted:
		return s.checkCompacted(ctx, planned.Writes)
	}
	return nil
}

func (s *Session) createTarget(ctx context.Context, planned *plan.Plan, out Output) error {
	configs, kind := map[string]*string{}, "topic"
	if planned.Compacted {
		configs, kind = map[string]*string{"cleanup.policy": new("compact")}, "compacted topic"
	}
	const brokersDefault = -1
	switch _, err := kadm.NewClient(s.client).CreateTopic(ctx, brokersDefault, brokersDefault, configs, planned.Writes); {
	case err == nil:
		out.Note(fmt.Sprintf("Created %s %s.", kind, planned.Writes))
	case !errors.Is(err, kerr.TopicAlreadyExists):
		return fmt.Errorf("topic %q does not exist, and cannot be created: %w", planned.Writes, err)
	}
	return nil
}

// checkCompacted trusts a user who may write to a topic and not see its configs.
func (s *Session) checkCompacted(ctx context.Context, topic string) error {
	described, _ := kadm.NewClient(s.client).DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		for _, config := range resource.Configs {
			if config.Key == "cleanup.policy" && !strings.Contains(config.MaybeValue(), "compact") {
				return fmt.Errorf("topic %q is to hold the latest row of each key, but is not compacted: see 'broker topic alter %s -c cleanup.policy=compact'", topic, topic)
			}
		}
	}
	return nil
}

package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/inspect"
)

// minInSync returns each topic's min.insync.replicas.
func (c *client) minInSync(ctx context.Context, s *survey) (map[string]int, error) {
	minimums, request := map[string]int{}, kmsg.NewPtrDescribeConfigsRequest()
	for _, p := range s.Partitions {
		if p.Partition == 0 {
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: p.Topic, ConfigNames: []string{"min.insync.replicas"},
			})
		}
	}
	if len(request.Resources) == 0 {
		return minimums, nil
	}
	response, err := request.RequestWith(ctx, c.Kafka)
	if err != nil {
		return nil, fmt.Errorf("read the topics' configs: %w", c.connectionCause(err))
	}
	for _, topic := range response.Resources {
		err := kerr.ErrorForCode(topic.ErrorCode)
		if len(topic.Configs) == 1 {
			minimums[topic.ResourceName], err = strconv.Atoi(inspect.OrZero(topic.Configs[0].Value))
		}
		if err != nil && topic.ErrorCode != kerr.UnknownTopicOrPartition.Code { // It may have been deleted since.
			return nil, fmt.Errorf("read the configs of topic %q: %w", topic.ResourceName, inspect.Refusal(err, inspect.OrZero(topic.ErrorMessage)))
		}
	}
	return minimums, nil
}

// risksOfStopping says what would stop working without a broker.
func (s *survey) risksOfStopping(id int32, minInSync map[string]int) []string {
	risks := []string{}
	if s.Quorum == nil {
		risks = append(risks, "the metadata has no leader")
	} else if left, voters := countOthers(s.CaughtUpVoters(), id), len(s.Quorum.CurrentVoters); s.Votes(id) && left < majority(voters) {
		risks = append(risks, fmt.Sprintf("the metadata would have %d of %s caught up, and needs %d", left, plural(voters, "voter"), majority(voters)))
	}
	var noMajority, tooFew []inspect.TopicPartition
	for _, p := range s.Partitions {
		switch left := countOthers(p.ISR, id); {
		case !slices.Contains(p.Replicas, id):
		case left < majority(len(p.Replicas)) || p.Leader == nil:
			noMajority = append(noMajority, p.TopicPartition)
		case left < min(minInSync[p.Topic], len(p.Replicas)):
			tooFew = append(tooFew, p.TopicPartition)
		}
	}
	if len(noMajority) > 0 {
		risks = append(risks, someOf(noMajority)+" would have no caught-up majority")
	}
	if len(tooFew) > 0 {
		risks = append(risks, someOf(tooFew)+" would have fewer than min.insync.replicas in sync")
	}
	return risks
}

func majority(of int) int { return of/2 + 1 }

func countOthers(ids []int32, without int32) int {
	if slices.Contains(ids, without) {
		return len(ids) - 1
	}
	return len(ids)
}

func someOf(partitions []inspect.TopicPartition) string {
	if len(partitions) == 1 {
		return "partition " + partitions[0].String()
	}
	return fmt.Sprintf("%d partitions, such as %s,", len(partitions), partitions[0])
}

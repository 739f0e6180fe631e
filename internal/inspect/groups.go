package inspect

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// GroupTotals is what a group's line in the list shares with its description.
type GroupTotals struct {
	Name    string  `json:"name"`
	Type    string  `json:"type"`
	State   string  `json:"state"`
	Lag     *int64  `json:"lag"`
	TimeLag *Millis `json:"time_lag_ms"`
}

type Group struct {
	GroupTotals
	Assignor    string         `json:"assignor"`
	Coordinator int32          `json:"coordinator"`
	Members     []Member       `json:"members"`
	Partitions  []PartitionLag `json:"partitions"`
}

type Member struct {
	ID         string             `json:"id"`
	InstanceID *string            `json:"instance_id"`
	ClientID   string             `json:"client_id"`
	Host       string             `json:"host"`
	Assignment map[string][]int32 `json:"assignment"`
	// Only the members of a consumer group have these.
	Protocol string             `json:"protocol,omitempty"`
	Epoch    *int32             `json:"epoch,omitempty"`
	Target   map[string][]int32 `json:"target_assignment,omitzero"`
}

func (c *Client) Groups(ctx context.Context) (kadm.ListedGroups, error) {
	return Retry(ctx, c, func() (kadm.ListedGroups, error) { return c.Admin.ListGroups(ctx) })
}

func (c *Client) Group(ctx context.Context, entry kadm.ListedGroup) (Group, error) {
	group, err := Retry(ctx, c, func() (Group, error) { return c.groupMembers(ctx, entry) })
	if err == nil {
		err = c.measureLag(ctx, &group)
	}
	if err != nil {
		return group, fmt.Errorf("describe group %q: %w", entry.Group, Refusal(err, ""))
	}
	return group, nil
}

// groupMembers asks in the way that the group's type requires.
func (c *Client) groupMembers(ctx context.Context, entry kadm.ListedGroup) (Group, error) {
	group := Group{
		GroupTotals: GroupTotals{Name: entry.Group, Type: entry.GroupType, State: entry.State},
		Coordinator: entry.Coordinator,
		Members:     []Member{},
		Partitions:  []PartitionLag{},
	}
	var err error
	switch entry.GroupType {
	case "classic", "": // brokers before Kafka 3.8 give no type
		var described kadm.DescribedGroups
		described, err = c.Admin.DescribeGroups(ctx, entry.Group)
		found := described[entry.Group]
		group.Type, group.Assignor, err = "classic", found.Protocol, errors.Join(err, found.Err)
		for _, m := range found.Members {
			assigned := map[string][]int32{}
			if assignment, ok := m.Assigned.AsConsumer(); ok {
				for _, topic := range assignment.Topics {
					assigned[topic.Topic] = append([]int32{}, topic.Partitions...)
				}
			}
			group.Members = append(group.Members, Member{ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.ClientHost, Assignment: assigned})
		}
	case ShareGroupType:
		err = c.shareMembers(ctx, &group)
	case "consumer":
		var described kadm.DescribedConsumerGroups
		described, err = c.Admin.DescribeConsumerGroups(ctx, entry.Group)
		found := described[entry.Group]
		group.Assignor, err = found.AssignorName, errors.Join(err, found.Err)
		for _, m := range found.Members {
			group.Members = append(group.Members, Member{
				ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.ClientHost, Assignment: partitionsByTopic(m.Assignment),
				Protocol: memberProtocols[m.MemberType], Epoch: &m.MemberEpoch, Target: partitionsByTopic(m.TargetAssignment),
			})
		}
	}
	if errors.Is(err, kerr.GroupIDNotFound) { // deleted since it was listed
		group.State, err = "Dead", nil
	}
	return group, err
}

// memberProtocols names the member types of ConsumerGroupDescribe.
var memberProtocols = map[int8]string{0: "classic", 1: "consumer"}

func partitionsByTopic(set kadm.TopicsSet) map[string][]int32 {
	partitions := map[string][]int32{}
	for _, topic := range set.Sorted() {
		partitions[topic.Topic] = topic.Partitions
	}
	return partitions
}

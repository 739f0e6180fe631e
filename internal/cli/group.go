package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

const lagHelp = `LAG is how many offsets the group's commits are behind the end. TIME LAG is the
age of the oldest record that it has yet to commit. For a share group, both go
by the records that it has not finished with.`

func newGroupCommand() *cobra.Command {
	cmd := newParentCommand("group", "Inspect, move and delete consumer and share groups", `  broker group list
  broker group seek billing --to 1h`)
	flags := addClientFlags(cmd)
	cmd.AddCommand(
		&cobra.Command{
			Use:     "list",
			Short:   "List groups with their lag",
			Long:    "List groups with their lag.\n\n" + lagHelp,
			Example: "  broker group list",
			Args:    exactArgs(),
			RunE: func(cmd *cobra.Command, _ []string) error {
				return flags.run(cmd, func(ctx context.Context, c *client) error { return c.listGroups(ctx) })
			},
		},
		&cobra.Command{
			Use:     "describe NAME",
			Short:   "Show a group's members, and its lag on each partition",
			Long:    "Show a group's members, and its lag on each partition.\n\n" + lagHelp,
			Example: "  broker group describe billing",
			Args:    exactArgs("NAME"),
			RunE: func(cmd *cobra.Command, args []string) error {
				return flags.run(cmd, func(ctx context.Context, c *client) error { return c.describeGroup(ctx, args[0]) })
			},
		},
		newGroupSeekCommand(flags),
		newGroupConfigsCommand(flags),
		newGroupAlterCommand(flags),
		newDeleteCommand(flags, "group", "Delete groups that have no members, with their offsets", "  broker group delete billing", (*client).deleteGroup),
	)
	flags.completeNames(cmd, groupNames)
	return cmd
}

// groupTotals is what a group's line in the list shares with its description.
type groupTotals struct {
	Name    string  `json:"name"`
	Type    string  `json:"type"`
	State   string  `json:"state"`
	Lag     *int64  `json:"lag"`
	TimeLag *millis `json:"time_lag_ms"`
}

type groupDescription struct {
	groupTotals
	Assignor    string         `json:"assignor"`
	Coordinator int32          `json:"coordinator"`
	Members     []groupMember  `json:"members"`
	Partitions  []partitionLag `json:"partitions"`
}

type groupMember struct {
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

func (c *client) groups(ctx context.Context) (kadm.ListedGroups, error) {
	return retry(ctx, c, func() (kadm.ListedGroups, error) { return c.admin.ListGroups(ctx) })
}

func (c *client) listGroups(ctx context.Context) error {
	listed, err := c.groups(ctx)
	if err != nil {
		return fmt.Errorf("list groups: %w", err)
	}
	type summary struct {
		groupTotals
		Members int `json:"members"`
	}
	summaries := []summary{}
	table := newTable("NAME", "TYPE", "STATE", "MEMBERS", "LAG", "TIME LAG")
	var failures []error
	for _, entry := range listed.Sorted() {
		group, err := c.inspectGroup(ctx, entry)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failures = append(failures, err)
		summaries = append(summaries, summary{group.groupTotals, len(group.Members)})
		table.add(group.Name, group.Type, group.State, len(group.Members), optional(group.Lag), optional(group.TimeLag))
	}
	return errors.Join(append(failures, c.result(summaries, table.String()))...)
}

func (c *client) describeGroup(ctx context.Context, name string) error {
	entry, err := c.existingGroup(ctx, name)
	if err != nil {
		return err
	}
	group, err := c.inspectGroup(ctx, entry)
	if err != nil {
		return err
	}
	return c.result(group, group.text())
}

func (c *client) existingGroup(ctx context.Context, name string) (kadm.ListedGroup, error) {
	listed, err := c.groups(ctx)
	if entry, ok := listed[name]; ok {
		return entry, nil
	}
	if err != nil {
		return kadm.ListedGroup{}, fmt.Errorf("look up group %q: %w", name, err)
	}
	if err := c.checkMayDescribeGroup(ctx, name); err != nil {
		return kadm.ListedGroup{}, err
	}
	return kadm.ListedGroup{}, fmt.Errorf("group %q %w; %s", name, errNotFound, suggest(name, listed.Groups(), "see 'broker group list'"))
}

func (c *client) inspectGroup(ctx context.Context, entry kadm.ListedGroup) (groupDescription, error) {
	group, err := retry(ctx, c, func() (groupDescription, error) { return c.groupMembers(ctx, entry) })
	if err == nil {
		err = c.measureLag(ctx, &group)
	}
	if err != nil {
		return group, fmt.Errorf("describe group %q: %w", entry.Group, refusal(err, ""))
	}
	return group, nil
}

// groupMembers asks in the way that the group's type requires.
func (c *client) groupMembers(ctx context.Context, entry kadm.ListedGroup) (groupDescription, error) {
	group := groupDescription{
		groupTotals: groupTotals{Name: entry.Group, Type: entry.GroupType, State: entry.State},
		Coordinator: entry.Coordinator,
		Members:     []groupMember{},
		Partitions:  []partitionLag{},
	}
	var err error
	switch entry.GroupType {
	case "classic", "": // brokers before Kafka 3.8 give no type
		var described kadm.DescribedGroups
		described, err = c.admin.DescribeGroups(ctx, entry.Group)
		found := described[entry.Group]
		group.Type, group.Assignor, err = "classic", found.Protocol, errors.Join(err, found.Err)
		for _, m := range found.Members {
			assigned := map[string][]int32{}
			if assignment, ok := m.Assigned.AsConsumer(); ok {
				for _, topic := range assignment.Topics {
					assigned[topic.Topic] = append([]int32{}, topic.Partitions...)
				}
			}
			group.Members = append(group.Members, groupMember{ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, Host: m.ClientHost, Assignment: assigned})
		}
	case shareGroupType:
		err = c.shareMembers(ctx, &group)
	case "consumer":
		var described kadm.DescribedConsumerGroups
		described, err = c.admin.DescribeConsumerGroups(ctx, entry.Group)
		found := described[entry.Group]
		group.Assignor, err = found.AssignorName, errors.Join(err, found.Err)
		for _, m := range found.Members {
			group.Members = append(group.Members, groupMember{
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

func countPartitions(byTopic map[string][]int32) (count int) {
	for _, partitions := range byTopic {
		count += len(partitions)
	}
	return count
}

func (g groupDescription) text() string {
	summary := newTable("Group", g.Name)
	summary.add("State", g.State)
	summary.add("Type", g.Type)
	summary.add("Assignor", g.Assignor)
	summary.add("Coordinator", g.Coordinator)
	summary.add("Lag", optional(g.Lag))
	summary.add("Time lag", optional(g.TimeLag))
	text := summary.String()
	if len(g.Partitions) > 0 {
		position := "COMMITTED"
		if g.Type == shareGroupType {
			position = "START"
		}
		partitions := newTable("TOPIC", "PARTITION", position, "END", "LAG", "TIME LAG", "MEMBER")
		for _, p := range g.Partitions {
			partitions.add(p.Topic, p.Partition, optional(p.Committed), optional(p.EndOffset), optional(p.Lag), optional(p.TimeLag), optional(p.Member))
		}
		text += "\n" + partitions.String()
	}
	if len(g.Members) > 0 {
		text += "\n" + g.memberTable()
	}
	return text
}

func (g groupDescription) memberTable() string {
	columns := []any{"MEMBER", "INSTANCE", "CLIENT", "HOST", "PARTITIONS"}
	if g.Type == "consumer" {
		columns = append(columns, "TARGET", "EPOCH", "PROTOCOL")
	}
	members := newTable(columns...)
	for _, m := range g.Members {
		row := []any{m.ID, optional(m.InstanceID), m.ClientID, m.Host, countPartitions(m.Assignment), countPartitions(m.Target), optional(m.Epoch), m.Protocol}
		members.add(row[:len(columns)]...)
	}
	return members.String()
}

func (c *client) deleteGroup(ctx context.Context, name string) error {
	if _, err := c.existingGroup(ctx, name); err != nil {
		return err
	}
	response, err := retry(ctx, c, func() (kadm.DeleteGroupResponse, error) { return c.admin.DeleteGroup(ctx, name) })
	if errors.Is(err, kerr.NonEmptyGroup) {
		return errGroupActive(name)
	}
	if err != nil {
		return fmt.Errorf("cannot delete group %q: %w", name, refusal(err, response.ErrMessage))
	}
	return nil
}

func errGroupActive(name string) error {
	return fmt.Errorf("group %q has active members; stop its consumers first ('broker group describe' shows them)", name)
}

package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/inspect"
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

func (c *client) listGroups(ctx context.Context) error {
	listed, err := c.Groups(ctx)
	if err != nil {
		return fmt.Errorf("list groups: %w", err)
	}
	type summary struct {
		inspect.GroupTotals
		Members int `json:"members"`
	}
	summaries := []summary{}
	table := newTable("NAME", "TYPE", "STATE", "MEMBERS", "LAG", "TIME LAG")
	var failures []error
	for _, entry := range listed.Sorted() {
		group, err := c.Group(ctx, entry)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failures = append(failures, err)
		summaries = append(summaries, summary{group.GroupTotals, len(group.Members)})
		table.add(group.Name, group.Type, group.State, len(group.Members), optional(group.Lag), optional(group.TimeLag))
	}
	return errors.Join(append(failures, c.result(summaries, table.String()))...)
}

func (c *client) describeGroup(ctx context.Context, name string) error {
	entry, err := c.existingGroup(ctx, name)
	if err != nil {
		return err
	}
	group, err := c.Group(ctx, entry)
	if err != nil {
		return err
	}
	return c.result(group, groupText(group))
}

func (c *client) existingGroup(ctx context.Context, name string) (kadm.ListedGroup, error) {
	listed, err := c.Groups(ctx)
	if entry, ok := listed[name]; ok {
		return entry, nil
	}
	if err != nil {
		return kadm.ListedGroup{}, fmt.Errorf("look up group %q: %w", name, err)
	}
	if err := c.checkMayDescribeGroup(ctx, name); err != nil {
		return kadm.ListedGroup{}, err
	}
	return kadm.ListedGroup{}, fmt.Errorf("group %q %w; %s", name, inspect.ErrNotFound, suggest(name, listed.Groups(), "see 'broker group list'"))
}

func countPartitions(byTopic map[string][]int32) (count int) {
	for _, partitions := range byTopic {
		count += len(partitions)
	}
	return count
}

func groupText(g inspect.Group) string {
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
		if g.Type == inspect.ShareGroupType {
			position = "START"
		}
		partitions := newTable("TOPIC", "PARTITION", position, "END", "LAG", "TIME LAG", "MEMBER")
		for _, p := range g.Partitions {
			partitions.add(p.Topic, p.Partition, optional(p.Committed), optional(p.EndOffset), optional(p.Lag), optional(p.TimeLag), optional(p.Member))
		}
		text += "\n" + partitions.String()
	}
	if len(g.Members) > 0 {
		text += "\n" + memberTable(g)
	}
	return text
}

func memberTable(g inspect.Group) string {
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
	response, err := inspect.Retry(ctx, &c.Client, func() (kadm.DeleteGroupResponse, error) { return c.Admin.DeleteGroup(ctx, name) })
	if errors.Is(err, kerr.NonEmptyGroup) {
		return errGroupActive(name)
	}
	if err != nil {
		return fmt.Errorf("cannot delete group %q: %w", name, inspect.Refusal(err, response.ErrMessage))
	}
	return nil
}

func errGroupActive(name string) error {
	return fmt.Errorf("group %q has active members; stop its consumers first ('broker group describe' shows them)", name)
}

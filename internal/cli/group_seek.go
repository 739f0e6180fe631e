package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/inspect"
)

type groupSeek struct {
	to        positionFlag
	topics    []string
	partition *number
	dryRun    bool
	share     bool
}

type movedOffset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	OldOffset *int64 `json:"old_offset"`
	NewOffset int64  `json:"new_offset"`
}

func newGroupSeekCommand(flags *clientFlags) *cobra.Command {
	seek := groupSeek{to: positionFlag{syntax: "start|end|OFFSET|TIME"}}
	cmd := &cobra.Command{
		Use:   "seek NAME --to start|end|OFFSET|TIME",
		Short: "Move where a group resumes",
		Long: `Move where a group resumes. Its consumers must be stopped. An offset outside a
partition becomes that partition's start or end.

` + timeHelp,
		Example: `  broker group seek billing --to start
  broker group seek billing --to 2h --dry-run
  broker group seek billing --to 1500 --topic orders --partition 2`,
		Args: exactArgs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if seek.to.kind == noPosition {
				return usageErrorf("missing --to, which says where to move")
			}
			return flags.run(cmd, func(ctx context.Context, c *client) error { return seek.run(ctx, c, args[0]) })
		},
	}
	cmd.Flags().Var(&seek.to, "to", "the next record to read")
	cmd.Flags().StringSliceVar(&seek.topics, "topic", nil, "the `TOPIC` to move on; repeatable (default: all that the group has committed on)")
	seek.partition = addPartitionFlag(cmd, "move only on this partition")
	cmd.Flags().BoolVar(&seek.share, "share", false, "make a group that does not exist yet a share group")
	cmd.Flags().BoolVar(&seek.dryRun, "dry-run", false, "show the outcome and move nothing")
	return cmd
}

func (s *groupSeek) run(ctx context.Context, c *client, group string) error {
	// With --topic, a group can be placed before its first consumer starts.
	entry, err := c.existingGroup(ctx, group)
	if err != nil && (len(s.topics) == 0 || !errors.Is(err, inspect.ErrNotFound)) {
		return err
	}
	s.share = s.share || entry.GroupType == inspect.ShareGroupType
	moves, err := s.plan(ctx, c, group)
	if err != nil {
		return err
	}
	var targets kadm.Offsets
	table := newTable("TOPIC", "PARTITION", "OLD OFFSET", "NEW OFFSET")
	for _, move := range moves {
		targets.AddOffset(move.Topic, move.Partition, move.NewOffset, -1)
		table.add(move.Topic, move.Partition, optional(move.OldOffset), move.NewOffset)
	}
	if !s.dryRun {
		_, err := inspect.Retry(ctx, &c.Client, func() (any, error) {
			if s.share {
				return nil, c.moveShareGroup(ctx, group, targets)
			}
			return nil, c.Admin.CommitAllOffsets(ctx, group, targets)
		})
		if errors.Is(err, kerr.NonEmptyGroup) || errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) {
			return errGroupActive(group)
		}
		if err != nil {
			return fmt.Errorf("cannot move group %q: %w", group, inspect.Refusal(err, ""))
		}
	}
	result := struct {
		Name       string        `json:"name"`
		DryRun     bool          `json:"dry_run"`
		Partitions []movedOffset `json:"partitions"`
	}{group, s.dryRun, moves}
	return c.result(result, table.String()+dryRunNote(s.dryRun))
}

func (s *groupSeek) plan(ctx context.Context, c *client, group string) ([]movedOffset, error) {
	committed, _, err := c.GroupOffsets(ctx, group, s.share)
	if err != nil {
		return nil, err
	}
	topics := slices.Compact(slices.Sorted(slices.Values(s.topics)))
	if len(topics) == 0 {
		topics = slices.Sorted(maps.Keys(committed))
	}
	if len(topics) == 0 {
		return nil, fmt.Errorf("group %q has committed no offsets; name a topic with --topic", group)
	}
	var moves []movedOffset
	for _, topic := range topics {
		_, bounds, err := c.topicExtent(ctx, c.Admin.ListEndOffsets, topic, s.partition)
		if err != nil {
			return nil, err
		}
		targets, err := c.resolve(ctx, topic, bounds, s.to.position)
		if err != nil {
			return nil, err
		}
		for _, partition := range targets.Partitions() {
			move := movedOffset{Topic: topic, Partition: partition, NewOffset: targets[partition]}
			if old, ok := committed[topic][partition]; ok {
				move.OldOffset = &old
			}
			moves = append(moves, move)
		}
	}
	return moves, nil
}

func (c *client) moveShareGroup(ctx context.Context, group string, targets kadm.Offsets) error {
	moved, err := c.Admin.AlterShareGroupOffsets(ctx, group, targets)
	for _, partitions := range moved {
		for _, refused := range partitions {
			err = cmp.Or(err, refused)
		}
	}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return errors.New("it is not a share group")
	}
	return err
}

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

type topicTrim struct {
	before    positionFlag
	partition *number
	dryRun    bool
}

type trimmedPartition struct {
	Partition int32 `json:"partition"`
	OldStart  int64 `json:"old_start_offset"`
	NewStart  int64 `json:"new_start_offset"`
}

func newTopicTrimCommand(flags *clientFlags) *cobra.Command {
	trim := topicTrim{before: positionFlag{syntax: "end|OFFSET|TIME"}}
	cmd := &cobra.Command{
		Use:   "trim NAME --before end|OFFSET|TIME",
		Short: "Delete a topic's oldest records",
		Long:  "Delete the records before an offset or a time, for good. Later records keep their offsets.\n\n" + timeHelp,
		Example: `  broker topic trim orders --before 7d
  broker topic trim orders --before 1500 --partition 2
  broker topic trim orders --before end --dry-run`,
		Args: exactArgs("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if trim.before.kind == noPosition {
				return usageErrorf("missing --before, which says what to delete")
			}
			return flags.run(cmd, func(ctx context.Context, c *client) error { return trim.run(ctx, c, args[0]) })
		},
	}
	cmd.Flags().Var(&trim.before, "before", "where the first record to keep is")
	trim.partition = addPartitionFlag(cmd, "trim only this partition")
	cmd.Flags().BoolVar(&trim.dryRun, "dry-run", false, "show the outcome and delete nothing")
	return cmd
}

func (t *topicTrim) run(ctx context.Context, c *client, name string) error {
	_, bounds, err := c.topicExtent(ctx, c.Admin.ListEndOffsets, name, t.partition)
	if err != nil {
		return err
	}
	for _, partition := range bounds.End.Partitions() {
		// Rounding down to the end would let a slip of the finger empty the partition.
		if end := bounds.End[partition]; t.before.kind == atOffset && t.before.offset > end {
			return fmt.Errorf("--before %d is past the end of partition %d, at offset %d, so nothing was deleted; pass --partition or --before end", t.before.offset, partition, end)
		}
	}
	targets, err := c.resolve(ctx, name, bounds, t.before.position)
	if err != nil {
		return err
	}
	var failure error
	if !t.dryRun {
		if targets, failure = c.deleteRecords(ctx, name, targets); len(targets) == 0 {
			return failure
		}
	}
	result := struct {
		Name       string             `json:"name"`
		DryRun     bool               `json:"dry_run"`
		Partitions []trimmedPartition `json:"partitions"`
	}{Name: name, DryRun: t.dryRun}
	table := newTable("PARTITION", "OLD START", "NEW START", "END")
	for _, partition := range targets.Partitions() {
		result.Partitions = append(result.Partitions, trimmedPartition{partition, bounds.Start[partition], targets[partition]})
		table.add(partition, bounds.Start[partition], targets[partition], bounds.End[partition])
	}
	return errors.Join(failure, c.result(result, table.String()+dryRunNote(t.dryRun)))
}

// deleteRecords returns the new start of the partitions that were trimmed, and
// the first failure among the others.
func (c *client) deleteRecords(ctx context.Context, topic string, before inspect.Offsets) (inspect.Offsets, error) {
	var request kadm.Offsets
	for partition, offset := range before {
		request.AddOffset(topic, partition, offset, -1)
	}
	responses, failure := c.Admin.DeleteRecords(ctx, request)
	starts := inspect.Offsets{}
	for _, response := range responses.Sorted() {
		switch {
		case response.Err == nil:
			starts[response.Partition] = response.LowWatermark
		case errors.Is(response.Err, kerr.PolicyViolation):
			failure = fmt.Errorf("%w; its cleanup.policy must include delete", inspect.BrokerError(kerr.PolicyViolation.Code, nil))
		case failure == nil:
			failure = fmt.Errorf("partition %d: %w", response.Partition, inspect.Refusal(response.Err, ""))
		}
	}
	if failure != nil {
		return starts, fmt.Errorf("cannot trim topic %q: %w", topic, failure)
	}
	return starts, nil
}

func dryRunNote(dryRun bool) string {
	if dryRun {
		return "Nothing was changed (--dry-run).\n"
	}
	return ""
}

package cli

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/inspect"
)

type clusterRebalance struct {
	rate           *byteRate
	minReplicas    number
	dryRun, noWait bool
}

func newClusterRebalanceCommand() *cobra.Command {
	rebalance := clusterRebalance{minReplicas: number{least: 1, most: math.MaxInt16}}
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Spread the partitions evenly over the brokers and their racks",
		Long: `Spread the partitions, and their preferred leaders, evenly over the brokers and
their racks, by count and not by size. Partitions stay in use while they move, and
keep their replication factor unless it is below --min-replicas. Assignments that
were made by hand are not kept.`,
		Example: `  broker cluster rebalance --dry-run
  broker cluster rebalance --rate 50MB
  broker cluster rebalance --min-replicas 3`,
		Args: exactArgs(),
	}
	flags := addClientFlags(cmd)
	rebalance.rate = addRateFlag(cmd)
	cmd.Flags().Var(&rebalance.minReplicas, "min-replicas", "give every partition at least this many replicas")
	cmd.Flags().BoolVar(&rebalance.dryRun, "dry-run", false, "show the moves and change nothing")
	cmd.Flags().BoolVar(&rebalance.noWait, "no-wait", false, "return once the moves have begun")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return flags.run(cmd, rebalance.run) }
	return cmd
}

func (r *clusterRebalance) run(ctx context.Context, c *client) error {
	s, err := c.surveyToChange(ctx)
	if err != nil {
		return err
	}
	plan, err := s.planRebalance(int(r.minReplicas.or(1)))
	if err == nil && !r.dryRun {
		err = r.carryOut(ctx, c, s, plan)
	}
	if err != nil {
		return err
	}
	result := struct {
		DryRun   bool                   `json:"dry_run"`
		Finished bool                   `json:"finished"`
		Moves    []inspect.Reassignment `json:"moves"`
	}{r.dryRun, len(plan) == 0 || (!r.dryRun && !r.noWait), plan}
	table := listTable(plan, []any{"FROM", "TO"}, func(r inspect.Reassignment) (inspect.TopicPartition, []any) {
		return r.TopicPartition, []any{joinIDs(r.From), joinIDs(r.To)}
	})
	switch count := plural(len(plan), "partition"); {
	case len(plan) == 0:
		return c.result(result, "The partitions are already spread evenly.\n")
	case r.dryRun:
		return c.result(result, table+dryRunNote(true))
	case r.noWait:
		return c.result(result, table+sentence("Started to move %s; see 'broker cluster moves'.", count))
	default:
		return c.result(result, table+sentence("Moved %s.", count))
	}
}

func (s *survey) planRebalance(minReplicas int) ([]inspect.Reassignment, error) {
	if len(s.Moves) > 0 {
		return nil, fmt.Errorf("moves are under way for %s; wait for them, or cancel them, with 'broker cluster moves'", plural(len(s.Moves), "partition"))
	}
	var brokers []*metadata.Broker
	for _, broker := range s.Brokers {
		if !broker.Up {
			return nil, fmt.Errorf("broker %d is down; start it, or remove it with 'broker cluster decommission %[1]d'", broker.ID)
		}
		if !broker.Leaving {
			brokers = append(brokers, &metadata.Broker{ID: broker.ID, Rack: broker.Rack})
		}
	}
	if minReplicas > len(brokers) {
		return nil, fmt.Errorf("--min-replicas is %d, and the cluster has %s", minReplicas, plural(len(brokers), "broker"))
	}
	var current []metadata.Assignment
	for _, p := range s.Partitions {
		missing := slices.Repeat([]int32{-1}, max(minReplicas-len(p.Replicas), 0)) // on no broker, so Balance places them
		current = append(current, metadata.Assignment{Topic: p.Topic, Index: p.Partition, Replicas: slices.Concat(p.Replicas, missing)})
	}
	plan := []inspect.Reassignment{}
	for _, changed := range metadata.Balance(brokers, current) {
		p, _ := s.Partition(inspect.TopicPartition{Topic: changed.Topic, Partition: changed.Index})
		plan = append(plan, inspect.Reassignment{TopicPartition: p.TopicPartition, From: p.Replicas, To: changed.Replicas})
	}
	slices.SortFunc(plan, func(a, b inspect.Reassignment) int { return a.Compare(b.TopicPartition) })
	return plan, nil
}

func (r *clusterRebalance) carryOut(ctx context.Context, c *client, s *survey, plan []inspect.Reassignment) error {
	if err := c.setRate(ctx, s, *r.rate); err != nil || len(plan) == 0 {
		return err
	}
	if started, err := c.reassign(ctx, plan); err != nil {
		return fmt.Errorf("started %d of %s: %w", len(started), plural(len(plan), "move"), err)
	}
	if r.noWait {
		return nil
	}
	s, err := c.watchMoves(ctx, func(s *survey) bool { return len(s.Moves) == 0 })
	if err != nil {
		return err
	}
	var astray []inspect.TopicPartition
	for _, planned := range plan {
		if p, exists := s.Partition(planned.TopicPartition); exists && !slices.Equal(p.Replicas, planned.To) {
			astray = append(astray, p.TopicPartition)
		}
	}
	if len(astray) > 0 {
		return fmt.Errorf("%s did not move as planned: a move was cancelled or replaced", someOf(astray))
	}
	return nil
}

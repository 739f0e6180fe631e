package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/inspect"
)

// maxListed bounds the partitions in one of a cluster command's tables. JSON has them all.
const maxListed = 20

type clusterStatus struct {
	ID              string              `json:"id"`
	Version         *int16              `json:"version"`
	MetadataLeader  *int32              `json:"metadata_leader"`
	Partitions      int                 `json:"partitions"`
	Brokers         []brokerStatus      `json:"brokers"`
	Offline         []inspect.Partition `json:"offline"`
	UnderReplicated []inspect.Partition `json:"under_replicated"`
	// Moves is null while the metadata has no leader.
	Moves []inspect.Move `json:"moves"`
}

type brokerStatus struct {
	*inspect.Broker
	// MetadataVoter is null while the metadata has no leader.
	MetadataVoter *bool    `json:"metadata_voter"`
	Leaders       int      `json:"leaders"`
	Replicas      int      `json:"replicas"`
	SafeToStop    bool     `json:"safe_to_stop"`
	Risks         []string `json:"risks_of_stopping"`
	role          string
}

func newClusterStatusCommand() *cobra.Command {
	toStop := number{most: math.MaxInt32}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the brokers, the partitions in trouble and the moves",
		Long: `Show the brokers, the partitions that are offline or under-replicated, and the moves.

A broker is safe to stop if, without it, the metadata and each of its partitions
keep a caught-up majority, and the partitions their min.insync.replicas.`,
		Example: `  broker cluster status
  until broker cluster status --safe-to-stop 2; do sleep 1; done`,
		Args: exactArgs(),
	}
	flags := addClientFlags(cmd)
	cmd.Flags().Var(&toStop, "safe-to-stop", "say only whether broker `ID` is safe to stop, and exit with 1 if it is not")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return flags.run(cmd, func(ctx context.Context, c *client) error {
			s, err := c.survey(ctx)
			if err != nil {
				return err
			}
			minInSync, err := c.minInSync(ctx, s)
			if err != nil {
				return err
			}
			if toStop.set {
				return c.sayIfSafeToStop(s, int32(toStop.value), minInSync)
			}
			status := s.status(minInSync)
			return c.result(status, status.text())
		})
	}
	return cmd
}

func (c *client) sayIfSafeToStop(s *survey, id int32, minInSync map[string]int) error {
	broker, err := s.existingBroker(id)
	if err != nil {
		return err
	}
	status := s.brokerStatus(broker, minInSync)
	if status.SafeToStop {
		return c.result(status, sentence("Broker %d is safe to stop.", id))
	}
	if err := c.result(status, ""); err != nil {
		return err
	}
	return fmt.Errorf("broker %d is not safe to stop: %s", id, strings.Join(status.Risks, "; "))
}

func (s *survey) status(minInSync map[string]int) clusterStatus {
	status := clusterStatus{ID: s.ID, Version: s.Version, Partitions: len(s.Partitions), Moves: s.Moves}
	status.Offline, status.UnderReplicated = s.Troubled()
	if s.Quorum != nil {
		status.MetadataLeader = &s.Quorum.LeaderID
	}
	for _, broker := range s.Brokers {
		status.Brokers = append(status.Brokers, s.brokerStatus(broker, minInSync))
	}
	return status
}

func (s *survey) brokerStatus(broker *inspect.Broker, minInSync map[string]int) brokerStatus {
	status := brokerStatus{Broker: broker, role: s.MetadataRole(broker.ID), Risks: s.risksOfStopping(broker.ID, minInSync)}
	status.SafeToStop = len(status.Risks) == 0
	if s.Quorum != nil {
		status.MetadataVoter = new(s.Votes(broker.ID))
	}
	status.Leaders, status.Replicas = s.Load(broker.ID)
	return status
}

func (s clusterStatus) text() string {
	summary := newTable("Cluster", s.ID)
	summary.add("Version", optional(s.Version))
	summary.add("Partitions", fmt.Sprintf("%d (%d offline, %d under-replicated)", s.Partitions, len(s.Offline), len(s.UnderReplicated)))
	if s.MetadataLeader == nil {
		summary.add("Metadata", "no leader: a majority of its voters is down or cut off")
	}
	brokers := newTable("BROKER", "STATE", "ADDRESS", "RACK", "METADATA", "LEADERS", "REPLICAS", "MAX VERSION", "SAFE TO STOP")
	var risks strings.Builder
	for _, b := range s.Brokers {
		safe := "yes"
		if !b.SafeToStop {
			safe = "no"
			risks.WriteString(sentence("Without broker %d: %s.", b.ID, strings.Join(b.Risks, "; ")))
		}
		brokers.add(b.ID, b.State(), b.Address, b.Rack, cmp.Or(b.role, absent), b.Leaders, b.Replicas, optional(b.MaxVersion), safe)
	}
	return paragraphs(summary.String(), brokers.String(), risks.String(), troubleTable(slices.Concat(s.Offline, s.UnderReplicated)), moveTable(s.Moves))
}

func troubleTable(partitions []inspect.Partition) string {
	return listTable(partitions, []any{"STATE", "LEADER", "REPLICAS", "ISR"}, func(p inspect.Partition) (inspect.TopicPartition, []any) {
		state := "under-replicated"
		if p.Leader == nil {
			state = "offline"
		}
		return p.TopicPartition, []any{state, optional(p.Leader), joinIDs(p.Replicas), joinIDs(p.ISR)}
	})
}

// listTable has a row for each of the first partitions, and is empty if there are none.
func listTable[T any](items []T, heading []any, row func(T) (inspect.TopicPartition, []any)) string {
	if len(items) == 0 {
		return ""
	}
	table := newTable(append([]any{"TOPIC", "PARTITION"}, heading...)...)
	for _, item := range items[:min(len(items), maxListed)] {
		partition, cells := row(item)
		table.add(append([]any{partition.Topic, partition.Partition}, cells...)...)
	}
	if len(items) > maxListed {
		return table.String() + sentence("... and %d more; --format json lists them all.", len(items)-maxListed)
	}
	return table.String()
}

func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
}

package cli

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// maxListed bounds the partitions in one of a cluster command's tables. JSON has them all.
const maxListed = 20

type clusterStatus struct {
	ID              string              `json:"id"`
	Version         *int16              `json:"version"`
	MetadataLeader  *int32              `json:"metadata_leader"`
	Partitions      int                 `json:"partitions"`
	Brokers         []brokerStatus      `json:"brokers"`
	Offline         []surveyedPartition `json:"offline"`
	UnderReplicated []surveyedPartition `json:"under_replicated"`
	// Moves is null while the metadata has no leader.
	Moves []move `json:"moves"`
}

type brokerStatus struct {
	*surveyedBroker
	// MetadataVoter is null while the metadata has no leader.
	MetadataVoter *bool    `json:"metadata_voter"`
	Leaders       int      `json:"leaders"`
	Replicas      int      `json:"replicas"`
	SafeToStop    bool     `json:"safe_to_stop"`
	Risks         []string `json:"risks_of_stopping"`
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
	status := clusterStatus{
		ID: s.id, Version: s.version, Partitions: len(s.partitions), Moves: s.moves,
		Offline: []surveyedPartition{}, UnderReplicated: []surveyedPartition{},
	}
	if s.quorum != nil {
		status.MetadataLeader = &s.quorum.LeaderID
	}
	for _, broker := range s.brokers {
		status.Brokers = append(status.Brokers, s.brokerStatus(broker, minInSync))
	}
	for _, p := range s.partitions {
		if p.Leader == nil {
			status.Offline = append(status.Offline, p)
		} else if len(p.ISR) < len(p.Replicas) {
			status.UnderReplicated = append(status.UnderReplicated, p)
		}
	}
	return status
}

func (s *survey) brokerStatus(broker *surveyedBroker, minInSync map[string]int) brokerStatus {
	status := brokerStatus{surveyedBroker: broker, Risks: s.risksOfStopping(broker.ID, minInSync)}
	status.SafeToStop = len(status.Risks) == 0
	if s.quorum != nil {
		status.MetadataVoter = new(s.votes(broker.ID))
	}
	for _, p := range s.partitions {
		if p.Leader != nil && *p.Leader == broker.ID {
			status.Leaders++
		}
		if slices.Contains(p.Replicas, broker.ID) {
			status.Replicas++
		}
	}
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
		brokers.add(b.ID, b.state(), b.Address, b.Rack, s.metadataRole(b), b.Leaders, b.Replicas, optional(b.MaxVersion), safe)
	}
	return paragraphs(summary.String(), brokers.String(), risks.String(), troubleTable(slices.Concat(s.Offline, s.UnderReplicated)), moveTable(s.Moves))
}

func (b *surveyedBroker) state() string {
	switch {
	case !b.Up:
		return "down"
	case b.Leaving:
		return "decommissioning"
	}
	return "up"
}

func (s clusterStatus) metadataRole(broker brokerStatus) string {
	switch {
	case s.MetadataLeader == nil:
		return absent
	case *s.MetadataLeader == broker.ID:
		return "leader"
	case *broker.MetadataVoter:
		return "voter"
	}
	return "observer"
}

func troubleTable(partitions []surveyedPartition) string {
	return listTable(partitions, []any{"STATE", "LEADER", "REPLICAS", "ISR"}, func(p surveyedPartition) (topicPartition, []any) {
		state := "under-replicated"
		if p.Leader == nil {
			state = "offline"
		}
		return p.topicPartition, []any{state, optional(p.Leader), joinIDs(p.Replicas), joinIDs(p.ISR)}
	})
}

// listTable has a row for each of the first partitions, and is empty if there are none.
func listTable[T any](items []T, heading []any, row func(T) (topicPartition, []any)) string {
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

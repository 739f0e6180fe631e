package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/inspect"
)

type clusterDecommission struct {
	id     int32
	rate   *byteRate
	noWait bool
}

func newClusterDecommissionCommand() *cobra.Command {
	var decommission clusterDecommission
	cmd := &cobra.Command{
		Use:   "decommission ID",
		Short: "Move every partition off a broker, and remove it for good",
		Long: `Move every partition off a broker, which may be down, and remove it for good. A broker
that is running then exits by itself. This cannot be cancelled, but the broker can join
again with an empty data folder.`,
		Example: `  broker cluster decommission 4
  broker cluster decommission 4 --rate 50MB --no-wait`,
		Args: exactArgs("ID"),
	}
	flags := addClientFlags(cmd)
	decommission.rate = addRateFlag(cmd)
	cmd.Flags().BoolVar(&decommission.noWait, "no-wait", false, "return once the cluster has taken it on")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id := number{most: math.MaxInt32}
		if err := id.Set(args[0]); err != nil {
			return usageErrorf("ID %q %v", args[0], err)
		}
		decommission.id = int32(id.value)
		return flags.run(cmd, decommission.run)
	}
	return cmd
}

func (d *clusterDecommission) run(ctx context.Context, c *client) error {
	s, err := c.surveyToChange(ctx)
	if err != nil {
		return err
	}
	broker, err := s.existingBroker(d.id)
	if err != nil {
		return err
	}
	if stuck := s.onlyOn(d.id); !broker.Up && len(stuck) > 0 {
		c.remark("Warning: broker %d is down, and %s cannot move without it. Start it, or delete what it alone holds.", d.id, someOf(stuck))
	}
	if err := c.setRate(ctx, s, *d.rate); err != nil {
		return err
	}
	if err := c.unregister(ctx, d.id); err != nil {
		return fmt.Errorf("cannot decommission broker %d: %w", d.id, err)
	}
	result := struct {
		ID      int32 `json:"id"`
		Removed bool  `json:"removed"`
	}{d.id, !d.noWait}
	if d.noWait {
		return c.result(result, sentence("Broker %d is being emptied, and is then removed; see 'broker cluster status'.", d.id))
	}
	if _, err := c.watchMoves(ctx, func(s *survey) bool { return s.Broker(d.id) == nil }); err != nil {
		return err
	}
	return c.result(result, sentence("Broker %d has been removed from the cluster. Its data folder can be deleted.", d.id))
}

func (s *survey) onlyOn(id int32) (partitions []inspect.TopicPartition) {
	for _, p := range s.Partitions {
		if slices.Equal(p.Replicas, []int32{id}) {
			partitions = append(partitions, p.TopicPartition)
		}
	}
	return partitions
}

func (c *client) unregister(ctx context.Context, id int32) error {
	response, err := (&kmsg.UnregisterBrokerRequest{BrokerID: id}).RequestWith(ctx, c.Kafka)
	if err != nil {
		return c.connectionCause(err)
	}
	// A broker that answers for its own removal may exit first, and the request is then sent again.
	if err = kerr.ErrorForCode(response.ErrorCode); errors.Is(err, kerr.BrokerIDNotRegistered) {
		return nil
	}
	return inspect.Refusal(err, inspect.OrZero(response.ErrorMessage))
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/inspect"
)

func newTxnAbortCommand(flags *clientFlags) *cobra.Command {
	var topic string
	offset := number{most: math.MaxInt64}
	cmd := &cobra.Command{
		Use:   "abort [ID]",
		Short: "Abort an open transaction",
		Long: `Abort a transactional id's open transaction in all of its partitions. Its producer
is fenced, as if another had started with the same id.

A transaction that no coordinator knows of is hanging: it never times out. Name one
with --topic, --partition and --offset, as 'broker txn list --topic' shows it.`,
		Example: `  broker txn abort billing-1
  broker txn abort --topic orders --partition 2 --offset 1207`,
	}
	cmd.Flags().StringVar(&topic, "topic", "", "the `TOPIC` of a hanging transaction")
	partition := addPartitionFlag(cmd, "the partition of a hanging transaction")
	cmd.Flags().Var(&offset, "offset", "the first offset of a hanging transaction")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		hanging := topic != "" || partition.set || offset.set
		switch {
		case hanging && len(args) > 0:
			return usageErrorf("pass an ID, or --topic, --partition and --offset, not both")
		case hanging && (topic == "" || !partition.set || !offset.set):
			return usageErrorf("--topic, --partition and --offset go together")
		case hanging:
			return flags.run(cmd, func(ctx context.Context, c *client) error { return c.abortHanging(ctx, topic, partition, offset.value) })
		}
		if err := exactArgs("ID")(cmd, args); err != nil {
			return err
		}
		return flags.run(cmd, func(ctx context.Context, c *client) error { return c.abortTransaction(ctx, args[0]) })
	}
	return cmd
}

func (c *client) abortTransaction(ctx context.Context, id string) error {
	t, err := c.existingTransaction(ctx, id)
	switch {
	case err != nil:
		return err
	case t.State == "PrepareCommit":
		return fmt.Errorf("the transaction of %q has committed, and ends once its partitions take writes; see 'broker cluster status'", id)
	case !slices.Contains(openStates, t.State):
		return fmt.Errorf("transactional id %q has no open transaction: its state is %s", id, t.State)
	}
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &id, t.TimeoutMillis
	err = c.Await(ctx, "the transaction's markers", func() (bool, error) {
		answer, err := request.RequestWith(ctx, c.Kafka)
		if err != nil || answer.ErrorCode == kerr.ConcurrentTransactions.Code || kerr.IsRetriable(kerr.ErrorForCode(answer.ErrorCode)) {
			return false, err
		}
		return true, inspect.BrokerError(answer.ErrorCode, nil)
	})
	if err != nil {
		return fmt.Errorf("abort the transaction of %q: %w", id, err)
	}
	// The producer may have committed between the two requests.
	return c.result(map[string]any{"id": id, "producer_id": t.ProducerID}, sentence("Fenced the producer of %s, and aborted what it had not committed.", id))
}

func (c *client) abortHanging(ctx context.Context, topic string, partition *number, offset int64) error {
	detail, err := c.existingTopic(ctx, topic)
	if err != nil {
		return err
	}
	partitions, err := selectPartitions(detail, partition)
	if err != nil {
		return err
	}
	found, err := c.openTransactions(ctx, topic, partitions)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(found, func(open partitionTransaction) bool { return open.FirstOffset == offset })
	if at < 0 {
		return fmt.Errorf("no open transaction begins at offset %d of partition %d; see 'broker txn list --topic %s'", offset, partitions[0], topic)
	}
	open := found[at]
	if open.ID != nil {
		return fmt.Errorf("the transaction belongs to %q, and could still commit in its other partitions; pass that ID to abort it everywhere", *open.ID)
	}
	marker := kadm.TxnMarkers{ProducerID: open.ProducerID, ProducerEpoch: open.producer.ProducerEpoch, CoordinatorEpoch: max(open.producer.CoordinatorEpoch, 0)}
	marker.Topics.Add(topic, open.Partition)
	written, err := c.Admin.WriteTxnMarkers(ctx, marker)
	written.EachPartition(func(p kadm.TxnMarkersPartitionResponse) { err = cmp.Or(err, p.Err) })
	if err != nil {
		return fmt.Errorf("abort the transaction: %w", inspect.Refusal(err, ""))
	}
	return c.result(open, sentence("Aborted the transaction of producer %d in partition %d of %s.", open.ProducerID, open.Partition, topic))
}

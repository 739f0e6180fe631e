package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/inspect"
)

// openStates are those of a transaction that holds read_committed consumers back.
var openStates = []string{"Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"}

func newTxnCommand() *cobra.Command {
	cmd := newParentCommand("txn", "Inspect and abort transactions", `  broker txn list --open
  broker txn abort billing-1`)
	flags := addClientFlags(cmd)
	cmd.AddCommand(
		newTxnListCommand(flags),
		&cobra.Command{
			Use:     "describe ID",
			Short:   "Show a transactional id's producer, and the partitions of its open transaction",
			Example: "  broker txn describe billing-1",
			Args:    exactArgs("ID"),
			RunE: func(cmd *cobra.Command, args []string) error {
				return flags.run(cmd, func(ctx context.Context, c *client) error { return c.describeTransaction(ctx, args[0]) })
			},
		},
		newTxnAbortCommand(flags),
	)
	flags.completeNames(cmd, transactionalIDs)
	return cmd
}

func newTxnListCommand(flags *clientFlags) *cobra.Command {
	var open bool
	var topic string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List transactional ids, or the transactions that are open in a topic",
		Long: `List transactional ids with the state of their last transaction.

With --topic, list the transactions that are open in that topic's partitions.
A read_committed consumer gets no record at or after a FIRST OFFSET.`,
		Example: `  broker txn list --open
  broker txn list --topic orders`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.run(cmd, func(ctx context.Context, c *client) error {
				if cmd.Flags().Changed("topic") {
					return c.listTopicTransactions(ctx, topic)
				}
				return c.listTransactions(ctx, open)
			})
		},
	}
	cmd.Flags().BoolVar(&open, "open", false, "leave out the ids that have no open transaction")
	cmd.Flags().StringVar(&topic, "topic", "", "list what is open in `TOPIC`")
	return cmd
}

type transactionSummary struct {
	ID            string          `json:"id"`
	State         string          `json:"state"`
	ProducerID    int64           `json:"producer_id"`
	ProducerEpoch int16           `json:"producer_epoch"`
	Coordinator   int32           `json:"coordinator"`
	Timeout       inspect.Millis  `json:"timeout_ms"`
	OpenFor       *inspect.Millis `json:"open_for_ms"`
}

func summarizeTransaction(t kadm.DescribedTransaction) transactionSummary {
	summary := transactionSummary{t.TxnID, t.State, t.ProducerID, t.ProducerEpoch, t.Coordinator, inspect.Millis(t.TimeoutMillis), nil}
	if slices.Contains(openStates, t.State) {
		summary.OpenFor = new(inspect.Millis(max(time.Now().UnixMilli()-t.StartTimestamp, 0)))
	}
	return summary
}

func transactionalIDs(ctx context.Context, c *client) ([]string, error) {
	listed, err := c.Admin.ListTransactions(ctx, nil, nil)
	return listed.TransactionalIDs(), err
}

// transactions describes the ids that pass the filters, in order. An empty filter passes all.
func (c *client) transactions(ctx context.Context, producerIDs []int64, states []string) ([]kadm.DescribedTransaction, error) {
	found, err := inspect.Retry(ctx, &c.Client, func() ([]kadm.DescribedTransaction, error) {
		listed, err := c.Admin.ListTransactions(ctx, producerIDs, states)
		if err != nil || len(listed) == 0 {
			return nil, err
		}
		described, err := c.Admin.DescribeTransactions(ctx, listed.TransactionalIDs()...)
		found := slices.DeleteFunc(described.Sorted(), func(t kadm.DescribedTransaction) bool {
			// It may have expired or ended since it was listed.
			return errors.Is(t.Err, kerr.TransactionalIDNotFound) || t.Err == nil && len(states) > 0 && !slices.Contains(states, t.State)
		})
		for _, t := range found {
			err = cmp.Or(err, t.Err)
		}
		return found, err
	})
	if err != nil {
		return nil, fmt.Errorf("list transactions: %w", inspect.Refusal(err, ""))
	}
	return found, nil
}

func (c *client) listTransactions(ctx context.Context, onlyOpen bool) error {
	var states []string
	if onlyOpen {
		states = openStates
	}
	found, err := c.transactions(ctx, nil, states)
	if err != nil {
		return err
	}
	summaries, table := []transactionSummary{}, newTable("ID", "STATE", "PRODUCER", "EPOCH", "OPEN FOR", "TIMEOUT")
	for _, t := range found {
		s := summarizeTransaction(t)
		summaries = append(summaries, s)
		table.add(s.ID, s.State, s.ProducerID, s.ProducerEpoch, optional(s.OpenFor), s.Timeout)
	}
	return c.result(summaries, table.String())
}

func (c *client) existingTransaction(ctx context.Context, id string) (kadm.DescribedTransaction, error) {
	if id == "" {
		return kadm.DescribedTransaction{}, usageErrorf("ID is empty")
	}
	t, err := inspect.Retry(ctx, &c.Client, func() (kadm.DescribedTransaction, error) {
		described, err := c.Admin.DescribeTransactions(ctx, id)
		return described[id], cmp.Or(err, described[id].Err)
	})
	if errors.Is(err, kerr.TransactionalIDNotFound) {
		others, _ := transactionalIDs(ctx, c)
		return t, fmt.Errorf("transactional id %q %w; %s", id, inspect.ErrNotFound, suggest(id, others, "see 'broker txn list'"))
	}
	if err != nil {
		return t, fmt.Errorf("look up transactional id %q: %w", id, inspect.Refusal(err, ""))
	}
	return t, nil
}

func (c *client) describeTransaction(ctx context.Context, id string) error {
	t, err := c.existingTransaction(ctx, id)
	if err != nil {
		return err
	}
	type partition struct {
		Topic     string `json:"topic"`
		Partition int32  `json:"partition"`
		// FirstOffset is null where the transaction has no records, or the partition could not be asked.
		FirstOffset *int64 `json:"first_offset"`
	}
	var producers kadm.DescribedProducersTopics
	if len(t.Topics) > 0 {
		producers, _ = c.Admin.DescribeProducers(ctx, t.Topics) // A partition that is down may be why the transaction is open.
	}
	s, partitions, table := summarizeTransaction(t), []partition{}, newTable("TOPIC", "PARTITION", "FIRST OFFSET")
	for _, topic := range t.Topics.Sorted() {
		for _, index := range topic.Partitions {
			p := partition{Topic: topic.Topic, Partition: index}
			if known, found := producers[p.Topic].Partitions[index].ActiveProducers[t.ProducerID]; found && known.CurrentTxnStartOffset >= 0 {
				p.FirstOffset = &known.CurrentTxnStartOffset
			}
			partitions = append(partitions, p)
			table.add(p.Topic, p.Partition, optional(p.FirstOffset))
		}
	}
	heading := newTable("ID", "STATE", "PRODUCER", "EPOCH", "COORDINATOR", "OPEN FOR", "TIMEOUT")
	heading.add(s.ID, s.State, s.ProducerID, s.ProducerEpoch, s.Coordinator, optional(s.OpenFor), s.Timeout)
	text := heading.String()
	if len(partitions) > 0 {
		text += "\n" + table.String()
	}
	return c.result(struct {
		transactionSummary
		Partitions []partition `json:"partitions"`
	}{s, partitions}, text)
}

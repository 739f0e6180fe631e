package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/inspect"
)

const (
	// pollRecords bounds how long a slow reader of the output can hold up a rebalance.
	pollRecords = 1000
	// idleInterval is how long a poll waits before the consumer looks around.
	idleInterval = 250 * time.Millisecond
)

type consumption struct {
	from, until positionFlag
	group       string
	partition   *number
	count       number
	isolation   string
	decoding    decoding
}

// The values of --isolation, as Kafka's clients spell them.
const (
	readCommitted   = "read_committed"
	readUncommitted = "read_uncommitted"
)

// readableExtent ends where the isolation level does: at the last stable offset, or after the last record.
func (o *consumption) readableExtent(ctx context.Context, c *client, topic string) (inspect.Extent, error) {
	listEnds := c.Admin.ListCommittedOffsets
	if o.isolation == readUncommitted {
		listEnds = c.Admin.ListEndOffsets
	}
	_, bounds, err := c.topicExtent(ctx, listEnds, topic, o.partition)
	return bounds, err
}

func newConsumeCommand() *cobra.Command {
	options := consumption{
		from:  positionFlag{syntax: "start|end|OFFSET|TIME"},
		until: positionFlag{syntax: "end|TIME"},
		count: number{least: 1, most: math.MaxInt64},

		isolation: readCommitted,
	}
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records",
		Long: `Print the value of each record on a line of its own, or the whole record under
--format json. Without --until, it waits for new records until interrupted.

A bare number is an offset, in every partition.
` + timeHelp + `

With --group, it resumes where the group left off and commits what it has printed.
--from then applies only to partitions on which the group has committed nothing.`,
		Example: `  broker consume orders --until end
  broker consume orders --from 15m --format json
  broker consume rides --from 2024-03-01 --until 2024-03-02
  broker consume orders --group billing
  broker consume orders --decode`,
		Args: exactArgs("TOPIC"),
	}
	flags := addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case cmd.Flags().Changed("group") && options.group == "":
			return usageErrorf("--group is empty")
		case options.group != "" && options.partition.set:
			return usageErrorf("a group assigns partitions itself; pass --group or --partition, not both")
		case options.from.kind == atTime && options.until.kind == atTime && options.until.time.Before(options.from.time):
			return usageErrorf("--until %s is earlier than --from %s", options.until.text, options.from.text)
		}
		if err := options.decoding.checkUsage(flags.format == "json"); err != nil {
			return err
		}
		// Dying of SIGPIPE would skip the last commit and leave the group waiting for this member.
		signal.Ignore(syscall.SIGPIPE)
		err := flags.run(cmd, func(ctx context.Context, c *client) error { return options.run(ctx, c, args[0]) })
		if errors.Is(err, errInterrupted) && options.until.kind == noPosition {
			return nil // the usual way to stop following
		}
		return err
	}
	cmd.Flags().Var(&options.from, "from", "where to begin (default start)")
	cmd.Flags().Var(&options.until, "until", "where to stop (default: never)")
	cmd.Flags().StringVarP(&options.group, "group", "g", "", "consume as a member of `GROUP`")
	options.partition = addPartitionFlag(cmd, "read only this partition")
	cmd.Flags().VarP(&options.count, "count", "n", "stop after this many records")
	cmd.Flags().Var(oneOf(&options.isolation, readCommitted, readUncommitted), "isolation", "read_uncommitted also prints the records of open and aborted transactions")
	options.decoding.addFlags(cmd)
	flags.completeNames(cmd, topicNames)
	return cmd
}

// consumer prints one topic.
type consumer struct {
	*client
	*consumption
	topicName string
	fetcher   *kgo.Client
	out       *recordWriter
	cursors   *cursors
	remaining int64

	lastContact time.Time
	warned      bool // of the present loss of contact
	lastWarning string
}

func (o *consumption) run(ctx context.Context, c *client, topic string) error {
	if err := o.decoding.connect(c); err != nil {
		return err
	}
	bounds, err := o.readableExtent(ctx, c, topic)
	if err != nil {
		return err
	}
	starts, err := c.resolve(ctx, topic, bounds, o.from.position)
	if err != nil {
		return err
	}
	r := &consumer{
		client: c, consumption: o, topicName: topic,
		out:         newRecordWriter(c.printer),
		cursors:     newCursors(),
		remaining:   o.count.or(math.MaxInt64),
		lastContact: time.Now(),
	}
	if o.until.kind == atEnd {
		r.cursors.setEnds(bounds.End)
	}
	lifetime, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	options := []kgo.Opt{
		kgo.WithContext(lifetime),
		// A transaction's marker may be the last thing before the end.
		kgo.KeepControlRecords(),
		kgo.FetchMaxWait(2 * idleInterval),
		kgo.FetchMaxBytes(16 << 20),
		kgo.ConsiderMissingTopicDeletedAfter(c.Timeout),
	}
	if o.isolation == readCommitted {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if o.group == "" {
		options = append(options, r.assignAll(starts))
	} else {
		joining := time.AfterFunc(slowJoin, r.explainSlowJoin)
		defer joining.Stop()
		options = append(options, r.groupOptions(starts, joining)...)
	}
	if r.fetcher, err = c.dial(options...); err != nil {
		return err
	}
	if err = r.loop(ctx); errors.Is(err, syscall.EPIPE) {
		err = nil
	}
	if closeErr := r.close(ctx, abandon); closeErr != nil {
		return closeErr
	}
	return err
}

func (r *consumer) assignAll(starts inspect.Offsets) kgo.Opt {
	partitions := map[int32]kgo.Offset{}
	for partition, start := range starts {
		partitions[partition] = kgo.NewOffset().At(start)
		r.cursors.place(partition, start)
	}
	r.cursors.assign(starts.Partitions())
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.topicName: partitions})
}

func (r *consumer) loop(ctx context.Context) error {
	for r.remaining > 0 {
		if err := r.fixEndsWhenDue(ctx); err != nil || r.cursors.finished() {
			return err
		}
		pollCtx, cancel := context.WithTimeout(ctx, idleInterval)
		fetches := r.fetcher.PollRecords(pollCtx, pollRecords)
		cancel()
		err := r.print(ctx, fetches)
		r.fetcher.AllowRebalance()
		if err == nil {
			err = r.checkErrors(fetches)
		}
		if err == nil && fetches.NumRecords() == 0 && ctx.Err() == nil {
			err = r.lookAround(ctx)
		}
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			return errInterrupted
		}
	}
	return nil
}

// fixEndsWhenDue bounds the reading once the time of --until has passed.
func (r *consumer) fixEndsWhenDue(ctx context.Context) error {
	if r.until.kind != atTime || r.cursors.bounded() || time.Now().Before(r.until.time) {
		return nil
	}
	bounds, err := r.readableExtent(ctx, r.client, r.topicName)
	if err == nil {
		r.cursors.setEnds(bounds.End)
	}
	return err
}

// print stops at a record that cannot be decoded, having printed and marked those before it.
func (r *consumer) print(ctx context.Context, fetches kgo.Fetches) error {
	var undecodable error
	passed := map[int32]kgo.EpochOffset{}
	for record := range fetches.RecordsAll() {
		if r.remaining == 0 {
			break
		}
		r.lastContact = time.Now()
		isData := !record.Attrs.IsControl()
		// A commit cannot skip a record, so a group stops at the first that is too late.
		stop := r.group != "" && isData && r.tooLate(record)
		if !r.cursors.advance(record.Partition, record.Offset, stop) {
			r.fetcher.PauseFetchPartitions(map[string][]int32{r.topicName: {record.Partition}})
			continue
		}
		if isData && (r.group != "" || !r.tooEarly(record) && !r.tooLate(record)) {
			decoded, err := r.decoding.decode(ctx, record)
			if err == nil {
				if err := r.out.write(record, decoded); err != nil {
					return err
				}
				r.remaining--
			} else if undecodable = r.decoding.failure(ctx, r.printer, err); undecodable != nil {
				break
			}
		}
		passed[record.Partition] = kgo.EpochOffset{Epoch: record.LeaderEpoch, Offset: record.Offset + 1}
	}
	if err := r.out.flush(); err != nil {
		return err
	}
	if r.group != "" {
		r.fetcher.MarkCommitOffsets(map[string]map[int32]kgo.EpochOffset{r.topicName: passed})
	}
	return undecodable
}

// tooEarly catches times out of order, and an offset that was past the end at the start.
func (r *consumer) tooEarly(record *kgo.Record) bool {
	return r.from.kind == atTime && record.Timestamp.Before(r.from.time) ||
		r.from.kind == atOffset && record.Offset < r.from.offset
}

func (r *consumer) tooLate(record *kgo.Record) bool {
	return r.until.kind == atTime && !record.Timestamp.Before(r.until.time)
}

func (r *consumer) checkErrors(fetches kgo.Fetches) error {
	for _, failed := range fetches.Errors() {
		_, dataLoss := errors.AsType[*kgo.ErrDataLoss](failed.Err)
		_, session := errors.AsType[*kgo.ErrGroupSession](failed.Err)
		switch {
		case errors.Is(failed.Err, context.DeadlineExceeded), errors.Is(failed.Err, context.Canceled):
		case dataLoss, session && canRejoin(failed.Err):
			if warning := failed.Err.Error(); warning != r.lastWarning { // each retry reports it again
				r.lastWarning = warning
				r.remark("Warning: %s", warning)
			}
		case session:
			return fmt.Errorf("cannot join --group %q: %w", r.group, inspect.Refusal(failed.Err, ""))
		case errors.Is(failed.Err, kerr.UnknownTopicID), errors.Is(failed.Err, kerr.UnknownTopicOrPartition):
			return r.errDeleted()
		default:
			return fmt.Errorf("cannot read topic %q: %w", r.topicName, inspect.Refusal(failed.Err, ""))
		}
	}
	return nil
}

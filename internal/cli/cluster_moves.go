package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/inspect"
)

const (
	rateSetting = "follower.replication.throttled.rate"
	// minRate is under any rate that is meant, and over one whose unit was forgotten.
	minRate = 1024
	// maxWatchInterval is the longest pause between two looks at the moves.
	maxWatchInterval = 2 * time.Second
)

func moveTable(moves []inspect.Move) string {
	return listTable(moves, []any{"FROM", "TO", "COPIED"}, func(m inspect.Move) (inspect.TopicPartition, []any) {
		return m.TopicPartition, []any{joinIDs(m.From), joinIDs(m.To), sizeText(m.CopiedBytes) + " of " + sizeText(m.TotalBytes)}
	})
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// watchMoves reports progress on standard error until done holds, and returns that survey.
func (c *client) watchMoves(ctx context.Context, done func(*survey) bool) (*survey, error) {
	var said string
	var saidAt time.Time
	for pause := inspect.RetryInterval; ; pause = min(pause*3/2, maxWatchInterval) {
		s, err := c.survey(ctx)
		if ctx.Err() != nil {
			return nil, errors.New("interrupted; the moves go on, and 'broker cluster moves' shows them")
		}
		if err != nil || (s.Quorum != nil && done(s)) {
			return s, err
		}
		if progress := s.progress(); progress != said && time.Since(saidAt) >= maxWatchInterval {
			c.remark("%s", progress)
			said, saidAt = progress, time.Now()
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (s *survey) progress() string {
	if s.Quorum == nil {
		return "Waiting: " + errNoMajority.Error() + "."
	}
	var left int64
	for _, m := range s.Moves {
		left += m.TotalBytes - m.CopiedBytes
	}
	text := fmt.Sprintf("%s moving, %s left to copy.", plural(len(s.Moves), "partition"), sizeText(left))
	if len(s.Moves) == 0 {
		text = "Waiting for the cluster's next step."
	}
	if down := s.brokerIDs(func(b *inspect.Broker) bool { return !b.Up }); len(down) > 0 {
		text += " Down: " + joinIDs(down) + "."
	}
	return text
}

// reassign starts moves, or cancels those with no To, and returns the ones that the cluster accepted.
func (c *client) reassign(ctx context.Context, asked []inspect.Reassignment) ([]inspect.Reassignment, error) {
	var request kadm.AlterPartitionAssignmentsReq
	for _, r := range asked {
		request.Assign(r.Topic, r.Partition, r.To)
	}
	answers, failure := c.Admin.AlterPartitionAssignments(ctx, request)
	accepted := []inspect.Reassignment{}
	for _, r := range asked {
		switch answer, answered := answers[r.Topic][r.Partition]; {
		case answered && answer.Err == nil:
			accepted = append(accepted, r)
		case failure == nil && !errors.Is(answer.Err, kerr.NoReassignmentInProgress) && answered:
			failure = fmt.Errorf("partition %s: %w", r.TopicPartition, inspect.Refusal(answer.Err, answer.ErrMessage))
		}
	}
	return accepted, failure
}

// byteRate is a flag for bytes a second. It is 0 when left out.
type byteRate int64

func (r *byteRate) Type() string { return "SIZE" }

func (r *byteRate) String() string {
	if *r == 0 {
		return ""
	}
	return sizeText(int64(*r))
}

func (r *byteRate) Set(text string) error {
	bytes, err := humanize.ParseBytes(strings.TrimSuffix(text, "/s"))
	if err != nil || bytes < minRate || bytes > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("must be at least 1KiB, such as 20MB or 1.5GiB")
	}
	*r = byteRate(bytes)
	return nil
}

func addRateFlag(cmd *cobra.Command) *byteRate {
	rate := new(byteRate)
	cmd.Flags().Var(rate, "rate", "let each broker copy this much a second, such as 20MB, for all moves from now on")
	return rate
}

// setRate also drops the rates of single brokers, as Kafka's tool sets them, because they would win.
func (c *client) setRate(ctx context.Context, s *survey, rate byteRate) error {
	if rate == 0 {
		return nil
	}
	answers, err := c.Admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Op: kadm.SetConfig, Name: rateSetting, Value: new(strconv.FormatInt(int64(rate), 10))}})
	if up := s.brokerIDs(func(b *inspect.Broker) bool { return b.Up }); err == nil && len(up) > 0 {
		var own kadm.AlterConfigsResponses
		own, err = c.Admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Op: kadm.DeleteConfig, Name: rateSetting}}, up...)
		answers = append(answers, own...)
	}
	for _, answer := range answers {
		if err == nil && answer.Err != nil {
			err = inspect.Refusal(answer.Err, answer.ErrMessage)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot set %s: %w", rateSetting, err)
	}
	c.remark("Each broker now copies at most %s a second.", &rate)
	return nil
}

type clusterMoves struct {
	rate         *byteRate
	wait, cancel bool
}

func newClusterMovesCommand() *cobra.Command {
	var moves clusterMoves
	cmd := &cobra.Command{
		Use:   "moves",
		Short: "Show, wait for or cancel the moves of partitions, or set their rate",
		Example: `  broker cluster moves
  broker cluster moves --rate 500MB --wait
  broker cluster moves --cancel`,
		Args: exactArgs(),
	}
	flags := addClientFlags(cmd)
	moves.rate = addRateFlag(cmd)
	cmd.Flags().BoolVar(&moves.wait, "wait", false, "show progress until no partition is moving")
	cmd.Flags().BoolVar(&moves.cancel, "cancel", false, "leave every moving partition where it is")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if moves.wait && moves.cancel {
			return usageErrorf("give --wait or --cancel, not both")
		}
		return flags.run(cmd, moves.run)
	}
	return cmd
}

func (m *clusterMoves) run(ctx context.Context, c *client) error {
	s, err := c.surveyToChange(ctx)
	if err == nil {
		err = c.setRate(ctx, s, *m.rate)
	}
	if err == nil && m.wait {
		s, err = c.watchMoves(ctx, func(s *survey) bool { return len(s.Moves) == 0 })
	}
	switch {
	case err != nil:
		return err
	case m.cancel:
		return c.cancelMoves(ctx, s)
	case len(s.Moves) == 0:
		return c.result(s.Moves, "No partition is moving.\n")
	}
	return c.result(s.Moves, moveTable(s.Moves))
}

func (c *client) cancelMoves(ctx context.Context, s *survey) error {
	var asked []inspect.Reassignment
	for _, m := range s.Moves {
		asked = append(asked, inspect.Reassignment{TopicPartition: m.TopicPartition})
	}
	accepted, failure := c.reassign(ctx, asked)
	cancelled := []inspect.TopicPartition{}
	for _, r := range accepted {
		cancelled = append(cancelled, r.TopicPartition)
	}
	if leaving := s.brokerIDs(func(b *inspect.Broker) bool { return b.Leaving }); len(leaving) > 0 {
		c.remark("The moves off broker %s start again by themselves: decommissioning cannot be cancelled.", joinIDs(leaving))
	}
	return errors.Join(failure, c.result(map[string][]inspect.TopicPartition{"cancelled": cancelled}, sentence("Cancelled %s.", plural(len(cancelled), "move"))))
}

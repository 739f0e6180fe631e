package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	rateSetting = "follower.replication.throttled.rate"
	// minRate is under any rate that is meant, and over one whose unit was forgotten.
	minRate = 1024
	// maxWatchInterval is the longest pause between two looks at the moves.
	maxWatchInterval = 2 * time.Second
)

// reassignment is a partition's brokers before and after a move.
type reassignment struct {
	topicPartition
	From []int32 `json:"from"`
	To   []int32 `json:"to"`
}

// move counts its bytes over all the brokers that gain a copy.
type move struct {
	reassignment
	CopiedBytes int64 `json:"copied_bytes"`
	TotalBytes  int64 `json:"total_bytes"`
	adding      []int32
}

func listMoves(ctx context.Context, from kmsg.Requestor, timeout time.Duration) ([]move, error) {
	request := kmsg.NewPtrListPartitionReassignmentsRequest()
	request.TimeoutMillis = int32(timeout.Milliseconds())
	response, err := request.RequestWith(ctx, from)
	if err != nil {
		return nil, err
	}
	moves := []move{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			moves = append(moves, move{adding: p.AddingReplicas, reassignment: reassignment{
				topicPartition{topic.Topic, p.Partition}, without(p.Replicas, p.AddingReplicas), without(p.Replicas, p.RemovingReplicas),
			}})
		}
	}
	slices.SortFunc(moves, func(a, b move) int { return a.compare(b.topicPartition) })
	return moves, kerr.ErrorForCode(response.ErrorCode)
}

func without(ids, unwanted []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(unwanted, id) })
}

func (s *survey) measureMoves() {
	for i := range s.moves {
		m := &s.moves[i]
		// The list of moves does not keep the order of the replicas that a partition starts from.
		if p, found := s.partition(m.topicPartition); found && len(without(m.From, p.Replicas)) == 0 {
			m.From = without(p.Replicas, m.adding)
		}
		var size int64
		for _, broker := range s.brokers {
			if slices.Contains(m.From, broker.ID) {
				size = max(size, broker.sizes[m.topicPartition])
			}
		}
		m.TotalBytes = size * int64(len(m.adding))
		for _, broker := range s.brokers {
			if slices.Contains(m.adding, broker.ID) {
				m.CopiedBytes += min(broker.sizes[m.topicPartition], size)
			}
		}
	}
}

func moveTable(moves []move) string {
	return listTable(moves, []any{"FROM", "TO", "COPIED"}, func(m move) (topicPartition, []any) {
		return m.topicPartition, []any{joinIDs(m.From), joinIDs(m.To), sizeText(m.CopiedBytes) + " of " + sizeText(m.TotalBytes)}
	})
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// watchMoves reports progress on standard error until done holds, and returns that survey.
func (c *client) watchMoves(ctx context.Context, done func(*survey) bool) (*survey, error) {
	var said string
	var saidAt time.Time
	for pause := retryInterval; ; pause = min(pause*3/2, maxWatchInterval) {
		s, err := c.survey(ctx)
		if ctx.Err() != nil {
			return nil, errors.New("interrupted; the moves go on, and 'broker cluster moves' shows them")
		}
		if err != nil || (s.quorum != nil && done(s)) {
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
	if s.quorum == nil {
		return "Waiting: " + errNoMajority.Error() + "."
	}
	var left int64
	for _, m := range s.moves {
		left += m.TotalBytes - m.CopiedBytes
	}
	text := fmt.Sprintf("%s moving, %s left to copy.", plural(len(s.moves), "partition"), sizeText(left))
	if len(s.moves) == 0 {
		text = "Waiting for the cluster's next step."
	}
	if down := s.brokerIDs(func(b *surveyedBroker) bool { return !b.Up }); len(down) > 0 {
		text += " Down: " + joinIDs(down) + "."
	}
	return text
}

// reassign starts moves, or cancels those with no To, and returns the ones that the cluster accepted.
func (c *client) reassign(ctx context.Context, asked []reassignment) ([]reassignment, error) {
	var request kadm.AlterPartitionAssignmentsReq
	for _, r := range asked {
		request.Assign(r.Topic, r.Partition, r.To)
	}
	answers, failure := c.admin.AlterPartitionAssignments(ctx, request)
	accepted := []reassignment{}
	for _, r := range asked {
		switch answer, answered := answers[r.Topic][r.Partition]; {
		case answered && answer.Err == nil:
			accepted = append(accepted, r)
		case failure == nil && !errors.Is(answer.Err, kerr.NoReassignmentInProgress) && answered:
			failure = fmt.Errorf("partition %s: %w", r.topicPartition, refusal(answer.Err, answer.ErrMessage))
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
	answers, err := c.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Op: kadm.SetConfig, Name: rateSetting, Value: new(strconv.FormatInt(int64(rate), 10))}})
	if up := s.brokerIDs(func(b *surveyedBroker) bool { return b.Up }); err == nil && len(up) > 0 {
		var own kadm.AlterConfigsResponses
		own, err = c.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Op: kadm.DeleteConfig, Name: rateSetting}}, up...)
		answers = append(answers, own...)
	}
	for _, answer := range answers {
		if err == nil && answer.Err != nil {
			err = refusal(answer.Err, answer.ErrMessage)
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
		s, err = c.watchMoves(ctx, func(s *survey) bool { return len(s.moves) == 0 })
	}
	switch {
	case err != nil:
		return err
	case m.cancel:
		return c.cancelMoves(ctx, s)
	case len(s.moves) == 0:
		return c.result(s.moves, "No partition is moving.\n")
	}
	return c.result(s.moves, moveTable(s.moves))
}

func (c *client) cancelMoves(ctx context.Context, s *survey) error {
	var asked []reassignment
	for _, m := range s.moves {
		asked = append(asked, reassignment{topicPartition: m.topicPartition})
	}
	accepted, failure := c.reassign(ctx, asked)
	cancelled := []topicPartition{}
	for _, r := range accepted {
		cancelled = append(cancelled, r.topicPartition)
	}
	if leaving := s.brokerIDs(func(b *surveyedBroker) bool { return b.Leaving }); len(leaving) > 0 {
		c.remark("The moves off broker %s start again by themselves: decommissioning cannot be cancelled.", joinIDs(leaving))
	}
	return errors.Join(failure, c.result(map[string][]topicPartition{"cancelled": cancelled}, sentence("Cancelled %s.", plural(len(cancelled), "move"))))
}

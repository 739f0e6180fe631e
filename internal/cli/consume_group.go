package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/inspect"
)

const slowJoin = 10 * time.Second

// groupOptions make the fetcher a member that commits only what print has marked.
func (r *consumer) groupOptions(starts inspect.Offsets, joining *time.Timer) []kgo.Opt {
	var explainResuming sync.Once
	return []kgo.Opt{
		kgo.ConsumerGroup(r.group),
		kgo.ConsumeTopics(r.topicName),
		// Between them, these are the defaults of the common clients.
		kgo.Balancers(kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.CooperativeStickyBalancer()),
		// A member learns of a rebalance from its heartbeat, and all the others wait for it.
		kgo.HeartbeatInterval(500 * time.Millisecond),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(time.Second),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, added map[string][]int32) {
			joining.Stop()
			r.cursors.assign(added[r.topicName])
		}),
		kgo.AdjustFetchOffsetsFn(func(_ context.Context, fetched map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			for partition, offset := range fetched[r.topicName] {
				next := offset.EpochOffset().Offset
				if next < 0 {
					next = starts[partition]
					fetched[r.topicName][partition] = kgo.NewOffset().At(next)
				} else if r.from.kind != noPosition {
					explainResuming.Do(func() {
						r.remark("Group %s resumes from its committed offsets, not --from; 'broker group seek' moves them.", r.group)
					})
				}
				r.cursors.place(partition, next)
			}
			return fetched, nil
		}),
		kgo.OnPartitionsRevoked(func(ctx context.Context, fetcher *kgo.Client, revoked map[string][]int32) {
			if err := fetcher.CommitMarkedOffsets(ctx); err != nil && ctx.Err() == nil {
				r.remark("Warning: could not commit, so the group may read some records again: %v", err)
			}
			r.giveUp(fetcher, revoked)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, fetcher *kgo.Client, lost map[string][]int32) {
			if len(lost[r.topicName]) > 0 {
				r.remark("Warning: dropped out of group %s, which will read again what was printed since its last commit.", r.group)
			}
			r.giveUp(fetcher, lost)
		}),
	}
}

func (r *consumer) explainSlowJoin() {
	r.remark("Still waiting to join group %s. A member that was killed holds this up until its session times out.", r.group)
}

func (r *consumer) giveUp(fetcher *kgo.Client, partitions map[string][]int32) {
	r.cursors.revoke(partitions[r.topicName])
	fetcher.ResumeFetchPartitions(partitions)
}

// canRejoin reports whether the client will get back into the group by itself.
func canRejoin(err error) bool {
	code, ok := errors.AsType[*kerr.Error](err)
	return !ok || code.Retriable || code == kerr.UnknownMemberID || code == kerr.IllegalGeneration || code == kerr.RebalanceInProgress
}

// close commits what was printed and leaves the group, even after an interrupt.
func (r *consumer) close(ctx context.Context, abandon context.CancelFunc) error {
	defer r.fetcher.CloseAllowingRebalance()
	defer abandon() // or Close would wait for a broker that is gone
	if r.group == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.Timeout)
	defer cancel()
	if err := r.fetcher.CommitMarkedOffsets(ctx); err != nil {
		return fmt.Errorf("cannot commit for --group %q, which will read some records again: %w", r.group, inspect.Refusal(r.connectionCause(err), ""))
	}
	_ = r.fetcher.LeaveGroupContext(ctx) // failing that, the session times out
	return nil
}

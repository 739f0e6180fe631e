package member

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/stream/internal/kafka"
)

// maxHeartbeatInterval bounds how long a rebalance waits for the last worker to hear of it.
const maxHeartbeatInterval = 500 * time.Millisecond

// Seat is a member's place in one generation, which heartbeats keep.
type Seat struct {
	kafka.Membership
	// Revision is the latest manifest that any member has.
	Revision int64
	Tasks    []Task
	// Continues says that no generation came between the member's last seat and this. No other worker can have run a
	// task that is in both.
	Continues bool

	stale     atomic.Bool
	heldUntil atomic.Pointer[time.Time]
	stop      context.CancelFunc
}

// Stale says that the member must join again.
func (s *Seat) Stale() bool { return s.stale.Load() }

// Held says that the group cannot have given the tasks to another worker, unless the member has joined again or left.
func (s *Seat) Held() bool { return time.Now().Before(*s.heldUntil.Load()) }

func (m *Member) takeSeat(membership kafka.Membership, given message, askedAt time.Time) *Seat {
	ctx, stop := context.WithCancel(context.Background())
	seat := &Seat{Membership: membership, Revision: given.Revision, Tasks: given.Tasks, stop: stop}
	seat.heldUntil.Store(new(askedAt.Add(m.sessionTimeout)))
	go m.beat(ctx, seat)
	return seat
}

// beat goes on through a rebalance, so that the member stays in the group while it commits.
func (m *Member) beat(ctx context.Context, seat *Seat) {
	for kafka.Sleep(ctx, min(m.sessionTimeout/10, maxHeartbeatInterval)) == nil {
		request := kmsg.NewPtrHeartbeatRequest()
		request.Group, request.MemberID, request.Generation = seat.Group, seat.MemberID, seat.Generation
		sentAt := time.Now()
		brief, cancel := context.WithTimeout(ctx, m.sessionTimeout/2)
		response, err := request.RequestWith(brief, m.conn.Client)
		cancel()
		if err != nil {
			continue
		}
		switch err := kerr.ErrorForCode(response.ErrorCode); {
		case err == nil:
			seat.heldUntil.Store(new(sentAt.Add(m.sessionTimeout)))
		case !kerr.IsRetriable(err):
			if !errors.Is(err, kerr.RebalanceInProgress) {
				seat.heldUntil.Store(new(time.Time))
			}
			if !seat.stale.Swap(true) {
				m.onStale()
			}
		}
	}
}

package replication

import (
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"time"

	"github.com/sillage-io/sillage/replication/peer"
)

// Each broker keeps one request open to every other, which is answered with a
// report when that changes, or else after heartbeatInterval. No disk is in the
// way, so a busy broker is not taken for a dead one, and a killed one shows at once.
const (
	heartbeatInterval = 200 * time.Millisecond
	// silenceTimeout is how long a peer may say nothing before it counts as down.
	silenceTimeout = 1500 * time.Millisecond
	redialInterval = 100 * time.Millisecond
)

// Standing is what a broker says of itself.
type Standing struct {
	// Ready says that it serves clients.
	Ready bool `json:"ready,omitempty"`
	// Stopping says that it wants to lead nothing.
	Stopping bool `json:"stopping,omitempty"`
	// DiskFull says that it wants no more records.
	DiskFull bool `json:"diskFull,omitempty"`
	// Revision is the metadata that its shards have followed.
	Revision uint64 `json:"revision"`
}

// Leadership says who leads a shard.
type Leadership struct {
	// Leader is -1 when none is known.
	Leader int32   `json:"leader"`
	Term   uint64  `json:"term"`
	InSync []int32 `json:"inSync"`
}

type report struct {
	Standing
	Leads      map[ShardID]Leadership `json:"leads,omitempty"`
	Leaderless map[ShardID]candidacy  `json:"leaderless,omitempty"`
}

// neighbour is another broker, as its heartbeats show it. Host.mu guards its fields.
type neighbour struct {
	stop context.CancelFunc
	// asked is false until the first heartbeat has been answered or has failed.
	asked  bool
	report *report // nil while it is down
}

// SetPeers names the other brokers to keep in touch with, beyond the members of this broker's shards.
func (h *Host) SetPeers(peers []peer.Identity) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.peers = peers
}

// updateNeighbours starts and stops heartbeats.
func (h *Host) updateNeighbours() {
	wanted := map[peer.Identity]bool{}
	for _, shard := range h.Shards() {
		for _, member := range shard.Members() {
			wanted[member.Identity] = true
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, id := range h.peers {
		wanted[id] = true
	}
	delete(wanted, h.config.Self)
	for id, known := range h.neighbours {
		if !wanted[id] {
			known.stop()
			delete(h.neighbours, id)
		}
	}
	for id := range wanted {
		if h.neighbours[id] == nil {
			ctx, stop := context.WithCancel(h.ctx)
			added := &neighbour{stop: stop}
			h.neighbours[id] = added
			h.running.Go(func() { h.listenTo(ctx, id, added) })
		}
	}
}

func (h *Host) listenTo(ctx context.Context, id peer.Identity, state *neighbour) {
	var known uint32
	for up := false; ctx.Err() == nil; {
		callCtx, cancel := context.WithTimeout(ctx, silenceTimeout)
		encoded, err := peer.CallJSON[json.RawMessage](callCtx, h.config.Network, id, peer.Heartbeat, 0, known)
		silent := callCtx.Err() != nil
		cancel()
		var heard *report
		if err == nil {
			if sum := crc32.ChecksumIEEE(encoded); sum != known && json.Unmarshal(encoded, &heard) == nil {
				known = sum
				h.hear(id, state, heard, nil)
			}
			up = true
			continue
		}
		h.config.Network.Drop(id)
		known = 0
		if up && !silent {
			up = false
			continue // One broken connection proves nothing; a refused one does.
		}
		up = false
		if ctx.Err() == nil {
			h.hear(id, state, nil, err)
		}
		sleep(ctx, redialInterval)
	}
}

func (h *Host) hear(id peer.Identity, state *neighbour, heard *report, failure error) {
	h.mu.Lock()
	wasUp, first := state.report != nil, !state.asked
	state.report, state.asked = heard, true
	h.countFullPeers()
	if heard != nil {
		for shard, claim := range heard.Leads {
			h.terms[shard] = max(h.terms[shard], claim.Term)
		}
	}
	stopping := h.standing.Stopping
	h.mu.Unlock()
	if wasUp && heard == nil && !stopping {
		h.config.Logger.Warn("lost contact with a broker", "node", id.Node, "error", failure)
	}
	if refusal := new(peer.Refusal); errors.As(failure, &refusal) {
		h.config.OnRefusal(refusal)
	}
	if wasUp || first || heard != nil {
		h.changed.Fire()
	}
}

// answerHeartbeat waits a while for the report to differ from the one that the caller has.
func (h *Host) answerHeartbeat(ctx context.Context, _ peer.Identity, _ uint64, known uint32) (json.RawMessage, error) {
	timeout := time.NewTimer(heartbeatInterval)
	defer timeout.Stop()
	for {
		changed := h.changed.Next()
		encoded, err := json.Marshal(h.report())
		if err != nil || crc32.ChecksumIEEE(encoded) != known {
			return encoded, err
		}
		select {
		case <-changed:
		case <-timeout.C:
			return encoded, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (h *Host) report() report {
	own := report{Leads: map[ShardID]Leadership{}, Leaderless: map[ShardID]candidacy{}}
	own.Standing, _ = h.Standing(h.config.Self)
	for _, shard := range h.Shards() {
		if claim, leads := shard.claim(); leads {
			own.Leads[shard.id] = claim
		} else if standing, leaderless := shard.candidacy(); leaderless {
			own.Leaderless[shard.id] = standing
		}
	}
	return own
}

// heard returns a peer's last report, which is nil while it is down, and whether it has been asked yet.
func (h *Host) heard(id peer.Identity) (last *report, asked bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if known := h.neighbours[id]; known != nil {
		return known.report, known.asked
	}
	return nil, false
}

// Standing returns what a broker, this one included, last said of itself, and whether it is up.
func (h *Host) Standing(id peer.Identity) (Standing, bool) {
	if id == h.config.Self {
		h.mu.RLock()
		defer h.mu.RUnlock()
		return h.standing, true
	}
	if last, _ := h.heard(id); last != nil {
		return last.Standing, true
	}
	return Standing{}, false
}

// Down reports whether a broker has been asked for a heartbeat and does not answer.
func (h *Host) Down(id peer.Identity) bool {
	last, asked := h.heard(id)
	return asked && last == nil
}

// Announce changes what this broker says of itself.
func (h *Host) Announce(edit func(*Standing)) {
	h.mu.Lock()
	before := h.standing
	edit(&h.standing)
	changed := h.standing != before
	h.mu.Unlock()
	if changed {
		h.changed.Fire()
	}
}

// Leadership says who leads any shard of the cluster. The claim with the highest term wins.
func (h *Host) Leadership(id ShardID) Leadership {
	best, _ := h.leadership(id)
	return best
}

// Leader returns the broker to send a request for a shard's leader to.
func (h *Host) Leader(id ShardID) (leader peer.Identity, known bool) {
	best, leader := h.leadership(id)
	return leader, best.Leader >= 0
}

func (h *Host) leadership(id ShardID) (Leadership, peer.Identity) {
	best, leader := Leadership{Leader: -1}, h.config.Self
	if shard := h.Shard(id); shard != nil {
		if claim, leads := shard.claim(); leads {
			best = claim
		} else {
			best.Term = shard.Term()
		}
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.terms[id] > best.Term {
		best = Leadership{Leader: -1, Term: h.terms[id]}
	}
	for claimant, known := range h.neighbours {
		if known.report != nil {
			if claim, leads := known.report.Leads[id]; leads && claim.Term == best.Term {
				best, leader = claim, claimant
			}
		}
	}
	return best, leader
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}

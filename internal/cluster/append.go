package cluster

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/wallclock"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication"
)

// fullEntryBytes splits a large request, so that one part is applied while the next is synced.
const fullEntryBytes = 512 << 10

// Write is a validated batch for a partition that this broker leads.
// It is applied only in Replica.LeaderEpoch, so a kept Replica fences its holder.
type Write struct {
	Replica Replica
	Batch   protocol.Batch
	// Guard is partition.Write.Guard.
	Guard int64
	// RequireInSync refuses the write while fewer than min.insync.replicas are caught up.
	RequireInSync bool
	// FromProducer refuses the write on a full disk. Any other, such as a coordinator's, may use the reserve.
	FromProducer bool
}

func (w Write) check() error {
	configs := w.Replica.Settings
	if len(w.Batch) > int(configs.SegmentBytes) {
		return protocol.Errorf(kerr.RecordListTooLarge, "the batch has %d bytes, and segment.bytes is %d", len(w.Batch), configs.SegmentBytes)
	}
	if w.RequireInSync {
		return w.Replica.CheckInSync()
	}
	return nil
}

// CheckInSync fails while fewer than min.insync.replicas are caught up.
func (r Replica) CheckInSync() error {
	// As in Kafka, the minimum is at most the replication factor.
	if minimum := min(int(r.Settings.MinInSyncReplicas), r.factor); minimum > 1 {
		if inSync := len(r.shard.InSync()); inSync < minimum {
			return protocol.Errorf(kerr.NotEnoughReplicas, "%d replicas are in sync, and min.insync.replicas is %d", inSync, minimum)
		}
	}
	return nil
}

// Appending is a set of writes on their way to disk.
type Appending struct {
	results []partition.Result
	entries []shardEntry
}

// shardEntry is writes that go to one shard, as one entry.
type shardEntry struct {
	shard    *replication.Shard
	writes   []partition.Write
	bytes    int
	places   []int // of each write in Appending.results
	proposal *replication.Proposal
}

// Append copies and queues writes, and blocks only while a queue or the journal is at its cap.
// Writes to one partition are applied, and end, in the order of the calls.
// After any error but a refusal of the batch itself, the write may or may not be applied.
func (m *Member) Append(ctx context.Context, writes []Write) *Appending {
	a := &Appending{results: make([]partition.Result, len(writes))}
	heldBytes := 0
	for i, write := range writes {
		replica, err := write.Replica, write.check()
		if err == nil {
			err = m.checkRoom(write, heldBytes)
		}
		if err != nil {
			a.results[i] = partition.Refused(err)
			continue
		}
		heldBytes += len(write.Batch)
		at := slices.IndexFunc(a.entries, func(entry shardEntry) bool { return entry.shard == replica.shard && entry.bytes < fullEntryBytes })
		if at < 0 {
			likely := min(len(writes)-i, fullEntryBytes/max(len(write.Batch), 1)+1)
			at, a.entries = len(a.entries), append(a.entries, shardEntry{
				shard: replica.shard, writes: make([]partition.Write, 0, likely), places: make([]int, 0, likely),
			})
		}
		entry := &a.entries[at]
		entry.bytes += len(write.Batch)
		entry.places = append(entry.places, i)
		entry.writes = append(entry.writes, partition.Write{
			ID: replica.ID(), LeaderEpoch: replica.LeaderEpoch, Batch: write.Batch, Guard: write.Guard,
			SegmentBytes: replica.Settings.SegmentBytes, SegmentMs: replica.Settings.RollMs(),
		})
	}
	nowMs := wallclock.Now().UnixMilli()
	for i := range a.entries {
		entry := &a.entries[i]
		entry.proposal, entry.writes = entry.shard.Propose(ctx, partition.WriteEntry(nowMs, entry.writes)), nil
	}
	return a
}

// Done reports whether Wait would return at once.
func (a *Appending) Done() bool {
	for _, entry := range a.entries {
		select {
		case <-entry.proposal.Done():
		default:
			return false
		}
	}
	return true
}

// Wait returns a result for each write, in order. One without an error is on disk on a majority, and readable.
func (a *Appending) Wait(ctx context.Context) []partition.Result {
	for _, entry := range a.entries {
		results, err := resultsOf(ctx, entry.proposal)
		for i, place := range entry.places {
			if err != nil {
				a.results[place] = partition.Refused(err)
			} else {
				a.results[place] = results[i]
			}
		}
	}
	return a.results
}

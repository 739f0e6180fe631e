package cluster

import (
	"context"
	"errors"
	"maps"
	"math"
	"runtime/debug"
	"time"

	"golang.org/x/time/rate"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/internal/wallclock"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
)

const (
	minCleanerBackoff = 10 * time.Millisecond
	// failedBackoffs is how many rounds a partition sits out after its cleaning failed.
	failedBackoffs = 20
	// A map of keys of largeMapBytes is freed at once, or the next pass's would come on top of it.
	largeMapBytes = 32 << 20

	// internalRollBytes keeps the internal topics small, whose segments would take months to fill.
	internalRollBytes = 1 << 20
	// internalMarkerMs can be short because the coordinators, which need the markers, hold cleaning off while they load.
	internalMarkerMs = 10 * 60 * 1000
	// retentionMergeShare bounds how much longer than retention.ms a merge can make records stay.
	retentionMergeShare = 4
)

var (
	errNotCompacted  = errors.New("the partition is not to be compacted now")
	errNoRoomToClean = errors.New("the disk has no room for a cleaned segment")
)

// cleaner compacts this broker's replicas of one shard's partitions, whether it leads or follows.
type cleaner struct {
	member *Member
	shard  *replication.Shard

	// While the last round's circumstances hold, nothing is due before quietUntilMs.
	seen         circumstances
	quietUntilMs int64
	failedUntil  map[*partition.Partition]time.Time
}

type circumstances struct {
	appliedIndex, revision uint64
	leads                  bool
}

func (m *Member) runCleaner(ctx context.Context, shard *replication.Shard) {
	c := &cleaner{member: m, shard: shard, failedUntil: map[*partition.Partition]time.Time{}}
	for m.Settings().CleanerEnabled {
		backoff := m.Settings().CleanerBackoff
		if m.awaitBriefly(ctx, max(backoff, minCleanerBackoff), func() bool { return m.Settings().CleanerBackoff != backoff }) != nil {
			return
		}
		for unfinished := true; unfinished && ctx.Err() == nil; {
			unfinished = c.round(ctx)
		}
	}
}

// rules reports false for a partition that is not compacted, and for one that is moving, whose copy would have to start over.
func (c *cleaner) rules(p *partition.Partition) (log.Compaction, bool) {
	topic := c.member.Image().TopicByID(p.ID().Topic)
	if topic == nil || int(p.ID().Index) >= len(topic.Partitions) {
		return log.Compaction{}, false
	}
	configs, placed := topic.Settings(c.member.Settings()), topic.Partitions[p.ID().Index]
	if !configs.Compact || placed.Move != nil || placed.Generation != p.Generation() || p.Err() != nil {
		return log.Compaction{}, false
	}
	return compactionOf(configs, metadata.IsInternal(topic.Name)), true
}

func compactionOf(configs *settings.Topic, internal bool) log.Compaction {
	rules := log.Compaction{
		DirtyRatio: configs.MinDirtyRatio, MinLagMs: configs.MinCompactionLagMs, MaxLagMs: configs.MaxCompactionLagMs,
		TombstoneMs: configs.DeleteRetentionMs, MarkerMs: configs.DeleteRetentionMs,
		SegmentBytes: int64(configs.SegmentBytes), MergeSpanMs: math.MaxInt64,
	}
	if configs.Delete && configs.RetentionMs >= 0 {
		rules.MergeSpanMs = configs.RetentionMs / retentionMergeShare
	}
	if internal {
		rules.RollBytes, rules.MarkerMs = internalRollBytes, min(rules.MarkerMs, internalMarkerMs)
	}
	return rules
}

// round cleans each partition that is due once, and reports whether one of them needs another pass.
func (c *cleaner) round(ctx context.Context) (unfinished bool) {
	_, leads := c.shard.Serving()
	now := circumstances{c.shard.AppliedIndex(), c.member.Image().Revision, leads}
	if now == c.seen && wallclock.Now().UnixMilli() < c.quietUntilMs {
		return false
	}
	c.seen = now
	due, rolls := c.survey()
	if leads && len(rolls) > 0 {
		c.member.applies(c.shard, partition.RollEntry(rolls))
		due, _ = c.survey()
		c.quietUntilMs = 0
	}
	if len(due) == 0 {
		return false
	}
	// By outdated metadata, records could be cleaned that were written after their topic stopped being compacted.
	syncCtx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if _, err := c.member.Sync(syncCtx); err != nil {
		return false
	}
	for p, end := range due {
		unfinished = c.clean(ctx, p, end) || unfinished
	}
	return unfinished
}

// survey returns the partitions to clean, each with the offset to stop at, and those whose last segments should end.
func (c *cleaner) survey() (due map[*partition.Partition]int64, rolls []partition.ID) {
	now := wallclock.Now()
	maps.DeleteFunc(c.failedUntil, func(_ *partition.Partition, until time.Time) bool { return now.After(until) })
	due, c.quietUntilMs = map[*partition.Partition]int64{}, math.MaxInt64
	partitions, _ := partitionsOf(c.shard).All()
	for _, p := range partitions {
		rules, compacted := c.rules(p)
		if !compacted {
			continue
		}
		need := p.Need(rules, math.MaxInt64, now.UnixMilli())
		if c.quietUntilMs = min(c.quietUntilMs, need.ChangesMs); need.Clean {
			c.quietUntilMs = 0
		}
		if _, failed := c.failedUntil[p]; failed {
			continue
		}
		if need.Clean {
			due[p] = need.End
		}
		if need.Roll {
			rolls = append(rolls, p.ID())
		}
	}
	return due, rolls
}

// clean runs one pass over the offsets before end, and reports whether its memory ran out sooner.
func (c *cleaner) clean(ctx context.Context, p *partition.Partition, end int64) (unfinished bool) {
	m := c.member
	select {
	case m.cleaning <- struct{}{}:
		defer func() { <-m.cleaning }()
	case <-ctx.Done():
		return false
	}
	began := wallclock.Now()
	rules, compacted := c.rules(p)
	need := p.Need(rules, end, began.UnixMilli())
	if !compacted || !need.Clean {
		return false
	}
	cleaned, err := partitionsOf(c.shard).Clean(p, log.Cleaning{
		Compaction: rules, NowMs: began.UnixMilli(), End: need.End, MapBytes: m.Settings().CleanerDedupeBytes,
		Pace: func(bytes int, writing bool) error { return c.pace(ctx, p, bytes, writing) },
	}, c.shard.Amend)
	if cleaned.MapBytes >= largeMapBytes {
		debug.FreeOSMemory()
	}
	logger := m.config.Logger.With("partition", p.ID().String())
	switch {
	case err == nil:
		logger.Debug("compacted", "end", cleaned.End, "bytesBefore", cleaned.BytesBefore, "bytesAfter", cleaned.BytesAfter, "took", time.Since(began))
		return cleaned.End < need.End
	case ctx.Err() != nil, p.Err() != nil, errors.Is(err, errNotCompacted), errors.Is(err, log.ErrOutOfRange), errors.Is(err, replication.ErrNotApplying):
	case errors.Is(err, log.ErrUnexamined): // The healer reports any damage, and the next round tries again.
	default:
		// Nothing depends on the files that it failed to write, so the broker goes on.
		logger.Error("cannot compact a partition; it keeps its records", "error", err)
		c.failedUntil[p] = time.Now().Add(failedBackoffs * min(m.Settings().CleanerBackoff, time.Hour))
	}
	return false
}

// pace holds all of this broker's cleaning to the rate that is set, and ends one that is no longer wanted or would fill the disk.
func (c *cleaner) pace(ctx context.Context, p *partition.Partition, bytes int, writing bool) error {
	if writing && !c.member.config.Folder.Disk.Fits(int64(bytes)) {
		return errNoRoomToClean
	}
	limiter := c.member.cleanRate
	for bytes > 0 && ctx.Err() == nil {
		if _, compacted := c.rules(p); !compacted {
			return errNotCompacted
		}
		limiter.SetLimit(rate.Limit(c.member.Settings().CleanerBytesPerSecond))
		if part := min(bytes, limiter.Burst()); takeOrPause(ctx, limiter, part) {
			bytes -= part
		}
	}
	return ctx.Err()
}

package offline

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
)

// maxDamagePerPartition bounds a report. Past it, the last finding stretches over the rest.
const maxDamagePerPartition = 100

// Finding is damage to a partition's files or, without a Partition, to a journal, of which only the path and the problem are known.
type Finding struct {
	log.Damage
	Partition *Partition
}

// Report is what Verify read and found.
type Report struct {
	Segments, Records, Bytes int64
	// Unapplied counts the journals' entries after the checkpoints.
	Unapplied int64
	Findings  []Finding
	// Torn names the journal files whose last write a crash cut short, which is no damage.
	Torn []string
}

// Verify reads every journal, and all that counts of the partitions' files. It fails only when ctx ends.
func (f *Folder) Verify(ctx context.Context, partitions []Partition) (Report, error) {
	parts := make([]Report, len(f.Shards)+len(partitions))
	var checks errgroup.Group
	checks.SetLimit(runtime.GOMAXPROCS(0))
	for i, shard := range f.Shards {
		checks.Go(func() error { return parts[i].addJournal(ctx, shard) })
	}
	for i := range partitions {
		checks.Go(func() error { return parts[len(f.Shards)+i].addPartition(ctx, &partitions[i]) })
	}
	err := checks.Wait()
	var all Report
	if behind := f.folder.Behind; behind != nil {
		all.Findings = []Finding{{Damage: log.Damage{Path: f.folder.DatabasePath(), Problem: behind.Error()}}}
	}
	for _, part := range parts {
		all = Report{
			all.Segments + part.Segments, all.Records + part.Records, all.Bytes + part.Bytes, all.Unapplied + part.Unapplied,
			append(all.Findings, part.Findings...), append(all.Torn, part.Torn...),
		}
	}
	return all, err
}

func (r *Report) addJournal(ctx context.Context, shard *replication.StoredShard) error {
	torn, err := shard.ReadJournal(func(entry replication.StoredEntry) (err error) {
		if entry.Index <= shard.Checkpointed || entry.Command == nil {
			return ctx.Err()
		}
		if r.Unapplied++; shard.ID == MetadataShard {
			err = metadata.CheckEntry(entry.Command)
		} else {
			_, err = partition.Actions(entry.Command)
		}
		if err != nil {
			err = fmt.Errorf("entry %d: %w", entry.Index, err)
		}
		return cmp.Or(err, ctx.Err())
	})
	if err != nil {
		r.Findings = append(r.Findings, Finding{Damage: log.Damage{Path: shard.JournalDir, Problem: err.Error()}})
	} else if torn != "" {
		r.Torn = append(r.Torn, torn)
	}
	return ctx.Err()
}

func (r *Report) addPartition(ctx context.Context, p *Partition) (err error) {
	for _, segment := range p.Segments {
		r.Segments, r.Bytes = r.Segments+1, r.Bytes+segment.SizeBytes
	}
	r.Records, err = log.Verify(ctx, p.Segments, p.EpochAt, func(damage log.Damage) {
		if len(r.Findings) < maxDamagePerPartition {
			r.Findings = append(r.Findings, Finding{damage, p})
			return
		}
		last := &r.Findings[len(r.Findings)-1]
		last.FirstOffset, last.LastOffset = min(last.FirstOffset, damage.FirstOffset), max(last.LastOffset, damage.LastOffset)
		last.Problem = "this and later files are damaged in more places than are listed"
	})
	return err
}

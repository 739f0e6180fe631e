package cluster

import (
	"bytes"
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/storage"
)

const (
	scrubTable    = "scrub"
	scrubPlaceKey = "place"
	scrubVersion  = 1

	// scrubStartDelay leaves the disk to a broker that has just started.
	scrubStartDelay   = 5 * time.Second
	scrubSaveInterval = 10 * time.Second
	// scrubReadBytes is the least that a read counts for, so that the rate also bounds the seeks of many small files.
	scrubReadBytes  = 64 << 10
	scrubBurstBytes = 1 << 20
)

// scrubPlace is how far the scrub has come. It is stored, so that a broker that restarts often still gets round.
type scrubPlace struct {
	BeganMs int64 `json:"beganMs"`
	// EndedMs is when the last whole pass ended, or else when the folder was new.
	EndedMs   int64               `json:"endedMs"`
	Running   bool                `json:"running"`
	Shard     replication.ShardID `json:"shard"`
	Partition partition.ID        `json:"partition"`
	Bookmark  log.Bookmark        `json:"bookmark"`
}

// scrubber reads all of a broker's partitions, slowly, again and again. What it finds is the healer's to mend.
type scrubber struct {
	member  *Member
	limiter *rate.Limiter

	place, saved scrubPlace
	savedAt      time.Time

	readBytes, endedMs atomic.Int64
}

func (s *scrubber) run() {
	m := s.member
	s.limiter = rate.NewLimiter(0, scrubBurstBytes)
	if err := m.config.Folder.Table(scrubTable).GetJSON(scrubPlaceKey, scrubVersion, &s.saved); err != nil {
		m.failStorage(err)
		return
	}
	if s.place = s.saved; s.place.BeganMs == 0 {
		s.place.BeganMs = time.Now().UnixMilli()
		s.place.EndedMs = s.place.BeganMs
	}
	s.endedMs.Store(s.place.EndedMs)
	sleep(m.ctx, min(scrubStartDelay, cmp.Or(m.Settings().ScrubInterval, scrubStartDelay)))
	for m.ctx.Err() == nil && m.Err() == nil {
		if s.save(); s.awaitTurn() {
			s.pass()
		}
	}
	if s.place.Running {
		s.save()
	}
}

// awaitTurn reports whether a pass is due, or else waits for a while.
func (s *scrubber) awaitTurn() bool {
	m := s.member
	interval, since := m.Settings().ScrubInterval, time.Since(time.UnixMilli(s.place.BeganMs))
	if interval > 0 && (s.place.Running || since >= interval || since < 0) {
		return true
	}
	wait := time.Hour
	if interval > 0 {
		wait = min(wait, interval-since)
	}
	_ = m.awaitBriefly(m.ctx, wait, func() bool { return m.Settings().ScrubInterval != interval }) // The caller looks for itself.
	return false
}

func comparePartitions(a, b partition.ID) int {
	return cmp.Or(bytes.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Index, b.Index))
}

func (s *scrubber) pass() {
	at := &s.place
	if !at.Running {
		*at = scrubPlace{BeganMs: time.Now().UnixMilli(), EndedMs: at.EndedMs, Running: true}
	}
	if !s.scrubJournalsAndDatabase() {
		return
	}
	shards := s.member.host.Shards()
	slices.SortFunc(shards, func(a, b *replication.Shard) int { return cmp.Compare(a.ID(), b.ID()) })
	for _, shard := range shards {
		if shard.ID() < at.Shard || shard.ID() == metadataShard {
			continue
		}
		if shard.ID() > at.Shard {
			at.Shard, at.Partition, at.Bookmark = shard.ID(), partition.ID{}, log.Bookmark{}
		}
		if s.scrubPartitions(partitionsOf(shard)) != nil {
			return
		}
	}
	at.Running, at.EndedMs = false, time.Now().UnixMilli()
	s.endedMs.Store(at.EndedMs)
}

func (s *scrubber) scrubPartitions(set *partition.Set) error {
	at := &s.place
	partitions, _ := set.All()
	ids := make([]partition.ID, 0, len(partitions))
	for _, p := range partitions {
		if comparePartitions(p.ID(), at.Partition) >= 0 {
			ids = append(ids, p.ID())
		}
	}
	slices.SortFunc(ids, comparePartitions)
	for _, id := range ids {
		if id != at.Partition {
			at.Partition, at.Bookmark = id, log.Bookmark{}
		}
		// It is looked up again, as a pass can take days.
		if p := set.Get(id); p != nil {
			if err := p.Scrub(&at.Bookmark, s.pace); err != nil {
				return err
			}
		}
	}
	return nil
}

// pace holds the scrub to the rate that is set, and ends the pass when the broker stops or the scrub is turned off.
func (s *scrubber) pace(bytes int) error {
	m := s.member
	s.readBytes.Add(int64(bytes))
	for owed := max(bytes, scrubReadBytes); owed > 0; {
		if time.Since(s.savedAt) >= scrubSaveInterval {
			s.save()
		}
		if m.ctx.Err() != nil || m.Err() != nil || m.Settings().ScrubInterval == 0 {
			return errClosed
		}
		s.limiter.SetLimit(rate.Limit(m.Settings().ScrubBytesPerSecond))
		if part := min(owed, scrubBurstBytes); takeOrPause(m.ctx, s.limiter, part) {
			owed -= part
		}
	}
	return nil
}

func (s *scrubber) save() {
	if s.savedAt = time.Now(); s.place == s.saved || s.member.Err() != nil {
		return
	}
	if err := s.member.config.Folder.Table(scrubTable).Put(scrubPlaceKey, storage.EncodeJSON(scrubVersion, s.place)); err != nil {
		s.member.failStorage(err)
	}
	s.saved = s.place
}

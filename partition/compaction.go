package partition

import "github.com/sillage-io/sillage/log"

// Each replica cleans its own files when it sees fit, and nothing that an entry decides depends on whether it has.
// Only ending a segment early is an entry, because the last segment must be the same everywhere.

// RollEntry encodes that the partitions' last segments are full.
func RollEntry(ids []ID) []byte { return encodeEntry(kindRoll, 0, ids, appendID) }

func (s *Set) roll(id ID) (Result, error) {
	p, err := s.writable(id)
	if err != nil {
		return Refused(err), nil
	}
	return Result{}, p.log.Roll()
}

// Need says what compaction asks of the partition's offsets before limit.
func (p *Partition) Need(rules log.Compaction, limit, nowMs int64) log.Need {
	return p.log.Need(rules, min(limit, p.LastStable()), nowMs)
}

// HoldCleaning keeps the segments as they are until release is called. A reader of the whole
// log needs that: else it could meet a record, and miss the tombstone or the marker that follows.
func (p *Partition) HoldCleaning() (release func()) {
	p.swapping.RLock()
	return p.swapping.RUnlock
}

// Clean runs a cleaning, whose LastBatches, Guard and Swap it supplies. between runs a change while no entry is being applied.
// It ends with the partition's Err once that is sealed or closed.
func (s *Set) Clean(p *Partition, cleaning log.Cleaning, between func(change func() error) error) (log.Cleaned, error) {
	cleaning.LastBatches, cleaning.Guard = p.lastBatches(), p.whileOpen
	cleaning.Swap = s.swapper(p, between, p.Err)
	return p.log.Clean(cleaning)
}

// swapper returns a log.Cleaning.Swap that refuses with the error of check.
func (s *Set) swapper(p *Partition, between func(change func() error) error, check func() error) func(change func() []string) error {
	return func(change func() []string) error {
		p.swapping.Lock()
		defer p.swapping.Unlock()
		return between(func() error {
			if err := check(); err != nil {
				return err
			}
			s.changed[p.id] = struct{}{}
			s.giveUp(p, change())
			return nil
		})
	}
}

// lastBatches returns the base offset of each known producer's last batch of records, or else of its last marker.
func (p *Partition) lastBatches() map[int64]struct{} {
	p.mu.RLock()
	defer p.mu.RUnlock()
	offsets := make(map[int64]struct{}, len(p.producers))
	for _, known := range p.producers {
		if n := len(known.recent); n > 0 {
			offsets[known.recent[n-1].baseOffset] = struct{}{}
		} else if known.marker.end > 0 {
			offsets[known.marker.end-1] = struct{}{}
		}
	}
	return offsets
}

package partition

import (
	"slices"
	"sort"
)

// epochs lists the leader epochs in which records were written, in order.
type epochs []epochStart

type epochStart struct {
	epoch  int32
	offset int64
}

func (es *epochs) record(epoch int32, offset int64) {
	if n := len(*es); n == 0 || (*es)[n-1].epoch < epoch {
		*es = append(*es, epochStart{epoch, offset})
	}
}

// trim forgets the epochs that ended at or before start.
func (es *epochs) trim(start int64) {
	if holder := es.holding(start); holder >= 0 {
		*es = slices.Delete(*es, 0, holder)
		(*es)[0].offset = start
	}
}

func (es epochs) holding(offset int64) int {
	return sort.Search(len(es), func(i int) bool { return es[i].offset > offset }) - 1
}

func (es epochs) at(offset int64) (epoch int32, known bool) {
	if holder := es.holding(offset); holder >= 0 {
		return es[holder].epoch, true
	}
	return 0, false
}

// EpochAt returns the leader epoch in which the record at offset was written, or current when there is none.
func (p *Partition) EpochAt(offset int64, current int32) int32 {
	p.mu.RLock()
	defer p.mu.RUnlock()
	_, end := p.log.Bounds()
	if holder := p.epochs.holding(offset); holder >= 0 && offset < end {
		return p.epochs[holder].epoch
	}
	return current
}

// EpochEnd answers OffsetForLeaderEpoch: the latest epoch up to asked and the offset where it
// ends, or -1 twice for an epoch that has not begun. current is the partition's leader epoch.
func (p *Partition) EpochEnd(asked, current int32) (epoch int32, end int64) {
	if asked < 0 || asked > current {
		return -1, -1
	}
	_, end = p.log.Bounds()
	p.mu.RLock()
	defer p.mu.RUnlock()
	next := sort.Search(len(p.epochs), func(i int) bool { return p.epochs[i].epoch > asked })
	if next < len(p.epochs) {
		end = p.epochs[next].offset
	}
	if next == 0 || asked == current {
		return asked, end
	}
	return p.epochs[next-1].epoch, end
}

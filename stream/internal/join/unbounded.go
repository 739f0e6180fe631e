package join

import (
	"bytes"
	"hash/crc32"
	"math"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Unbounded joins all that two streams have ever held. After each record, its output less its retractions is the join
// of the inputs less theirs.
type Unbounded struct {
	pairing
	rows        *rows
	conditional bool
	reencoded   []byte
}

// NewUnbounded returns such a join. conditional says that Slots.Match can refuse a pair.
func NewUnbounded(config Config, conditional bool) *Unbounded {
	return &Unbounded{pairing: pairing{Config: config}, rows: newRows(config.Step), conditional: conditional}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Take joins a record, or undoes the one that it retracts.
func (j *Unbounded) Take(side Side, meta *flow.Meta) {
	value, ok := j.encode(side, meta)
	if !ok {
		return
	}
	own := row{id: rowID{hash: crc32.Checksum(value, castagnoli), time: meta.Time}, headers: meta.Headers, value: value}
	j.rows.open(meta.Key)
	if !meta.Retraction {
		j.add(side, meta, own)
	} else if stored, found := j.find(side, own); found {
		j.withdraw(side, meta, stored)
	}
	j.rows.save()
}

func (j *Unbounded) add(side Side, meta *flow.Meta, own row) {
	other := side.other()
	j.rows.scan(other, firstID, lastID, func(stored row) bool {
		if j.load(other, stored.value) && j.match(meta) {
			own.matched = true
			if j.Keeps[other] && !stored.matched {
				j.rows.setMatched(other, stored, true)
				j.emitAlone(meta.Key, other, stored, true)
			}
			j.emitPair(meta.Key, side, own, stored, false)
		}
		return true
	})
	if j.Keeps[side] && !own.matched {
		j.emitAlone(meta.Key, side, own, false)
	}
	j.rows.add(side, own)
}

// find returns a row with the same value, and if there is one, with the same time.
func (j *Unbounded) find(side Side, wanted row) (match row, found bool) {
	equal := func(stored row) bool {
		match, found = stored, bytes.Equal(stored.value, wanted.value)
		return !found
	}
	hash, at := wanted.id.hash, wanted.id.time
	if j.rows.scan(side, rowID{hash, at, 0}, rowID{hash, at, math.MaxUint64}, equal); found {
		return match, true
	}
	if j.rows.scan(side, rowID{hash, math.MinInt64, 0}, rowID{hash, math.MaxInt64, math.MaxUint64}, equal); found {
		return match, true
	}
	// A row that was stored before its type gained or lost a field is equal only once it is encoded again.
	j.rows.scan(side, firstID, lastID, func(stored row) bool {
		if !j.load(side, stored.value) {
			return false
		}
		var err error
		j.reencoded, err = j.Slots.Append(side, j.reencoded[:0])
		match, found = stored, err == nil && bytes.Equal(j.reencoded, wanted.value)
		return !found
	})
	return match, found
}

func (j *Unbounded) withdraw(side Side, meta *flow.Meta, own row) {
	j.rows.remove(side, own.id)
	if j.Keeps[side] && !own.matched {
		j.emitAlone(meta.Key, side, own, true)
		return
	}
	other := side.other()
	j.rows.scan(other, firstID, lastID, func(stored row) bool {
		if j.load(other, stored.value) && j.match(meta) {
			j.emitPair(meta.Key, side, own, stored, true)
			if j.Keeps[other] && !j.stillMatched(side, meta, own) {
				j.rows.setMatched(other, stored, false)
				j.emitAlone(meta.Key, other, stored, false)
			}
		}
		return true
	})
}

// stillMatched says whether a row of side matches the other slot, now that one has gone. A count of matches in each
// row would spare this search, but every match would then write a row.
func (j *Unbounded) stillMatched(side Side, meta *flow.Meta, gone row) (matched bool) {
	if !j.conditional {
		return !j.rows.empty(side)
	}
	j.rows.scan(side, firstID, lastID, func(stored row) bool {
		matched = j.load(side, stored.value) && j.match(meta)
		return !matched
	})
	j.load(side, gone.value)
	return matched
}

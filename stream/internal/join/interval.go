package join

import (
	"encoding/binary"
	"math"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Interval joins two streams within a bound on their times. Each row has a timer for when the watermark passes the
// last time that could match it. Late records are dropped, so by then the row has met all that it ever will.
type Interval struct {
	pairing
	rows   *rows
	timers *flow.Timers
	// reachMillis is, for each side, how much later than its record a match may be.
	reachMillis [2]int64
	timerID     []byte
}

// NewInterval joins a left record to those on the right from beforeMillis before it to afterMillis after it.
func NewInterval(config Config, beforeMillis, afterMillis int64) *Interval {
	j := &Interval{pairing: pairing{Config: config}, rows: newRows(config.Step), reachMillis: [2]int64{afterMillis, beforeMillis}}
	j.timers = flow.EventTimers(config.Step, j.expire)
	config.Step.HoldMillis = max(beforeMillis, afterMillis)
	return j
}

// Take joins a record.
func (j *Interval) Take(side Side, meta *flow.Meta) {
	if meta.Time < j.Step.Watermark {
		j.Step.Counts.Late++
		return
	}
	value, ok := j.encode(side, meta)
	if !ok {
		return
	}
	own, other := row{id: rowID{time: meta.Time}, headers: meta.Headers, value: value}, side.other()
	first, last := rowID{time: meta.Time - j.reachMillis[other]}, rowID{time: meta.Time + j.reachMillis[side], serial: math.MaxUint64}
	j.rows.open(meta.Key)
	j.rows.scan(other, first, last, func(stored row) bool {
		if j.load(other, stored.value) && j.match(meta) {
			own.matched = true
			if j.Keeps[other] && !stored.matched {
				j.rows.setMatched(other, stored, true)
			}
			j.emitPair(meta.Key, side, own, stored, false)
		}
		return true
	})
	serial := j.rows.add(side, own)
	j.rows.save()
	j.timerID = append(binary.AppendUvarint(append(j.timerID[:0], byte(side)), serial), meta.Key...)
	j.timers.Add(last.time+1, j.timerID)
}

func (j *Interval) expire(at int64, timerID []byte) {
	r := flow.Reader{Data: timerID}
	side, serial := Side(r.Byte()), r.Uint()
	if r.Failed() || side > Right {
		j.Step.Fail(flow.ErrMalformed)
		return
	}
	key, id := r.Data, rowID{time: at - 1 - j.reachMillis[side], serial: serial}
	j.rows.open(key)
	if j.Keeps[side] {
		j.rows.scan(side, id, id, func(stored row) bool {
			if !stored.matched && j.load(side, stored.value) {
				j.emitAlone(key, side, stored, false)
			}
			return false
		})
	}
	j.rows.remove(side, id)
	j.rows.save()
}

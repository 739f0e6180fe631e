package join

import "github.com/sillage-io/sillage/stream/internal/flow"

// Find puts a table's value for a key in the right slot, if it has one.
type Find func(key []byte) (found bool)

// probing is what the joins of a stream, on the left, with a table have in common.
type probing struct {
	pairing
	waiting *queue
	find    Find
}

func newProbing(config Config, find Find) probing {
	return probing{pairing: pairing{Config: config}, waiting: newQueue(config.Step), find: find}
}

func (p *probing) probe(meta *flow.Meta) {
	if matched := p.find(meta.Key) && p.match(meta); matched || p.Keeps[Left] {
		p.Slots.Emit(meta, true, matched)
	}
}

func (p *probing) wait(position int64, side Side, meta *flow.Meta) {
	if value, ok := p.encode(side, meta); ok {
		p.waiting.push(position, side, meta, value)
	}
}

var loading = flow.Mark{At: flow.Never, Loading: true}

// Current joins a stream with a table as it is when each record comes, but not before the table has loaded.
type Current struct{ probing }

// NewCurrent returns such a join.
func NewCurrent(config Config, find Find) *Current {
	j := &Current{newProbing(config, find)}
	config.Step.Watch = func(inputs []flow.Mark) flow.Mark {
		if inputs[Right].Loading {
			return loading
		}
		return inputs[Left]
	}
	config.Step.Work = func(inputs []flow.Mark) bool {
		return !inputs[Right].Loading && j.waiting.drain(flow.Ended, j.resume)
	}
	return j
}

// Take joins a record of the stream, or makes it wait its turn.
func (j *Current) Take(meta *flow.Meta) {
	if j.Step.InputMarks()[Right].Loading || !j.waiting.empty() {
		j.wait(0, Left, meta)
	} else {
		j.probe(meta)
	}
}

func (j *Current) resume(_ Side, meta *flow.Meta, value []byte) {
	if j.load(Left, value) {
		j.probe(meta)
	}
}

// Temporal joins a stream with a table as it was at each record's time. Records and changes wait in one queue, and
// are replayed in order of time as the watermark passes, against a copy of the table. So the only versions kept are
// that copy's, and those ahead of the watermark.
type Temporal struct {
	probing
	apply func(*flow.Meta)
}

// NewTemporal returns such a join. apply changes the copy that find reads: it deletes the key for a retraction, and
// otherwise sets it to the right slot.
func NewTemporal(config Config, find Find, apply func(*flow.Meta)) *Temporal {
	j := &Temporal{newProbing(config, find), apply}
	step := config.Step
	step.Watch = watchBoth
	step.Work = func(inputs []flow.Mark) bool {
		// Raised first, so that after a crash between two drains no record is let in behind the copy.
		step.Raise(watchBoth(inputs).At)
		return j.waiting.drain(step.Watermark, j.replay)
	}
	return j
}

func watchBoth(inputs []flow.Mark) flow.Mark {
	switch {
	case inputs[Right].Loading:
		return loading
	case inputs[Right].Idle && !inputs[Left].Idle:
		return inputs[Left] // unlike Combine, also once the stream has ended
	}
	return flow.Combine(inputs)
}

// Take queues a record of the stream, or a change of the table. A late change still holds for the records to come.
func (j *Temporal) Take(side Side, meta *flow.Meta) {
	position := max(meta.Time, flow.Shift(j.Step.Watermark, -1))
	switch {
	case side == Left && meta.Time < j.Step.Watermark:
		j.Step.Counts.Late++
	case j.Step.Watermark == flow.Ended: // no record is left to meet the change
	case meta.Retraction:
		j.waiting.push(position, side, meta, nil)
	default:
		j.wait(position, side, meta)
	}
}

func (j *Temporal) replay(side Side, meta *flow.Meta, value []byte) {
	if !meta.Retraction && !j.load(side, value) {
		return
	}
	if side == Left {
		j.probe(meta)
	} else {
		j.apply(meta)
	}
}

package share

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
)

// What a member can say of a record, as numbered on the wire.
const (
	// Gap says that the offset holds no record.
	Gap int8 = iota
	Accept
	Release
	Reject
	// Renew restarts the lock.
	Renew
)

// Acknowledgement is a member's word on consecutive records: one type for all, or one for each.
type Acknowledgement struct {
	FirstOffset, LastOffset int64
	Types                   []int8
}

// Validate checks the form of one partition's acknowledgements. Only a request that says so may renew.
func Validate(acknowledgements []Acknowledgement, renews bool) error {
	last := int64(-1)
	for _, a := range acknowledgements {
		switch {
		case a.FirstOffset <= last || a.LastOffset < a.FirstOffset:
			return protocol.Errorf(kerr.InvalidRequest, "Acknowledged offsets must rise from 0 and not overlap, but %d to %d follows %d.", a.FirstOffset, a.LastOffset, last)
		case len(a.Types) != 1 && int64(len(a.Types))-1 != a.LastOffset-a.FirstOffset:
			return protocol.Errorf(kerr.InvalidRequest, "Offsets %d to %d have %d acknowledge types, not one for all or one each.", a.FirstOffset, a.LastOffset, len(a.Types))
		}
		for _, kind := range a.Types {
			if kind < Gap || kind > Renew {
				return protocol.Errorf(kerr.InvalidRequest, "There is no acknowledge type %d.", kind)
			}
			if kind == Renew && !renews {
				return protocol.Errorf(kerr.InvalidRequest, "A request that renews locks must set IsRenewAck.")
			}
		}
		last = a.LastOffset
	}
	return nil
}

// Acknowledge applies acknowledgements that have passed Validate: all of them, or none.
// Offsets before the start are ignored, as the log may have been trimmed under their holder.
func (d *Delivery) Acknowledge(now time.Time, member string, acknowledgements []Acknowledgement, rules Rules) error {
	for _, a := range acknowledgements {
		if err := d.checkHolder(member, a); err != nil {
			return err
		}
		for _, kind := range a.Types {
			if kind == Renew && !rules.RenewAllowed {
				return protocol.Errorf(kerr.InvalidRecordState, "The group's share.renew.acknowledge.enable is false.")
			}
		}
	}
	for _, a := range acknowledgements {
		if len(a.Types) == 1 {
			d.settle(now, a.FirstOffset, a.LastOffset+1, a.Types[0], rules)
			continue
		}
		from := 0
		for i, kind := range a.Types {
			if i+1 == len(a.Types) || a.Types[i+1] != kind {
				d.settle(now, a.FirstOffset+int64(from), a.FirstOffset+int64(i+1), kind, rules)
				from = i + 1
			}
		}
	}
	d.tidy()
	return nil
}

func (d *Delivery) checkHolder(member string, a Acknowledgement) error {
	if a.LastOffset >= d.end() {
		// With nothing in flight, the member's locks may have gone with another leader.
		code := kerr.InvalidRequest
		if a.FirstOffset >= d.end() && len(d.spans) == 0 {
			code = kerr.InvalidRecordState
		}
		return protocol.Errorf(code, "Offset %d has not been acquired.", a.LastOffset)
	}
	for _, s := range d.spans[d.find(a.FirstOffset):] {
		if s.first > a.LastOffset {
			break
		}
		if s.state != acquired || s.member != member {
			return protocol.Errorf(kerr.InvalidRecordState, "This member has no lock on offset %d. Its lock may have ended.", max(s.first, a.FirstOffset))
		}
	}
	return nil
}

func (d *Delivery) settle(now time.Time, first, end int64, kind int8, rules Rules) {
	spans := d.isolate(first, end)
	for i := range spans {
		switch s := &spans[i]; kind {
		case Renew:
			s.lockEnd = now.Add(rules.LockDuration)
			continue
		case Release:
			s.condition = s.released(rules)
		default:
			s.condition = condition{state: done}
		}
		d.revision++
	}
}

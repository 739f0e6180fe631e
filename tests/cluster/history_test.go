package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// entry is a record as a client saw it. The producer is not told the epoch.
type entry struct {
	offset int64
	epoch  int32
	digest string
}

// sighting is one broker's word on who leads a partition.
type sighting struct{ broker, leader, epoch int32 }

// commitSighting is a fetched offset, with the highest commit acknowledged before the fetch began.
type commitSighting struct{ acknowledged, fetched int64 }

// history is all that clients were told about one partition.
type history struct {
	acknowledged []entry // in the order sent
	consumed     []entry // by the group, which may see a record again after a rebalance
	commits      []commitSighting
	leaders      []sighting

	read     []entry // by a fresh reader, at the end
	replicas map[int32][]entry
}

// check returns the promises that the history breaks.
func (h *history) check() error {
	return errors.Join(h.checkLog(), h.checkGroup(), h.checkLeaders(), checkReplicas(h.read, h.replicas))
}

func (h *history) checkLog() error {
	if len(h.acknowledged) == 0 {
		return errors.New("nothing was acknowledged")
	}
	for i, acknowledged := range h.acknowledged {
		switch {
		case acknowledged.offset != int64(i):
			return fmt.Errorf("record %d was acknowledged at offset %d", i, acknowledged.offset)
		case i >= len(h.read):
			return fmt.Errorf("the records from offset %d to %d are lost", i, len(h.acknowledged)-1)
		case h.read[i].offset != acknowledged.offset || h.read[i].digest != acknowledged.digest:
			return fmt.Errorf("read %+v in place of %+v", h.read[i], acknowledged)
		case i > 0 && h.read[i].epoch < h.read[i-1].epoch:
			return fmt.Errorf("the log's epoch falls from %+v to %+v", h.read[i-1], h.read[i])
		}
	}
	if len(h.read) > len(h.acknowledged) {
		return fmt.Errorf("%+v was never acknowledged", h.read[len(h.acknowledged)])
	}
	return nil
}

func (h *history) checkGroup() error {
	var next int64
	for _, consumed := range h.consumed {
		switch {
		case consumed.offset > next:
			return fmt.Errorf("the group skipped from offset %d to %d", next, consumed.offset)
		case consumed.offset >= int64(len(h.read)) || consumed != h.read[consumed.offset]:
			return fmt.Errorf("the group saw %+v, which is not in the log", consumed)
		}
		next = max(next, consumed.offset+1)
	}
	if next < int64(len(h.acknowledged)) {
		return fmt.Errorf("the group never saw offset %d", next)
	}
	if len(h.commits) == 0 {
		return errors.New("no committed offset was fetched")
	}
	var highest int64
	for _, commit := range h.commits {
		if highest = max(highest, commit.acknowledged); commit.fetched < highest {
			return fmt.Errorf("the committed offset went back from %d to %d", highest, commit.fetched)
		}
		highest = commit.fetched
	}
	return nil
}

func (h *history) checkLeaders() error {
	latest, leaders := map[int32]int32{}, map[int32]int32{}
	for _, seen := range h.leaders {
		if seen.epoch < latest[seen.broker] {
			return fmt.Errorf("broker %d's leader epoch fell from %d to %d", seen.broker, latest[seen.broker], seen.epoch)
		}
		if leader, known := leaders[seen.epoch]; known && leader != seen.leader {
			return fmt.Errorf("epoch %d has two leaders, %d and %d", seen.epoch, leader, seen.leader)
		}
		latest[seen.broker], leaders[seen.epoch] = seen.epoch, seen.leader
	}
	return nil
}

func checkReplicas(want []entry, replicas map[int32][]entry) error {
	if len(replicas) == 0 {
		return errors.New("no replica was read")
	}
	for _, broker := range slices.Sorted(maps.Keys(replicas)) {
		got, same := replicas[broker], 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		if same < max(len(got), len(want)) {
			return fmt.Errorf("the replica on broker %d has %d records of %d, and differs after %d", broker, len(got), len(want), same)
		}
	}
	return nil
}

func soundHistory() *history {
	log := []entry{{0, 1, "a"}, {1, 1, "b"}, {2, 3, "c"}}
	return &history{
		acknowledged: []entry{{0, 0, "a"}, {1, 0, "b"}, {2, 0, "c"}},
		consumed:     []entry{log[0], log[1], log[1], log[2]},
		commits:      []commitSighting{{0, 1}, {1, 2}, {2, 2}},
		leaders:      []sighting{{1, 1, 1}, {2, 2, 3}, {3, 1, 1}, {1, 2, 3}},
		read:         slices.Clone(log),
		replicas:     map[int32][]entry{1: slices.Clone(log), 2: slices.Clone(log)},
	}
}

func TestCheckerFindsEachBrokenPromise(t *testing.T) {
	if err := soundHistory().check(); err != nil {
		t.Fatalf("a sound history: %v", err)
	}
	for complaint, spoil := range map[string]func(*history){
		"nothing was acknowledged":       func(h *history) { h.acknowledged = nil },
		"acknowledged at offset 1":       func(h *history) { h.acknowledged[2].offset = 1 },
		"are lost":                       func(h *history) { h.read = h.read[:2] },
		"digest:b} in place of":          func(h *history) { h.read[0].digest, h.read[1].digest = "b", "a" },
		"{offset:5 epoch:3 digest:c} in": func(h *history) { h.read[2].offset = 5 },
		"never acknowledged":             func(h *history) { h.read = append(h.read, entry{3, 3, "c"}) },
		"the log's epoch falls":          func(h *history) { h.read[2].epoch = 0 },
		"skipped from offset 0 to 1":     func(h *history) { h.consumed = h.consumed[1:] },
		"not in the log":                 func(h *history) { h.consumed[1].digest = "x" },
		"never saw offset 2":             func(h *history) { h.consumed = h.consumed[:3] },
		"no committed offset":            func(h *history) { h.commits = nil },
		"went back from 2 to 1":          func(h *history) { h.commits[2] = commitSighting{0, 1} },
		"went back from 3 to 2":          func(h *history) { h.commits[2].acknowledged = 3 },
		"leader epoch fell":              func(h *history) { h.leaders = append(h.leaders, sighting{2, 1, 1}) },
		"two leaders":                    func(h *history) { h.leaders = append(h.leaders, sighting{3, 3, 3}) },
		"no replica":                     func(h *history) { h.replicas = nil },
		"has 2 records of 3":             func(h *history) { h.replicas[2] = h.replicas[2][:2] },
		"has 4 records of 3":             func(h *history) { h.replicas[2] = append(h.replicas[2], entry{3, 3, "d"}) },
		"differs after 1":                func(h *history) { h.replicas[1][1].epoch = 2 },
	} {
		h := soundHistory()
		spoil(h)
		if err := h.check(); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("want a complaint of %q, got: %v", complaint, err)
		}
	}
}

package flow

import (
	"context"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestMarksCombine(t *testing.T) {
	idle := func(at int64) Mark { return Mark{At: at, Idle: true} }
	for _, test := range []struct {
		marks []Mark
		want  Mark
	}{
		{[]Mark{{At: 5}, {At: 3}, idle(1)}, Mark{At: 3}},
		{[]Mark{idle(5), idle(3), {At: Ended}}, idle(5)},
		{[]Mark{{At: 5}, unheard}, unheard},
		{[]Mark{{At: Ended}, idle(Ended)}, Mark{At: Ended}},
	} {
		if got := Combine(test.marks); got != test.want {
			t.Errorf("%v gave %v, want %v", test.marks, got, test.want)
		}
	}
}

// gathering is a topic of two partitions, sent to one task with a stateful step.
func gathering(t testing.TB) (local *Local, receiver *Input) {
	var g Graph
	source := g.Add(&Node{Name: "in", Source: &Source{Topic: "in", IdleAfterMillis: 100}, Build: func(step *Step) { NewInput(step) }})
	shuffle := &Shuffle{Name: "all", Routing: RoundRobin, Parallelism: 1}
	shuffle.Sender = g.Add(&Node{Name: "all", Inputs: []Port{source}, Sends: shuffle, Build: func(step *Step) { Send(step, appendInt) }}).Node
	received := g.Add(&Node{Name: "all", Receives: shuffle, Build: func(step *Step) { Receive(step, decodeInt) }})
	g.Add(&Node{Name: "step", Stateful: true, Inputs: []Port{received}, Build: func(step *Step) { Accept(step, 0, func(*Meta, int64) {}) }})
	plan, err := g.Plan()
	if err == nil {
		local, err = NewLocal(LocalConfig{Plan: plan, Topics: map[string]int{"in": 2}}, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	return local, local.Tasks[2].Inputs()[0]
}

func TestTheSlowestSenderHoldsTheWatermark(t *testing.T) {
	local, receiver := gathering(t)
	senders := local.Sources()["in"]
	want := func(now, watermark int64) {
		t.Helper()
		if err := local.Settle(t.Context(), now); err != nil {
			t.Fatal(err)
		}
		if got := receiver.Step.Mark().At; got != watermark {
			t.Fatalf("the watermark is %d, want %d", got, watermark)
		}
	}
	senders[0].Raise(50)
	want(0, Never)
	senders[1].Raise(20)
	want(0, 20)
	senders[0].SetQuiet(true)
	senders[1].SetQuiet(true)
	want(100, 50)

	senders[0].SetQuiet(false) // the first to wake waits a moment for the other
	senders[0].Raise(900)
	want(200, 50)
	want(200+wakeGraceMillis, 900)

	senders[0].End()
	senders[1].End()
	if want(2000, Ended); !local.Finished() {
		t.Fatal("not finished")
	}
}

func TestARecordThatFollowsAStallEndsTheSilence(t *testing.T) {
	local, _ := gathering(t)
	source := local.Sources()["in"][0]
	source.Take = func(*kgo.Record) {}
	source.SetQuiet(true)
	if err := source.Feed([]*kgo.Record{{}}); err != nil {
		t.Fatal(err)
	}
	for _, now := range []int64{5000, 5099, 5100} {
		if err := local.Settle(t.Context(), now); err != nil || source.Step.Mark().Idle != (now == 5100) {
			t.Fatalf("at %d the mark is %v (%v)", now, source.Step.Mark(), err)
		}
	}
}

func TestFramesArePassedOnWhileTimersFire(t *testing.T) {
	const timers = 3 * timersPerAdvance
	var fired, received, mostWaiting int
	var g Graph
	custom := &Source{Read: func(context.Context, []byte, func(any, []byte) error) error { return nil }}
	source := g.Add(&Node{Name: "in", Source: custom, Build: func(step *Step) { NewInput(step) }})
	alarms := g.Add(&Node{Name: "alarms", Stateful: true, Inputs: []Port{source}, Build: func(step *Step) {
		emit := Output[int64](step, 0)
		set := EventTimers(step, func(at int64, _ []byte) {
			fired++
			mostWaiting = max(mostWaiting, fired-received)
			emit(&Meta{Time: at}, at)
		})
		for at := range int64(timers) {
			set.Add(at, nil)
		}
	}})
	shuffle := &Shuffle{Name: "all", Routing: RoundRobin, Parallelism: 2}
	shuffle.Sender = g.Add(&Node{Name: "all", Inputs: []Port{alarms}, Sends: shuffle, Build: func(step *Step) { Send(step, appendInt) }}).Node
	spread := g.Add(&Node{Name: "all", Receives: shuffle, Build: func(step *Step) { Receive(step, decodeInt) }})
	// Only the first task of this stage reads it, and the second must finish too.
	other := g.Add(&Node{Name: "other", Source: custom, Build: func(step *Step) { NewInput(step) }})
	g.Add(&Node{Inputs: []Port{spread, other}, Build: func(step *Step) { Accept(step, 0, func(*Meta, int64) { received++ }) }})
	plan, err := g.Plan()
	if err != nil {
		t.Fatal(err)
	}
	local, err := NewLocal(LocalConfig{Plan: plan}, 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, inputs := range local.Sources() {
		inputs[0].End()
	}
	if err := local.Settle(t.Context(), 0); err != nil || received != timers || !local.Finished() {
		t.Fatalf("received %d of %d, and finished is %t (%v)", received, timers, local.Finished(), err)
	}
	if mostWaiting > timersPerAdvance+maxTimersRead {
		t.Errorf("%d records waited in memory", mostWaiting)
	}
}

func TestAFrameOfALaterVersionIsRefused(t *testing.T) {
	_, receiver := gathering(t)
	if err := receiver.Feed([]*kgo.Record{{Value: []byte{frameVersion + 1, 0, 1}}}); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Fatalf("got %v", err)
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte{frameVersion, 0, 2, valueEntry, 4, 2, 'k', 1, 2, 'h', 0, 2, 6, markEntry, idleFlag, 8})
	f.Fuzz(func(t *testing.T, frame []byte) {
		_, receiver := gathering(t)
		if err := receiver.Feed([]*kgo.Record{{Value: frame}}); err != nil && strings.Contains(err.Error(), "panic") {
			t.Fatal(err)
		}
		if !HoldsValues(frame) && receiver.Step.Counts.Read > 0 {
			t.Fatal("HoldsValues missed a value")
		}
	})
}

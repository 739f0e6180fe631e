package stream_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/stream"
)

var graphNoon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func wantWritten[T any](t *testing.T, d *stream.Driver, topic string, codec stream.Codec[T], want ...T) {
	t.Helper()
	var got []T
	for _, record := range stream.Output(d, topic, codec) {
		got = append(got, record.Value)
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s got %v, want %v", topic, got, want)
	}
}

type driverFailure string

type panickingT struct{}

func (panickingT) Helper() {}
func (panickingT) Fatalf(format string, args ...any) {
	panic(driverFailure(fmt.Sprintf(format, args...)))
}

func wantDriverFailure(t *testing.T, p *stream.Pipeline, drive func(*stream.Driver), parts ...string) {
	t.Helper()
	defer func() {
		t.Helper()
		failure, _ := recover().(driverFailure)
		for _, part := range parts {
			if !strings.Contains(string(failure), part) {
				t.Errorf("the failure is %q, want %q in it", failure, part)
			}
		}
	}()
	drive(stream.NewDriver(panickingT{}, p, graphNoon))
}

func TestRecordsAreSplitBranchedAndMerged(t *testing.T) {
	p := stream.New("words")
	words := stream.FlatMap(stream.From(p, "lines", stream.String()), func(line string, emit func(string)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word)
		}
		return nil
	}).Filter(func(word string) bool { return word != "um" })
	by := words.Branch(func(w string) bool { return len(w) == 1 }, func(w string) bool { return len(w) <= 3 })
	by[0].Merge(stream.Map(by[2], strings.ToUpper)).To("ends", stream.String())
	by[1].To("middle", stream.String())

	d := stream.NewDriver(t, p, graphNoon)
	stream.Send(d, "lines", stream.String(), "a um red", "balloon I saw")
	wantWritten(t, d, "ends", stream.String(), "a", "BALLOON", "I")
	wantWritten(t, d, "middle", stream.String(), "red", "saw")
}

func TestKeysHeadersAndTimesCrossRepartitions(t *testing.T) {
	p := stream.New("carry")
	in := stream.From(p, "in", stream.String()).Rebalance("spread", stream.Parallelism(3)).Gather("one")
	in.To("same", stream.String())
	stream.KeyBy(in, "by-length", func(s string) int { return len(s) }).Stream().To("keyed", stream.String())
	in.Broadcast("all", stream.Parallelism(4)).To("copies", stream.String())

	d := stream.NewDriver(t, p, graphNoon)
	sent := stream.Record[string]{
		Key: []byte("k"), Value: "hello", Time: graphNoon.Add(-time.Hour),
		Headers: []stream.Header{{Key: "trace", Value: []byte("7")}, {Key: "", Value: nil}},
	}
	stream.SendRecord(d, "in", stream.String(), sent)
	if got := stream.Output(d, "same", stream.String()); !reflect.DeepEqual(got, []stream.Record[string]{sent}) {
		t.Errorf("got %+v, want %+v", got, sent)
	}
	sent.Key = []byte("5")
	if got := stream.Output(d, "keyed", stream.String()); !reflect.DeepEqual(got, []stream.Record[string]{sent}) {
		t.Errorf("got %+v, want %+v", got, sent)
	}
	wantWritten(t, d, "copies", stream.String(), "hello", "hello", "hello", "hello")
}

func TestBadRecordsFailOrAreSkippedOrKept(t *testing.T) {
	build := func() *stream.Pipeline {
		p := stream.New("halves")
		numbers := stream.From(p, "in", stream.JSON[int]()).Gather("one")
		stream.FlatMap(numbers, func(n int, emit func(int)) error {
			if n%2 == 1 {
				return errors.New("odd")
			}
			emit(n / 2)
			return nil
		}).To("out", stream.JSON[int]())
		return p
	}
	send := func(d *stream.Driver) { stream.Send(d, "in", stream.String(), "2", "{", "3", "\ufeff4\r\n") }
	wantDriverFailure(t, build(), send, "topic in, partition 0, offset 1")

	p, reports := build(), 0
	p.SkipBadRecords(func(error) { reports++ })
	p.DeadLetters("dead")
	d := stream.NewDriver(t, p, graphNoon)
	send(d)
	wantWritten(t, d, "out", stream.JSON[int](), 1, 2)
	letters := stream.Output(d, "dead", stream.String())
	if len(letters) != 2 || letters[0].Value != "{" || letters[1].Value != "3" || string(letters[1].Headers[0].Value) != "flat map: odd" {
		t.Errorf("the dead letters are %+v", letters)
	}
	if _, bad := d.Dropped(); bad != 2 || reports != 2 {
		t.Errorf("%d counted and %d reported, want 2", bad, reports)
	}
}

func TestAnOutageOrAPanicIsNeverSkipped(t *testing.T) {
	for want, fail := range map[string]func() error{
		"temporarily unavailable": func() error { return fmt.Errorf("the database: %w", stream.ErrUnavailable) },
		"offset 0: panic: oops":   func() error { panic("oops") },
	} {
		p := stream.New("job")
		p.SkipBadRecords(nil)
		stream.FlatMap(stream.From(p, "in", stream.String()), func(string, func(int)) error { return fail() })
		wantDriverFailure(t, p, func(d *stream.Driver) { stream.Send(d, "in", stream.String(), "x") }, want)
	}
}

func TestADeeplyNestedRecordIsABadOne(t *testing.T) {
	if _, err := stream.JSON[any]().Decode([]byte(strings.Repeat("[", 20<<20))); err == nil || !strings.Contains(err.Error(), "depth") {
		t.Fatalf("got %v", err)
	}
}

func TestMistakesInADeclarationAreNamed(t *testing.T) {
	type secretive struct{ Inner struct{ count int } }
	same := func(s string) string { return s }
	for want, declare := range map[string]func(*stream.Pipeline, stream.Stream[string]){
		`has the same name as`: func(_ *stream.Pipeline, in stream.Stream[string]) { in.Gather("x").Gather("x") },
		`the name "a b"`:       func(_ *stream.Pipeline, in stream.Stream[string]) { in.Gather("a b") },
		`topic "in" has the same name`: func(p *stream.Pipeline, _ stream.Stream[string]) {
			stream.From(p, "in", stream.Bytes())
		},
		`another pipeline`: func(_ *stream.Pipeline, in stream.Stream[string]) {
			in.Merge(stream.From(stream.New("other"), "in", stream.String()))
		},
		`field Inner: field count is not exported`: func(_ *stream.Pipeline, in stream.Stream[string]) {
			stream.Map(in, func(s string) (v secretive) { v.Inner.count = len(s); return v }).Gather("x")
		},
		`its EventTime is a func(int) time.Time`: func(p *stream.Pipeline, _ stream.Stream[string]) {
			stream.From(p, "t", stream.String(), stream.EventTime(func(int) time.Time { return graphNoon }, 0))
		},
		`from 1 to 1024`: func(_ *stream.Pipeline, in stream.Stream[string]) { in.Rebalance("x", stream.Parallelism(0)) },
		`parallelism of 3, but meets a stream with 2`: func(_ *stream.Pipeline, in stream.Stream[string]) {
			stream.KeyBy(in, "a", same, stream.Parallelism(2)).Stream().Merge(in.Rebalance("b", stream.Parallelism(3)))
		},
	} {
		p := stream.New("job")
		declare(p, stream.From(p, "in", stream.String()))
		wantDriverFailure(t, p, func(*stream.Driver) {}, want)
	}
}

func TestRetractionsReachTopicsAsHeadersOrTombstones(t *testing.T) {
	p := stream.New("job")
	in := stream.From(p, "in", stream.String(), stream.Retractions())
	changes := stream.FlatMap(in, func(s string, emit func(string)) error { emit(s); return nil })
	changes.To("log", stream.String())
	changes.ToCompacted("latest", stream.String())
	d := stream.NewDriver(t, p, graphNoon)
	stream.SendRecord(d, "in", stream.String(), stream.Record[string]{Key: []byte("k"), Value: "v", Retraction: true})
	d.SendTombstone("in", []byte("k"))
	for topic, value := range map[string]string{"log": "v", "latest": ""} {
		if got := stream.Output(d, topic, stream.String()); len(got) != 1 || !got[0].Retraction || got[0].Value != value || len(got[0].Headers) > 0 {
			t.Errorf("%s got %+v", topic, got)
		}
	}
}

type unreadSource struct{}

func (unreadSource) Read(context.Context, []byte, func(stream.Record[int], []byte) error) error {
	return errors.New("the driver reads no source")
}

func TestCustomSourcesAndSinks(t *testing.T) {
	p := stream.New("job")
	var got []string
	stream.Map(stream.FromSource(p, "counter", unreadSource{}), strconv.Itoa).ToSink("list",
		stream.SinkFunc[string](func(_ context.Context, records []stream.Record[string]) error {
			for _, record := range records {
				got = append(got, record.Value+record.Time.Format(" 15:04"))
			}
			return nil
		}))
	d := stream.NewDriver(t, p, graphNoon)
	stream.Push(d, "counter", stream.Record[int]{Value: 1})
	stream.Push(d, "counter", stream.Record[int]{Value: 2, Time: graphNoon.Add(-time.Minute)})
	if want := []string{"1 12:00", "2 11:59"}; !reflect.DeepEqual(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func ExamplePipeline_Mermaid() {
	p := stream.New("shout")
	lines := stream.From(p, "lines", stream.String()).Rebalance("spread")
	stream.Map(lines, strings.ToUpper).ToSink(`"loud" <b>`, stream.SinkFunc[string](nil))
	chart, err := p.Mermaid()
	fmt.Print(chart, err)
	// Output:
	// flowchart TD
	//   subgraph stage1 ["stage 1"]
	//     n0["topic lines"]
	//   end
	//   subgraph stage2 ["stage 2"]
	//     n2["repartition spread"]
	//     n3["map"]
	//     n4["custom sink #34;loud#34; #60;b#62;"]
	//   end
	//   n0 -. round robin .-> n2
	//   n2 --> n3
	//   n3 --> n4
	// <nil>
}

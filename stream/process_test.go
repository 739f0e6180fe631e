package stream_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sillage-io/sillage/stream"
)

// beat is a device's sign of life, some seconds after graphNoon.
type beat struct {
	Device  string
	Seconds int
}

func (b beat) at() time.Time { return graphNoon.Add(time.Duration(b.Seconds) * time.Second) }

type beatContext = stream.Context[string, time.Time, string]

// silenceAlarm reports a device that is not heard from for 10 s.
func silenceAlarm(beats stream.Stream[beat]) {
	devices := stream.KeyBy(beats, "by-device", func(b beat) string { return b.Device }, stream.Parallelism(2))
	stream.Process(devices, "alarm", stream.Processor[string, beat, time.Time, string]{
		OnRecord: func(c *beatContext, r stream.Record[beat]) error {
			if due, found := c.State(); found {
				c.CancelTimer(stream.Timer{At: due})
			}
			c.SetState(r.Time.Add(10 * time.Second))
			c.SetTimer(stream.Timer{At: r.Time.Add(10 * time.Second)})
			return nil
		},
		OnTimer: func(c *beatContext, timer stream.Timer) error {
			c.Emit(fmt.Sprint(c.Key(), " ", timer.At.Sub(graphNoon)))
			c.ClearState()
			return nil
		},
	}).To("alarms", stream.String())
}

func alarmDriver(t *testing.T, options ...stream.SourceOption) *stream.Driver {
	p := stream.New("alarm")
	silenceAlarm(stream.From(p, "beats", stream.JSON[beat](), append([]stream.SourceOption{stream.EventTime(beat.at, 2*time.Second)}, options...)...))
	return stream.NewDriver(t, p, graphNoon)
}

func TestTimersFireByTheWatermarkAndSurviveARestart(t *testing.T) {
	d := alarmDriver(t)
	stream.Send(d, "beats", stream.JSON[beat](), beat{"a", 0}, beat{"b", 1}, beat{"a", 5})
	d.Restart()
	stream.Send(d, "beats", stream.JSON[beat](), beat{"c", 12})
	wantWritten(t, d, "alarms", stream.String())
	stream.Send(d, "beats", stream.JSON[beat](), beat{"c", 13})
	wantWritten(t, d, "alarms", stream.String(), "b 11s")
	d.SetWatermark("beats", graphNoon.Add(15*time.Second))
	wantWritten(t, d, "alarms", stream.String(), "a 15s")
	d.End()
	wantWritten(t, d, "alarms", stream.String(), "c 23s")
}

func TestARecordDatedFarAheadClosesNothing(t *testing.T) {
	d := alarmDriver(t)
	stream.Send(d, "beats", stream.JSON[beat](), beat{"a", 0}, beat{"b", 3601})
	wantWritten(t, d, "alarms", stream.String())
	stream.Send(d, "beats", stream.JSON[beat](), beat{"c", 3600})
	wantWritten(t, d, "alarms", stream.String(), "a 10s")
}

func TestTheWatermarkCanComeFromTheData(t *testing.T) {
	d := alarmDriver(t, stream.Watermarks(func(b beat) (time.Time, bool) { return b.at(), b.Device == "clock" }))
	stream.Send(d, "beats", stream.JSON[beat](), beat{"a", 0}, beat{"b", 100})
	wantWritten(t, d, "alarms", stream.String())
	stream.Send(d, "beats", stream.JSON[beat](), beat{"clock", 10})
	wantWritten(t, d, "alarms", stream.String(), "a 10s")
}

func TestTheWatermarkFollowsTheClockOnlyIfAsked(t *testing.T) {
	for name, test := range map[string]struct {
		options []stream.SourceOption
		want    []string
	}{
		"by default":      {nil, nil},
		"when idle":       {[]stream.SourceOption{stream.FollowClock()}, []string{"a 10s"}},
		"never idle":      {[]stream.SourceOption{stream.FollowClock(), stream.IdleAfter(0)}, nil},
		"processing time": {[]stream.SourceOption{stream.ProcessingTime()}, []string{"a 10s"}},
	} {
		t.Run(name, func(t *testing.T) {
			d := alarmDriver(t, test.options...)
			stream.Send(d, "beats", stream.JSON[beat](), beat{"a", 0})
			d.SetClock(graphNoon.Add(9 * time.Second))
			wantWritten(t, d, "alarms", stream.String())
			d.SetClock(graphNoon.Add(12 * time.Second))
			wantWritten(t, d, "alarms", stream.String(), test.want...)
		})
	}
}

func TestAQuietSourceHoldsTheWatermarkUntilItIsIdle(t *testing.T) {
	p := stream.New("alarm")
	busy := stream.From(p, "busy", stream.JSON[beat](), stream.EventTime(beat.at, 0), stream.IdleAfter(0))
	silenceAlarm(busy.Merge(stream.From(p, "quiet", stream.JSON[beat](), stream.EventTime(beat.at, 0))))
	d := stream.NewDriver(t, p, graphNoon)
	stream.Send(d, "busy", stream.JSON[beat](), beat{"a", 0}, beat{"b", 50})
	d.SetClock(graphNoon.Add(9 * time.Second))
	wantWritten(t, d, "alarms", stream.String())
	d.SetClock(graphNoon.Add(10 * time.Second))
	wantWritten(t, d, "alarms", stream.String(), "a 10s")
}

func TestStateExpiresAfterItsLastWrite(t *testing.T) {
	p := stream.New("count")
	beats := stream.From(p, "beats", stream.JSON[beat](), stream.EventTime(beat.at, 0))
	stream.Process(stream.KeyBy(beats, "by-device", func(b beat) string { return b.Device }), "count", stream.Processor[string, beat, int, int]{
		Expiry: 10 * time.Second,
		OnRecord: func(c *stream.Context[string, int, int], _ stream.Record[beat]) error {
			count, _ := c.State()
			c.SetState(count + 1)
			c.Emit(count + 1)
			return nil
		},
	}).To("counts", stream.JSON[int]())
	d := stream.NewDriver(t, p, graphNoon)
	stream.Send(d, "beats", stream.JSON[beat](), beat{"a", 0}, beat{"a", 8}, beat{"b", 17}, beat{"a", 17})
	d.Restart()
	stream.Send(d, "beats", stream.JSON[beat](), beat{"c", 27}, beat{"a", 27})
	wantWritten(t, d, "counts", stream.JSON[int](), 1, 2, 1, 3, 1, 1)
}

func TestRepeatingTimersFireOnTimeAndEndWithTheInput(t *testing.T) {
	p := stream.New("tick")
	beats := stream.From(p, "beats", stream.JSON[beat](), stream.EventTime(beat.at, 0))
	stream.Process(stream.KeyBy(beats, "k", func(b beat) string { return b.Device }), "tick", stream.Processor[string, beat, time.Time, string]{
		OnRecord: func(c *beatContext, _ stream.Record[beat]) error {
			c.SetTimer(stream.Timer{At: c.Now().Add(time.Second), ByClock: true, Tag: "clock"})
			c.SetTimer(stream.Timer{At: graphNoon.Add(time.Second), Tag: "event"})
			return nil
		},
		OnTimer: func(c *beatContext, timer stream.Timer) error {
			c.Emit(fmt.Sprint(timer.Tag, " ", c.Watermark().Sub(graphNoon)))
			timer.At = timer.At.Add(time.Second)
			c.SetTimer(timer)
			return nil
		},
	}).To("ticks", stream.String())
	d := stream.NewDriver(t, p, graphNoon)
	stream.Send(d, "beats", stream.JSON[beat](), beat{"a", 0}, beat{"a", 0})
	d.SetClock(graphNoon.Add(2 * time.Second))
	d.SetWatermark("beats", graphNoon.Add(2*time.Second))
	d.End()
	d.SetClock(graphNoon.Add(time.Minute))
	wantWritten(t, d, "ticks", stream.String(), "clock 0s", "clock 0s", "event 1s", "event 2s", "event 3s")
}

package stream_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/stream"
)

// play is a team's score, some seconds after windowNoon.
type play struct {
	Team    string
	Seconds float64
	Points  int
	Last    bool
}

var windowNoon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func afterNoon(seconds float64) time.Time {
	return windowNoon.Add(time.Duration(seconds * float64(time.Second)).Round(time.Millisecond))
}

func (p play) at() time.Time { return afterNoon(p.Seconds) }
func (p play) team() string  { return p.Team }
func (p play) points() int   { return p.Points }
func (p play) last() bool    { return p.Last }

// playsByTeam leaves the watermark to the test.
func playsByTeam(p *stream.Pipeline, options ...stream.SourceOption) stream.Keyed[string, play] {
	options = append(options, stream.EventTime(play.at, 0), stream.Watermarks(func(play) (time.Time, bool) { return time.Time{}, false }))
	return stream.KeyBy(stream.From(p, "plays", stream.JSON[play](), options...), "by-team", play.team)
}

// game drives one aggregation of plays, and restarts it before each step.
type game[R any] struct {
	*stream.Driver
	t *testing.T
}

func gamePipeline[R any](w stream.Window, aggregator stream.Aggregator[play, R], options ...stream.SourceOption) *stream.Pipeline {
	p := stream.New("game")
	stream.Aggregate(playsByTeam(p, options...), "totals", w, aggregator).To("totals", stream.JSON[stream.Pane[string, R]]())
	return p
}

func newGame[R any](t *testing.T, w stream.Window, aggregator stream.Aggregator[play, R], options ...stream.SourceOption) game[R] {
	t.Helper()
	return game[R]{stream.NewDriver(t, gamePipeline(w, aggregator, options...), windowNoon), t}
}

func sumGame(t *testing.T, w stream.Window, options ...stream.SourceOption) game[int] {
	t.Helper()
	return newGame(t, w, stream.Sum(play.points), options...)
}

func (g game[R]) send(p play, retraction bool) {
	g.t.Helper()
	g.Restart()
	stream.SendRecord(g.Driver, "plays", stream.JSON[play](), stream.Record[play]{Value: p, Retraction: retraction})
}

func (g game[R]) score(seconds float64, points int) {
	g.t.Helper()
	g.send(play{Team: "red", Seconds: seconds, Points: points}, false)
}

func (g game[R]) scoreLast(seconds float64, points int) {
	g.t.Helper()
	g.send(play{Team: "red", Seconds: seconds, Points: points, Last: true}, false)
}

func (g game[R]) retract(seconds float64, points int) {
	g.t.Helper()
	g.send(play{Team: "red", Seconds: seconds, Points: points}, true)
}

func (g game[R]) watermark(seconds float64) {
	g.t.Helper()
	g.Restart()
	g.SetWatermark("plays", afterNoon(seconds))
}

func (g game[R]) clock(seconds float64) {
	g.t.Helper()
	g.Restart()
	g.SetClock(afterNoon(seconds))
}

// want compares the new panes, each written as its bounds in seconds, timing and value. A minus marks a retraction.
func (g game[R]) want(want string) {
	g.t.Helper()
	var got []string
	for _, record := range stream.Output(g.Driver, "totals", stream.JSON[stream.Pane[string, R]]()) {
		pane, text := record.Value, ""
		if record.Retraction {
			text = "-"
		}
		if !pane.End.IsZero() {
			text += fmt.Sprintf("[%v,%v) ", pane.Start.Sub(windowNoon).Seconds(), pane.End.Sub(windowNoon).Seconds())
		}
		got = append(got, fmt.Sprintf("%s%s %v", text, pane.Timing, pane.Value))
	}
	if got := strings.Join(got, "; "); got != want {
		g.t.Fatalf("the panes are %q, want %q", got, want)
	}
}

func (g game[R]) wantLate(want int64) {
	g.t.Helper()
	if late, _ := g.Dropped(); late != want {
		g.t.Fatalf("%d records are late, want %d", late, want)
	}
}

func (g game[R]) wantState(want map[string]int) {
	g.t.Helper()
	if got := stream.WindowState(g.Driver); !maps.Equal(got, want) {
		g.t.Fatalf("the state has the keys %v, want %v", got, want)
	}
}

// The figures are those of the running example in Streaming Systems, by Akidau, Chernyak and Lax.
func TestTheBooksExampleComesOutPaneForPane(t *testing.T) {
	t.Parallel()
	mmss := func(n int) float64 { return float64(n/100*60 + n%100) }
	script := []struct{ clock, points, at, watermark int }{
		{clock: 4_59, points: 5, at: 26},
		{clock: 5_39, points: 7, at: 2_24},
		{clock: 6_00, watermark: 2_00},
		{clock: 6_13, points: 3, at: 3_39},
		{clock: 6_39, points: 4, at: 4_19},
		{clock: 7_06, points: 8, at: 3_06},
		{clock: 7_19, points: 3, at: 6_39},
		{clock: 7_30, watermark: 4_00},
		{clock: 7_40, watermark: 6_00},
		{clock: 8_19, points: 9, at: 1_25},
		{clock: 8_39, points: 8, at: 7_26},
		{clock: 9_00, points: 1, at: 7_46},
		{clock: 9_30, watermark: 8_30},
	}
	fixed := stream.Fixed(2 * time.Minute)
	eager := fixed.Early(stream.After(time.Minute)).Late(stream.AfterCount(1)).Lateness(time.Hour)
	for _, c := range []struct {
		name   string
		window stream.Window
		batch  bool
		want   [4]string
	}{
		{"as a batch", fixed, true, [4]string{"O14", "O18", "O4", "O12"}},
		{"watermark only", fixed, false, [4]string{"O5", "O18", "O4", "O12"}},
		{"accumulating", eager, false, [4]string{"E5 O5 L14", "E10 O18", "E4 O4", "E3 O12"}},
		{"discarding", eager.Discarding(), false, [4]string{"E5 O0 L9", "E10 O8", "E4 O0", "E3 O9"}},
		{"retracting", eager.Retracting(), false, [4]string{"E5 -E5 O5 -O5 L14", "E10 -E10 O18", "E4 -E4 O4", "E3 -E3 O12"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := sumGame(t, c.window)
			for _, step := range script {
				g.clock(mmss(step.clock))
				if step.points != 0 {
					g.score(mmss(step.at), step.points)
				} else if !c.batch {
					g.watermark(mmss(step.watermark))
				}
			}
			g.clock(mmss(10_00))
			g.End()
			var got [4]string
			for _, record := range stream.Output(g.Driver, "totals", stream.JSON[stream.Pane[string, int]]()) {
				pane, sign := record.Value, map[bool]string{true: "-"}[record.Retraction]
				i := pane.Start.Sub(windowNoon) / (2 * time.Minute)
				got[i] = strings.TrimSpace(fmt.Sprintf("%s %s%s%d", got[i], sign, strings.ToUpper(string(pane.Timing[:1])), pane.Value))
			}
			if got != c.want {
				t.Errorf("the panes are %q, want %q", got, c.want)
			}
			g.wantState(nil)
		})
	}
}

func TestAPaneIsWrittenWithItsKeyAndTheWindowsLastInstant(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		window stream.Window
		at     float64
		value  string
	}{
		{stream.Fixed(time.Minute), 59.999, `{"key":"red","start":"2026-03-01T12:00:00Z","end":"2026-03-01T12:01:00Z","value":3,"timing":"on-time"}`},
		{stream.Global(), 20, `{"key":"red","start":"0001-01-01T00:00:00Z","end":"0001-01-01T00:00:00Z","value":3,"timing":"on-time"}`},
	} {
		g := sumGame(t, c.window)
		g.clock(600)
		g.score(20, 1)
		g.score(10, 2)
		g.End()
		got := stream.Output(g.Driver, "totals", stream.String())
		if len(got) != 1 || string(got[0].Key) != "red" || !got[0].Time.Equal(afterNoon(c.at)) || got[0].Value != c.value {
			t.Errorf("got %+v, want %s at %v", got, c.value, c.at)
		}
	}
}

func TestAWindowHasOneCellAndOneTimerUntilItExpires(t *testing.T) {
	t.Parallel()
	g := sumGame(t, stream.Fixed(10*time.Second).Lateness(5*time.Second).LateTo("late"))
	g.score(0, 1)
	g.score(9.999, 2)
	g.watermark(9.999)
	g.want("")
	g.wantState(map[string]int{"windows": 1, "#event-timers": 1})
	g.watermark(10)
	g.want("[0,10) on-time 3")
	g.watermark(14.999)
	g.score(5, 4)
	g.score(-0.001, 100)
	g.want("[0,10) late 7")
	g.wantLate(1)
	g.wantState(map[string]int{"windows": 1, "#event-timers": 1})
	g.watermark(15)
	g.score(5, 200)
	g.want("")
	g.wantState(nil)
	late := stream.Output(g.Driver, "late", stream.JSON[play]())
	if len(late) != 2 || late[0].Value.Points != 100 || late[1].Value.Points != 200 || string(late[1].Key) != "red" {
		t.Errorf("the late records are %+v", late)
	}
}

func TestHoppingWindowsOverlapOrLeaveGaps(t *testing.T) {
	t.Parallel()
	g := sumGame(t, stream.Hopping(10*time.Second, 4*time.Second).Offset(-3*time.Second))
	g.score(2, 1)
	g.score(3, 2)
	g.watermark(7)
	g.want("[-7,3) on-time 1; [-3,7) on-time 3")
	g.score(6, 4)
	g.wantLate(1) // for one of its three windows
	g.End()
	g.want("[1,11) on-time 7; [5,15) on-time 4")

	g = sumGame(t, stream.Hopping(time.Second, 10*time.Second))
	g.score(0.999, 1)
	g.score(1, 2)
	g.watermark(20)
	g.score(5, 4)
	g.wantLate(0)
	g.want("[0,1) on-time 1")
}

func TestTriggersFireByCountClockAndPunctuation(t *testing.T) {
	t.Parallel()
	count, clock, last := stream.AfterCount(2), stream.After(10*time.Second), stream.When(play.last)
	for _, c := range []struct {
		name    string
		trigger stream.Trigger
		want    string
	}{
		{"count", count, "early 3; early 12; on-time 16"},
		{"clock", clock, "early 7; early 8; on-time 16"},
		{"punctuation", last, "early 7; on-time 24"},
		{"any", stream.AnyOf(count, clock, last), "early 3; early 4; early 8; on-time 16"},
		{"all", stream.AllOf(count, clock), "early 7; early 24"},
		{"nested", stream.AllOf(stream.AfterCount(4), stream.AnyOf(last, stream.After(time.Hour))), "early 15; on-time 16"},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := sumGame(t, stream.Global().Trigger(c.trigger).Discarding())
			g.score(0, 1)
			g.clock(9)
			g.score(0, 2)
			g.scoreLast(0, 4)
			g.clock(10)
			g.score(0, 8)
			g.clock(20)
			g.score(0, 16)
			g.End()
			g.want(c.want)
			g.wantState(nil)
		})
	}
}

func TestADiscardingCountWindowKeepsNothingBetweenPanes(t *testing.T) {
	t.Parallel()
	g := sumGame(t, stream.Global().Trigger(stream.AfterCount(2)).Discarding())
	g.score(0, 1)
	g.score(0, 2)
	g.want("early 3")
	g.wantState(nil)
}

func TestWhatALateTriggerLeavesFiresAtExpiry(t *testing.T) {
	t.Parallel()
	g := sumGame(t, stream.Fixed(10*time.Second).Late(stream.AfterCount(2)).Lateness(time.Minute))
	g.watermark(10)
	g.score(1, 1)
	g.want("")
	g.score(1, 2)
	g.score(1, 4)
	g.want("[0,10) late 3")
	g.watermark(70)
	g.want("[0,10) late 7")
}

func TestADelayOfZeroGathersTheRecordsOfOneRound(t *testing.T) {
	t.Parallel()
	p := stream.New("game")
	plays := stream.FlatMap(stream.From(p, "rounds", stream.JSON[int]()), func(n int, emit func(play)) error {
		for range n {
			emit(play{Team: "red"})
		}
		return nil
	})
	window := stream.Global().Trigger(stream.After(0)).Retracting()
	stream.Aggregate(stream.KeyBy(plays, "by-team", play.team), "totals", window, stream.Count[play]()).To("totals", stream.JSON[stream.Pane[string, int64]]())
	g := game[int64]{stream.NewDriver(t, p, windowNoon), t}
	stream.Send(g.Driver, "rounds", stream.JSON[int](), 3, 4)
	g.End()
	g.want("early 3; -early 3; early 7")
}

func TestSessionsMergeAndRetractWhatTheyReplace(t *testing.T) {
	t.Parallel()
	g := sumGame(t, stream.Sessions(10*time.Second).Lateness(time.Minute).Retracting())
	g.score(0, 1)
	g.score(10, 2) // exactly a gap apart
	g.watermark(30)
	g.want("[0,10) on-time 1; [10,20) on-time 2")
	g.score(5, 4)
	g.want("-[0,10) on-time 1; -[10,20) on-time 2; [0,20) late 7")
	g.wantState(map[string]int{"sessions": 1, "#event-timers": 1})
	g.score(28, 8)
	g.score(19, 16) // so the watermark has yet to reach its end
	g.want("")
	g.watermark(38)
	g.want("-[0,20) late 7; [0,38) on-time 31")
	g.watermark(98)
	g.wantState(nil)
}

func TestASessionThatGrowsReplacesItsPaneBeforeThatExpires(t *testing.T) {
	t.Parallel()
	g := sumGame(t, stream.Sessions(10*time.Second).Early(stream.When(play.last)).Retracting())
	g.scoreLast(0, 1)
	g.score(9, 2)
	g.want("[0,10) early 1")
	g.watermark(10)
	g.want("-[0,10) early 1; [0,19) early 3")
}

func TestARecordBehindTheWatermarkJoinsOnlyAnOpenSession(t *testing.T) {
	t.Parallel()
	g := sumGame(t, stream.Sessions(10*time.Second))
	g.score(0, 1)
	g.score(12, 2)
	g.watermark(20)
	g.score(9, 100)
	g.wantLate(1)
	g.score(13, 4)
	g.End()
	g.want("[0,10) on-time 1; [12,23) on-time 6")
}

func TestAClosingValueEndsOrSplitsItsSession(t *testing.T) {
	t.Parallel()
	g := sumGame(t, stream.SessionsUntil(10*time.Second, play.last).Lateness(time.Minute).Retracting())
	g.score(0, 1)
	g.score(4, 2)
	g.scoreLast(6, 4)
	g.score(6, 8) // at the same instant, so before it
	g.score(7, 16)
	g.watermark(6.001)
	g.want("[0,6.001) on-time 15")
	g.scoreLast(2, 32)
	g.want("-[0,6.001) on-time 15; [0,2.001) late 33; [4,6.001) late 14")
	g.End()
	g.want("[7,17) on-time 16")
	g.wantState(nil)
}

func TestALongSessionSplitsWhole(t *testing.T) {
	t.Parallel()
	g := sumGame(t, stream.SessionsUntil(10*time.Second, play.last))
	for i := range 600 {
		stream.Send(g.Driver, "plays", stream.JSON[play](), play{Team: "red", Seconds: float64(i), Points: 1})
	}
	g.scoreLast(255.5, 0)
	g.End()
	g.want("[0,255.501) on-time 256; [256,609) on-time 344")
	g.wantState(nil)
}

func TestAWindowThatIsEmptiedWithdrawsItsPane(t *testing.T) {
	t.Parallel()
	eager := stream.Fixed(10 * time.Second).Early(stream.AfterCount(1))
	for want, window := range map[string]stream.Window{
		"": stream.Fixed(10 * time.Second),
		"[0,10) early 1; [0,10) early 3; [0,10) early 2; -[0,10) early 2":                                   eager,
		"[0,10) early 1; -[0,10) early 1; [0,10) early 3; -[0,10) early 3; [0,10) early 2; -[0,10) early 2": eager.Retracting(),
	} {
		g := sumGame(t, window, stream.Retractions())
		g.score(1, 1)
		g.score(2, 2)
		g.retract(1, 1)
		g.retract(2, 2)
		g.wantState(nil)
		g.End()
		g.want(want)
	}
}

func TestALateRetractionIsMarkedInTheLateTopic(t *testing.T) {
	t.Parallel()
	g := sumGame(t, stream.Fixed(time.Second).LateTo("late"), stream.Retractions())
	g.watermark(5)
	g.retract(1, 1)
	if late := stream.Output(g.Driver, "late", stream.JSON[play]()); len(late) != 1 || !late[0].Retraction {
		t.Errorf("the late records are %+v", late)
	}
}

func TestARedeployCanChangeTriggersAndLatenessButReopensNoWindow(t *testing.T) {
	t.Parallel()
	fixed, sum := stream.Fixed(10*time.Second), stream.Sum(play.points)
	g := sumGame(t, fixed.Early(stream.After(time.Second)))
	g.score(1, 1)
	g.score(11, 2)
	g.watermark(10)
	g.want("[0,10) on-time 1")

	stream.RedeployWindows(g.Driver, gamePipeline(fixed.Lateness(time.Hour), sum), "plays")
	g.clock(5)
	g.score(2, 100)
	g.wantLate(1)
	g.watermark(30)
	g.score(12, 4)
	g.want("[10,20) on-time 2; [10,20) late 6")

	stream.RedeployWindows(g.Driver, gamePipeline(fixed, sum), "plays")
	g.score(12, 200)
	g.wantLate(1)
	g.End()
	g.want("")
	g.wantState(nil)
}

func TestTheLayoutChangesOnlyWithTheMeaningOfTheState(t *testing.T) {
	t.Parallel()
	layout := func(w stream.Window, a stream.Aggregator[play, int], options ...stream.SourceOption) string {
		return fmt.Sprint(stream.WindowLayout(stream.Aggregate(playsByTeam(stream.New("game"), options...), "totals", w, a)))
	}
	custom := func(name string) stream.Aggregator[play, int] {
		return stream.Custom(stream.Fold[play, int, int]{Name: name})
	}
	minute, sum := stream.Fixed(time.Minute), stream.Sum(play.points)
	base := layout(minute, sum)
	if same := layout(minute.Offset(time.Hour).Early(stream.AfterCount(1)).Lateness(time.Hour).LateTo("late"), sum); same != base {
		t.Errorf("%s differs from %s", same, base)
	}
	seen := map[string]bool{}
	for _, other := range []string{
		base, layout(stream.Fixed(time.Hour), sum), layout(minute.Offset(time.Second), sum), layout(stream.Hopping(time.Minute, time.Second), sum),
		layout(stream.Sessions(time.Minute), sum), layout(stream.SessionsUntil(time.Minute, play.last), sum), layout(stream.Global(), sum),
		layout(minute.Discarding(), sum), layout(minute.Retracting(), sum), layout(minute, custom("a")), layout(minute, custom("b")),
		layout(minute, stream.Min(play.points)), layout(minute, stream.Max(play.points)), layout(minute, stream.Max(play.points), stream.Retractions()),
	} {
		if seen[other] {
			t.Errorf("two steps have the layout %s", other)
		}
		seen[other] = true
	}
}

func TestMistakesInAWindowAreNamed(t *testing.T) {
	t.Parallel()
	minute, once, retracted := stream.Fixed(time.Minute), stream.AfterCount(1), stream.Retractions()
	sum := func(w stream.Window, options ...stream.SourceOption) *stream.Pipeline {
		return gamePipeline(w, stream.Sum(play.points), options...)
	}
	var punctuations []stream.Trigger
	for range 65 {
		punctuations = append(punctuations, stream.When(play.last))
	}
	type hidden struct{ n int }
	bare := stream.Custom(stream.Fold[play, hidden, int]{
		Name: "bare", Add: func(*hidden, play) error { return nil }, Result: func(h *hidden) (int, error) { return h.n, nil },
	})
	for want, p := range map[string]*stream.Pipeline{
		"must come from Fixed":                     sum(stream.Window{}),
		"size of 0s must be at least 1ms":          sum(stream.Fixed(0)),
		"size of 60ns must be whole milliseconds":  sum(stream.Fixed(60)),
		"hop of -1s must be at least 1ms":          sum(stream.Hopping(time.Second, -time.Second)),
		"in 86400 at once, and the limit is 10000": sum(stream.Hopping(24*time.Hour, time.Second)),
		"gap of 0s":       sum(stream.Sessions(0)),
		"lateness of -1s": sum(minute.Lateness(-time.Second)),
		"only fixed and hopping windows have an Offset": sum(stream.Global().Offset(time.Second)),
		"no record is late for the global window":       sum(stream.Global().Lateness(time.Second)),
		"cannot fire without a Lateness":                sum(minute.Late(once)),
		"takes the place of Early and Late":             sum(minute.Early(once).Trigger(once)),
		"must come from After":                          sum(minute.Early(stream.Trigger{})),
		"AfterCount(0)":                                 sum(minute.Early(stream.AfterCount(0))),
		"After(-1s)":                                    sum(minute.Early(stream.After(-time.Second))),
		"AllOf needs a trigger":                         sum(minute.Early(stream.AllOf())),
		"more than 64 of When":                          sum(minute.Early(stream.AnyOf(punctuations...))),
		"When is given a func(int) bool":                sum(minute.Early(stream.When(func(int) bool { return true }))),
		"SessionsUntil is given no function":            sum(stream.SessionsUntil[play](time.Second, nil)),
		"SessionsUntil cannot be Discarding":            sum(stream.SessionsUntil(time.Second, play.last).Discarding()),
		`the topic name "no good"`:                      sum(minute.LateTo("no good")),
		"which sessions cannot take":                    sum(stream.Sessions(time.Second), retracted),
		"which a Discarding window cannot take":         sum(minute.Discarding(), retracted),
		"must come from Count":                          gamePipeline(minute, stream.Aggregator[play, int]{}),
		"(approximate distinct count) cannot take":      gamePipeline(minute, stream.ApproxDistinct(play.team), retracted),
		"(approximate quantiles) cannot take":           gamePipeline(minute, stream.ApproxQuantiles(play.points, 0.5), retracted),
		"from 0 to 1, and is given [95]":                gamePipeline(minute, stream.ApproxQuantiles(play.points, 95)),
		"Top is asked for 0 values":                     gamePipeline(minute, stream.Top(0, morePoints)),
		"needs a Name, an Add and a Result":             gamePipeline(minute, stream.Custom(stream.Fold[play, int, int]{})),
		"(custom: bare) has no Merge":                   gamePipeline(stream.Sessions(time.Second), bare),
		"(custom: bare) cannot take a value back":       gamePipeline(minute, bare, retracted),
		"field n is not exported":                       gamePipeline(minute, bare),
	} {
		wantDriverFailure(t, p, func(*stream.Driver) {}, want)
	}
}

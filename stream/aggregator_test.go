package stream_test

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/stream"
)

func morePoints(a, b play) int { return cmp.Compare(a.Points, b.Points) }

func (p play) half() float64 { return float64(p.Points) / 2 }

// wantOfMergedSessions puts the points 3, 9, 9, -4 and 1 in two sessions, which the last merges.
func wantOfMergedSessions[R any](t *testing.T, aggregator stream.Aggregator[play, R], want string) {
	t.Helper()
	g := newGame(t, stream.Sessions(10*time.Second), aggregator)
	g.score(16, 9)
	g.score(0, 3)
	g.score(1, 9)
	g.score(15, -4)
	g.score(8, 1)
	g.End()
	g.want("[0,26) on-time " + want)
}

func TestEachAggregatorMergesAndSurvivesRestarts(t *testing.T) {
	t.Parallel()
	wantOfMergedSessions(t, stream.Count[play](), "5")
	wantOfMergedSessions(t, stream.Sum(play.points), "18")
	wantOfMergedSessions(t, stream.Sum(play.half), "9")
	wantOfMergedSessions(t, stream.Mean(play.points), "3.6")
	wantOfMergedSessions(t, stream.Mean(func(p play) int { return -p.Points }), "-3.6")
	wantOfMergedSessions(t, stream.Mean(play.half), "1.8")
	wantOfMergedSessions(t, stream.Min(play.points), "-4")
	wantOfMergedSessions(t, stream.Max(play.half), "4.5")
	wantOfMergedSessions(t, stream.Max(func(p play) time.Duration { return p.at().Sub(windowNoon) }), "16s")
	wantOfMergedSessions(t, stream.Min(func(p play) string { return strings.Repeat("a", p.Points+4) }), "")
	wantOfMergedSessions(t, stream.Top(3, morePoints), "[{red 1 9 false} {red 16 9 false} {red 0 3 false}]")
	wantOfMergedSessions(t, stream.Top(1, morePoints), "[{red 1 9 false}]")
	wantOfMergedSessions(t, stream.ApproxDistinct(play.points), "4")
}

// wantAfterRetractions scores 9, 9, 3 and -4, and retracts -4 and one 9.
func wantAfterRetractions[R any](t *testing.T, aggregator stream.Aggregator[play, R], want string) {
	t.Helper()
	g := newGame(t, stream.Global(), aggregator, stream.Retractions())
	for _, points := range []int{9, 9, 3, -4} {
		g.score(0, points)
	}
	g.retract(0, -4)
	g.retract(0, 9)
	g.End()
	g.want("on-time " + want)
}

func TestEachExactAggregatorHonoursRetractions(t *testing.T) {
	t.Parallel()
	wantAfterRetractions(t, stream.Count[play](), "2")
	wantAfterRetractions(t, stream.Sum(play.points), "12")
	wantAfterRetractions(t, stream.Mean(play.half), "3")
	wantAfterRetractions(t, stream.Min(play.points), "3")
	wantAfterRetractions(t, stream.Max(play.points), "9")
	wantAfterRetractions(t, stream.Top(2, morePoints), "[{red 0 9 false} {red 0 3 false}]")
}

func TestSumsDoNotDependOnWhatTheyPassThrough(t *testing.T) {
	t.Parallel()
	whole := sumGame(t, stream.Global())
	for _, points := range []int{math.MaxInt, math.MaxInt, 5, -math.MaxInt, -math.MaxInt} {
		whole.score(0, points)
	}
	whole.End()
	whole.want("on-time 5")

	float := newGame(t, stream.Global(), stream.Sum(play.half), stream.Retractions())
	float.score(0, 1)
	float.score(0, 1<<60)
	float.retract(0, 1<<60)
	float.End()
	float.want("on-time 0.5")
}

func TestSketchesAreAsCloseAsTheySay(t *testing.T) {
	t.Parallel()
	const n = 40_000
	p := stream.New("sketches")
	numbers := stream.FlatMap(stream.From(p, "from", stream.JSON[int](), stream.IngestionTime(time.Hour)), func(from int, emit func(int)) error {
		for i := range n / 2 {
			emit(from + i)
		}
		return nil
	})
	keyed := stream.KeyBy(numbers, "all", func(int) string { return "all" }, stream.AlreadyPartitioned())
	self, sessions := func(n int) int { return n }, stream.Sessions(10*time.Second)
	distinct := keepRecords(stream.Aggregate(keyed, "distinct", sessions, stream.ApproxDistinct(self)))
	quantiles := keepRecords(stream.Aggregate(keyed, "quantiles", sessions, stream.ApproxQuantiles(self, 0, 0.5, 1)))
	d := stream.NewDriver(t, p, afterNoon(60))
	for _, part := range []struct{ from, seconds int }{{1, 0}, {1 + n/2, 16}, {1 + n/4, 8}} {
		stream.SendRecord(d, "from", stream.JSON[int](), stream.Record[int]{Value: part.from, Time: afterNoon(float64(part.seconds))})
		d.Restart()
	}
	d.End()
	if len(*distinct) != 1 || math.Abs(float64((*distinct)[0].Value.Value)/n-1) > 0.025 {
		t.Errorf("the distinct count is %+v, want about %d", *distinct, n)
	}
	for i, want := range []float64{1, n / 2, n} {
		if got := (*quantiles)[0].Value.Value[i]; math.Abs(got/want-1) > 0.0101 {
			t.Errorf("quantile %d is %v, want about %v", i, got, want)
		}
	}
}

func TestAResultDoesNotChangeAfterItIsEmitted(t *testing.T) {
	t.Parallel()
	p := stream.New("game")
	records := keepRecords(stream.Aggregate(playsByTeam(p), "top", stream.Global().Trigger(stream.AfterCount(1)), stream.Top(1, morePoints)))
	stream.Send(stream.NewDriver(t, p, windowNoon), "plays", stream.JSON[play](), play{Points: 1}, play{Points: 2})
	if len(*records) != 2 || (*records)[0].Value.Value[0].Points != 1 || (*records)[1].Value.Value[0].Points != 2 {
		t.Errorf("the panes are %+v", *records)
	}
}

func TestOnlyCountAndSumHaveAPaneOfNothing(t *testing.T) {
	t.Parallel()
	window := stream.Fixed(time.Second).Early(stream.AfterCount(1)).Discarding()
	count, least := newGame(t, window, stream.Count[play]()), newGame(t, window, stream.Min(play.points))
	count.score(0, 7)
	count.End()
	count.want("[0,1) early 1; [0,1) on-time 0")
	least.score(0, 7)
	least.End()
	least.want("[0,1) early 7")
}

func TestWhatCannotBeAggregatedIsABadRecord(t *testing.T) {
	t.Parallel()
	inverse := func(p play) float64 { return 1 / float64(p.Points) }
	root := func(p play) float64 { return math.Sqrt(float64(p.Points)) }
	small := func(p play) int8 { return int8(p.Points) }
	huge := func(play) float64 { return math.MaxFloat64 }
	global, retracted := stream.Global(), stream.Retractions()
	for _, c := range []struct {
		want          string
		pipeline      *stream.Pipeline
		add, withdraw []int
	}{
		{"its value is +Inf", gamePipeline(global, stream.Mean(inverse)), []int{0}, nil},
		{"its value is NaN", gamePipeline(global, stream.ApproxQuantiles(root, 0.5)), []int{-1}, nil},
		{"no place in an order", gamePipeline(global, stream.Max(root)), []int{-1}, nil},
		{`key "red": the sum, about 200, does not fit in the type int8`, gamePipeline(global, stream.Sum(small)), []int{100, 100}, nil},
		{"too large", gamePipeline(global, stream.Sum(huge)), []int{1, 1}, nil},
		{"does not hold", gamePipeline(global, stream.Count[play](), retracted), nil, []int{1}},
		{"does not hold", gamePipeline(global, stream.Max(play.points), retracted), []int{1}, []int{2}},
	} {
		wantDriverFailure(t, c.pipeline, func(d *stream.Driver) {
			g := game[int]{d, t}
			for _, points := range c.add {
				g.score(0, points)
			}
			for _, points := range c.withdraw {
				g.retract(0, points)
			}
			g.End()
		}, `window "totals": bad record`, c.want)
	}
}

func TestASkippedRecordLeavesNoTraceInAWindow(t *testing.T) {
	t.Parallel()
	positive := stream.Custom(stream.Fold[play, int, int]{
		Name: "positive",
		Add: func(sum *int, p play) error {
			if p.Points < 0 {
				return errors.New("negative points")
			}
			*sum += p.Points
			return nil
		},
		Merge:  func(sum, later *int) error { *sum += *later; return nil },
		Result: func(sum *int) (int, error) { return *sum, nil },
	})
	for want, window := range map[string]stream.Window{
		"[-5,5) on-time 1; [0,10) on-time 1": stream.Hopping(10*time.Second, 5*time.Second),
		"[0,10) on-time 1":                   stream.SessionsUntil(10*time.Second, play.last),
	} {
		p := gamePipeline(window, positive)
		p.SkipBadRecords(nil)
		g := game[int]{stream.NewDriver(t, p, windowNoon), t}
		g.score(0, 1)
		g.score(100, -1)
		g.scoreLast(7, -1)
		if _, bad := g.Dropped(); bad != 1 {
			t.Errorf("one record was counted as %d bad ones", bad)
		}
		g.End()
		g.want(want)
		g.wantState(nil)
	}
}

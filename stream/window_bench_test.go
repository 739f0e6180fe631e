package stream_test

import (
	"cmp"
	"strconv"
	"testing"
	"time"

	"github.com/sillage-io/sillage/stream"
)

// benchmarkWindow times a record's way through KeyBy and Aggregate, with state in memory. A commit has 10,000 records
// of 1,000 keys, and a second of event time. Each key lives for ten commits.
func benchmarkWindow[R any](b *testing.B, w stream.Window, aggregator stream.Aggregator[int, R]) {
	const perCommit, keys = 10_000, 1_000
	p := stream.New("bench")
	numbers := stream.FlatMap(stream.From(p, "seconds", stream.JSON[int](), stream.ProcessingTime()), func(second int, emit func(int)) error {
		for n := second * perCommit; n < min(b.N, (second+1)*perCommit); n++ {
			emit(n)
		}
		return nil
	})
	keyed := stream.KeyBy(numbers, "by-key", func(n int) int { return n%keys + n/(10*perCommit)*keys }, stream.AlreadyPartitioned())
	panes := 0
	stream.Map(stream.Aggregate(keyed, "bench", w, aggregator), func(stream.Pane[int, R]) int { panes++; return 0 })
	d := stream.NewDriver(b, p, windowNoon)
	b.ReportAllocs()
	b.ResetTimer()
	for second := 0; second*perCommit < b.N; second++ {
		d.SetClock(afterNoon(float64(second)))
		stream.Send(d, "seconds", stream.String(), strconv.Itoa(second))
	}
	d.End()
	b.ReportMetric(float64(panes)/float64(b.N), "panes/op")
}

func BenchmarkWindows(b *testing.B) {
	for _, c := range []struct {
		name   string
		window stream.Window
	}{
		{"fixed", stream.Fixed(10 * time.Second)},
		{"hopping", stream.Hopping(10*time.Second, 2*time.Second)},
		{"sessions", stream.Sessions(10 * time.Second)},
		{"sessions-until", stream.SessionsUntil(10*time.Second, func(int) bool { return false })},
		{"global", stream.Global().Trigger(stream.After(0)).Retracting()},
	} {
		b.Run(c.name, func(b *testing.B) { benchmarkWindow(b, c.window, stream.Count[int]()) })
	}
}

func BenchmarkAggregators(b *testing.B) {
	fixed, scramble := stream.Fixed(10*time.Second), func(n int) int { return n * 7919 % 100_003 }
	b.Run("sum", func(b *testing.B) { benchmarkWindow(b, fixed, stream.Sum(scramble)) })
	b.Run("max", func(b *testing.B) { benchmarkWindow(b, fixed, stream.Max(scramble)) })
	b.Run("top", func(b *testing.B) {
		benchmarkWindow(b, fixed, stream.Top(10, func(a, b int) int { return cmp.Compare(scramble(a), scramble(b)) }))
	})
	b.Run("distinct", func(b *testing.B) { benchmarkWindow(b, fixed, stream.ApproxDistinct(scramble)) })
	b.Run("quantiles", func(b *testing.B) { benchmarkWindow(b, fixed, stream.ApproxQuantiles(scramble, 0.5, 0.99)) })
}

package stream

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/axiomhq/hyperloglog"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/fold"
	"github.com/sillage-io/sillage/stream/internal/window"
)

// maxTop bounds the values in a result of Top.
const maxTop = 10_000

// Aggregator turns the values T of a window into a result R, for [Aggregate].
type Aggregator[T, R any] struct {
	bind func(*aggregation[T]) func(*flow.Step, window.Config[T, R])
}

// bindFold checks that a fold can do what the step needs. kind is stored in manifests. Each task calls newFold once.
func bindFold[T, A, R any](site *aggregation[T], kind string, newFold func() fold.Fold[T, A, R]) func(*flow.Step, window.Config[T, R]) {
	site.layout["aggregate"] = kind
	sample := newFold()
	if site.retracted && sample.Retract == nil {
		site.refuse("its input has retractions, and the aggregator (%s) cannot take a value back", kind)
	}
	if site.merged && sample.Merge == nil {
		site.refuse("sessions merge, and the aggregator (%s) has no Merge", kind)
	}
	return func(step *flow.Step, config window.Config[T, R]) { window.Build(step, config, newFold()) }
}

// plainAggregator is for a fold that has no memory of its own, so that tasks can share it.
func plainAggregator[T, A, R any](kind string, f fold.Fold[T, A, R]) Aggregator[T, R] {
	return Aggregator[T, R]{func(site *aggregation[T]) func(*flow.Step, window.Config[T, R]) {
		return bindFold(site, kind, func() fold.Fold[T, A, R] { return f })
	}}
}

// Number is an integer or floating-point type.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Count counts values.
func Count[T any]() Aggregator[T, int64] { return plainAggregator("count", fold.Count[T]()) }

// Sum adds numbers. A value that is NaN or infinite is a bad record, and so is a pane whose sum N cannot hold.
func Sum[T any, N Number](of func(T) N) Aggregator[T, N] {
	if fold.IsFloat[N]() {
		return plainAggregator("sum of floats", fold.FloatSum(of))
	}
	return plainAggregator("sum of integers", fold.IntegerSum(of))
}

// Mean averages numbers. A value that is NaN or infinite is a bad record.
func Mean[T any, N Number](of func(T) N) Aggregator[T, float64] {
	if fold.IsFloat[N]() {
		return plainAggregator("mean of floats", fold.FloatMean(of))
	}
	return plainAggregator("mean of integers", fold.IntegerMean(of))
}

// Min finds the least value. NaN is a bad record. If the input has retractions, a window keeps all its distinct values.
func Min[T any, V cmp.Ordered](of func(T) V) Aggregator[T, V] { return extreme("min", of, 1) }

// Max is [Min] for the greatest value.
func Max[T any, V cmp.Ordered](of func(T) V) Aggregator[T, V] { return extreme("max", of, -1) }

func extreme[T any, V cmp.Ordered](kind string, of func(T) V, sign int) Aggregator[T, V] {
	return Aggregator[T, V]{func(site *aggregation[T]) func(*flow.Step, window.Config[T, V]) {
		values := rankedValues(site, codecFor[V](site.pipeline, site.name, "accumulator"))
		return bindFold(site, kind, func() fold.Fold[T, fold.Ranking[V], V] { return fold.Extreme(of, sign, values) })
	}}
}

func rankedValues[T, V any](site *aggregation[T], codec Codec[V]) fold.Values[V] {
	site.layout["accumulator"] = "the leading values as " + codec.Name()
	if site.retracted {
		site.layout["accumulator"] = "all values as " + codec.Name()
	}
	return fold.Values[V]{Append: codec.Append, Decode: codec.Decode, KeepAll: site.retracted}
}

// Top finds the n greatest values, up to 10,000, greatest first. compare is as for [slices.SortFunc]; the values'
// encodings break ties. If the input has retractions, a window keeps all its distinct values.
func Top[T any](n int, compare func(a, b T) int) Aggregator[T, []T] {
	return Aggregator[T, []T]{func(site *aggregation[T]) func(*flow.Step, window.Config[T, []T]) {
		if n < 1 || n > maxTop {
			site.refuse("Top is asked for %d values, and can find from 1 to %d", n, maxTop)
		}
		values := rankedValues(site, site.values)
		return bindFold(site, fmt.Sprintf("top %d", n), func() fold.Fold[T, fold.Ranking[T], []T] { return fold.Top(n, compare, values) })
	}}
}

// ApproxDistinct estimates how many different values there are, with a standard error of 0.8% in about 16 KiB a window
// (HyperLogLog). It cannot take retractions.
func ApproxDistinct[T, V any](of func(T) V) Aggregator[T, int64] {
	return Aggregator[T, int64]{func(site *aggregation[T]) func(*flow.Step, window.Config[T, int64]) {
		codec := codecFor[V](site.pipeline, site.name, "distinct values")
		site.layout["accumulator"] = "hashes of " + codec.Name()
		encode := func(dst []byte, value T) ([]byte, error) { return codec.Append(dst, of(value)) }
		return bindFold(site, "approximate distinct count", func() fold.Fold[T, *hyperloglog.Sketch, int64] { return fold.Distinct(encode) })
	}}
}

// ApproxQuantiles estimates the value at each quantile, from 0 to 1, to within 1% of it (DDSketch). A value that is NaN
// or infinite is a bad record. It cannot take retractions.
func ApproxQuantiles[T any, N Number](of func(T) N, quantiles ...float64) Aggregator[T, []float64] {
	quantiles = slices.Clone(quantiles)
	return Aggregator[T, []float64]{func(site *aggregation[T]) func(*flow.Step, window.Config[T, []float64]) {
		inRange := func(q float64) bool { return q >= 0 && q <= 1 }
		if len(quantiles) == 0 || slices.ContainsFunc(quantiles, func(q float64) bool { return !inRange(q) }) {
			site.refuse("ApproxQuantiles needs quantiles from 0 to 1, and is given %v", quantiles)
		}
		return bindFold(site, "approximate quantiles", func() fold.Fold[T, *ddsketch.DDSketch, []float64] { return fold.Quantiles(of, quantiles) })
	}}
}

// Fold describes an aggregation of the program's own, for [Custom]. Each window has an accumulator A, which starts as
// the zero value and is changed in place. It is stored by the default rule of [WithCodec].
type Fold[T, A, R any] struct {
	// Name stands for what the accumulator means. A job refuses to read its stored state under another name.
	Name string
	// Add takes a value in. An error makes the record a bad one, and must leave the accumulator as it was.
	Add func(acc *A, value T) error
	// Retract takes out a value that Add took in, with errors as for Add. Only an input with retractions needs it.
	Retract func(acc *A, value T) error
	// Merge takes in the accumulator of a later session, which is not used again. An error stops the job. Only sessions need it.
	Merge func(acc, later *A) error
	// Result is never asked of an empty accumulator. It must copy any slice or map that a later call could change.
	// An error makes the pane a bad record.
	Result func(acc *A) (R, error)
}

// Custom makes an aggregator of the program's own.
func Custom[T, A, R any](f Fold[T, A, R]) Aggregator[T, R] {
	return Aggregator[T, R]{func(site *aggregation[T]) func(*flow.Step, window.Config[T, R]) {
		if f.Name == "" || f.Add == nil || f.Result == nil {
			site.refuse("its Fold needs a Name, an Add and a Result")
		}
		codec := codecFor[A](site.pipeline, site.name, "accumulator")
		site.layout["accumulator"] = codec.Name()
		return plainAggregator("custom: "+f.Name, fold.Fold[T, A, R]{
			Add: f.Add, Retract: f.Retract, Merge: f.Merge, Decode: codec.Decode,
			Result: func(acc *A, _ int64) (R, error) { return f.Result(acc) },
			Append: func(dst []byte, acc *A) ([]byte, error) { return codec.Append(dst, *acc) },
		}).bind(site)
	}}
}

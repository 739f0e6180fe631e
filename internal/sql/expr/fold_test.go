package expr_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/value"
)

func foldOf(t *testing.T, of value.Type, retracts bool, names ...string) expr.Fold {
	t.Helper()
	fold := expr.Fold{Retracts: retracts, MaxKeptBytes: 1 << 20}
	for _, name := range names {
		args := []*expr.Expr{expr.Ref(&expr.Column{Name: "x", Type: of})}
		name, distinct := strings.CutSuffix(name, " DISTINCT")
		if name == "APPROX_PERCENTILE" {
			args = append(args, expr.Const(value.OfDouble(0.9), value.DoubleType))
		}
		call, err := expr.NewAggregate(name, args, distinct, nil)
		check(t, err)
		fold.Calls = append(fold.Calls, call)
	}
	return fold
}

var check = expect.NoError

// totalsOf adds values, and then stores and reads the totals.
func totalsOf(t *testing.T, fold expr.Fold, values []value.Value) *expr.Totals {
	t.Helper()
	var totals, stored expr.Totals
	for _, v := range values {
		check(t, fold.Add(&totals, slices.Repeat(value.Row{v}, len(fold.Calls))))
	}
	data, err := totals.AppendBinary(nil)
	check(t, err)
	check(t, stored.UnmarshalBinary(data))
	return &stored
}

func resultOf(t *testing.T, fold expr.Fold, totals *expr.Totals) value.Row {
	t.Helper()
	row, err := fold.Result(totals)
	check(t, err)
	return row
}

func TestMergingAndRetractingGiveTheResultOfTheRowsThatStand(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	for round := range 200 {
		of, draw := value.BigIntType, func() value.Value { return value.OfInt(random.Int64N(9) - 4) }
		if round%2 == 0 {
			of, draw = value.DoubleType, func() value.Value { return value.OfDouble(float64(random.Int64N(9)-4) / 4) }
		}
		values := make([]value.Value, 2+random.IntN(12))
		for i := range values {
			if random.IntN(4) > 0 {
				values[i] = draw()
			}
		}
		cut := 1 + random.IntN(len(values)-1)
		names := []string{"COUNT", "SUM", "AVG", "MIN", "MAX", "COUNT DISTINCT", "SUM DISTINCT"}
		plain, retracting := foldOf(t, of, false, names...), foldOf(t, of, true, names...)

		merged := totalsOf(t, plain, values[:cut])
		check(t, plain.Merge(merged, totalsOf(t, plain, values[cut:])))
		if got, want := resultOf(t, plain, merged), resultOf(t, plain, totalsOf(t, plain, values)); !slices.Equal(got, want) {
			t.Fatalf("%v merged at %d: %v, want %v", values, cut, got, want)
		}
		rest := totalsOf(t, retracting, values)
		for _, v := range values[:cut] {
			check(t, retracting.Retract(rest, slices.Repeat(value.Row{v}, len(names))))
		}
		if got, want := resultOf(t, retracting, rest), resultOf(t, plain, totalsOf(t, plain, values[cut:])); !slices.Equal(got, want) {
			t.Fatalf("%v less the first %d: %v, want %v", values, cut, got, want)
		}
	}
}

func TestOnlyTheResultOfASumCanOverflow(t *testing.T) {
	t.Parallel()
	most, least := value.OfInt(math.MaxInt64), value.OfInt(math.MinInt64)
	sum, mean := foldOf(t, value.BigIntType, false, "SUM"), foldOf(t, value.BigIntType, false, "AVG")
	if got := resultOf(t, sum, totalsOf(t, sum, []value.Value{most, most, least, least}))[0]; got != value.OfInt(-2) {
		t.Errorf("the sum is %v", got)
	}
	if _, err := sum.Result(totalsOf(t, sum, []value.Value{most, value.OfInt(1)})); err == nil || !strings.Contains(err.Error(), "overflows") {
		t.Errorf("an overflow gives %v", err)
	}
	if got := resultOf(t, mean, totalsOf(t, mean, []value.Value{least, least}))[0]; got != value.OfDouble(math.MinInt64) {
		t.Errorf("the mean is %v", got.Float())
	}
}

func TestAGroupThatKeepsTooMuchHasNoResult(t *testing.T) {
	t.Parallel()
	fold, long := foldOf(t, value.StringType, false, "COUNT DISTINCT"), strings.Repeat("x", 600_000)
	totals := totalsOf(t, fold, []value.Value{value.OfString(long), value.OfString(long)})
	resultOf(t, fold, totals)
	check(t, fold.Add(totals, value.Row{value.OfString(long + "y")}))
	if _, err := fold.Result(totals); err == nil || !strings.Contains(err.Error(), "more than 1 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestDoublesAreAddedWithoutDrift(t *testing.T) {
	t.Parallel()
	sum := foldOf(t, value.DoubleType, false, "SUM")
	totals := totalsOf(t, sum, slices.Repeat([]value.Value{value.OfDouble(0.1)}, 1000))
	if err := sum.Add(totals, value.Row{value.OfDouble(math.NaN())}); err == nil {
		t.Error("NaN was added")
	}
	if got := resultOf(t, sum, totals)[0].Float(); got != 100 {
		t.Errorf("the sum is %v", got)
	}
}

func TestSketchesAreNearAfterBeingStoredAndMerged(t *testing.T) {
	t.Parallel()
	const n = 50_000
	values := make([]value.Value, n)
	for i := range values {
		values[i] = value.OfDouble(float64(i))
	}
	fold := foldOf(t, value.DoubleType, false, "APPROX_COUNT_DISTINCT", "APPROX_PERCENTILE")
	totals := totalsOf(t, fold, values[:100])
	check(t, fold.Merge(totals, totalsOf(t, fold, values[100:])))
	if got := resultOf(t, fold, totals); math.Abs(float64(got[0].Int())/n-1) > 0.025 || math.Abs(got[1].Float()/(0.9*n)-1) > 0.011 {
		t.Errorf("%d distinct values, and a 90th percentile of %v", got[0].Int(), got[1].Float())
	}
}

package expr

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strings"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/axiomhq/hyperloglog"

	"github.com/sillage-io/sillage/internal/sql/value"
)

const quantileAccuracy = 0.01

// Fold computes some aggregates over rows that begin with their arguments.
type Fold struct {
	Calls []*Aggregate
	// Retracts says that rows can be taken back, so MIN and MAX keep all their values.
	Retracts bool
	// MaxKeptBytes bounds the values that the aggregates keep for one group. Past it, the group has no result.
	MaxKeptBytes int
}

// keptBytes is about what a kept value takes to store.
func keptBytes(v value.Value) int { return len(v.Str()) + 12 }

// Totals is a Fold's state for one group. It starts as the zero value.
type Totals struct{ cells []cell }

type cell struct {
	count int64
	// sum is 128 bits, low ones first, so only a result can overflow. For doubles it is their sum and its rounding error.
	sum  [2]int64
	best value.Value
	*large
}

type large struct {
	values     map[value.Value]int64
	bytes      int  // of values
	overflowed bool // values took too many bytes, and were dropped
	distinct   *hyperloglog.Sketch
	quantiles  *ddsketch.DDSketch
}

// Name stands for what the Totals mean.
func (f Fold) Name() string {
	names := []string{value.BinaryFormat}
	for _, call := range f.Calls {
		name := fmt.Sprintf("%s %v", call.Name, call.Arg.Type)
		if f.keepsValues(call) {
			name += " by value"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func (f Fold) keepsValues(call *Aggregate) bool {
	return call.distinct || f.Retracts && (call.kind == least || call.kind == greatest)
}

// Add takes a row in. If it fails, it has changed nothing.
func (f Fold) Add(totals *Totals, row value.Row) error { return f.change(totals, row, 1) }

// Retract takes a row out.
func (f Fold) Retract(totals *Totals, row value.Row) error { return f.change(totals, row, -1) }

func (f Fold) change(totals *Totals, row value.Row, weight int64) error {
	for i, call := range f.Calls {
		if err := call.check(row[i]); err != nil {
			return err
		}
	}
	if totals.cells == nil {
		totals.cells = make([]cell, len(f.Calls))
	}
	for i, call := range f.Calls {
		switch c, v := &totals.cells[i], row[i]; {
		case v.Absent():
		case f.keepsValues(call):
			c.tally(call, v, weight)
		default:
			c.take(call, v, weight)
		}
	}
	f.bound(totals)
	return nil
}

func (f Fold) bound(totals *Totals) {
	bytes := 0
	for i := range totals.cells {
		if c := &totals.cells[i]; c.large != nil && c.bytes > 0 {
			if bytes += c.bytes; bytes > f.MaxKeptBytes {
				c.large = &large{overflowed: true}
			}
		}
	}
}

// tally counts a value, and takes it only as it first comes or finally goes.
func (c *cell) tally(call *Aggregate, v value.Value, weight int64) {
	if c.large == nil {
		c.large = &large{values: map[value.Value]int64{}}
	}
	switch before := c.values[v]; {
	case c.overflowed:
	case before+weight > 0:
		if c.values[v.Clone()] = before + weight; before == 0 {
			c.bytes += keptBytes(v)
			c.take(call, v, 1)
		}
	case before > 0:
		delete(c.values, v)
		c.bytes -= keptBytes(v)
		c.take(call, v, -1)
	}
}

func (c *cell) take(call *Aggregate, v value.Value, weight int64) {
	c.count += weight
	switch call.kind {
	case sum, average:
		switch {
		case c.count == 0:
			c.sum = [2]int64{}
		case v.Kind() == value.Double:
			c.addDouble(float64(weight) * v.Float())
		case weight > 0:
			c.addWide(v.Int(), v.Int()>>63)
		default:
			c.addWide(^v.Int(), ^v.Int()>>63)
			c.addWide(1, 0)
		}
	case least, greatest:
		if weight > 0 {
			c.consider(call, v)
		} else if v == c.best {
			c.best = value.Value{}
			for kept := range c.values {
				c.consider(call, kept)
			}
		}
	case approxDistinct:
		if c.large == nil {
			c.large = &large{distinct: hyperloglog.New14()}
		}
		c.distinct.Insert(v.Append(make([]byte, 0, 32)))
	case approxPercentile:
		if c.large == nil {
			c.large = &large{quantiles: newQuantiles()}
		}
		_ = c.quantiles.Add(v.Float()) // Aggregate.check has seen the value
	}
}

func newQuantiles() *ddsketch.DDSketch {
	sketch, _ := ddsketch.NewDefaultDDSketch(quantileAccuracy) // which is valid
	return sketch
}

func (c *cell) consider(call *Aggregate, v value.Value) {
	if order := value.Compare(v, c.best); c.best.Absent() || order != 0 && (order < 0) == (call.kind == least) {
		c.best = v.Clone()
	}
}

func (c *cell) addWide(low, high int64) {
	total, carry := bits.Add64(uint64(c.sum[0]), uint64(low), 0)
	c.sum = [2]int64{int64(total), c.sum[1] + high + int64(carry)}
}

func (c *cell) doubles() (total, lost float64) {
	return math.Float64frombits(uint64(c.sum[0])), math.Float64frombits(uint64(c.sum[1]))
}

// addDouble is Neumaier's summation, whose result hardly depends on the order of the rows.
func (c *cell) addDouble(f float64) {
	total, lost := c.doubles()
	next := total + f
	if math.Abs(total) >= math.Abs(f) {
		lost += total - next + f
	} else {
		lost += f - next + total
	}
	c.sum = [2]int64{int64(math.Float64bits(next)), int64(math.Float64bits(lost))}
}

// Merge takes in the totals of other rows, which are not used again.
func (f Fold) Merge(totals, others *Totals) error {
	if totals.cells == nil {
		totals.cells = others.cells
		return nil
	}
	for i := range others.cells {
		if err := totals.cells[i].merge(f.Calls[i], &others.cells[i]); err != nil {
			return err
		}
	}
	f.bound(totals)
	return nil
}

func (c *cell) merge(call *Aggregate, other *cell) error {
	switch {
	case other.count == 0:
		return nil
	case c.count == 0, other.large != nil && other.overflowed:
		*c = *other
		return nil
	case other.large != nil && other.values != nil:
		for _, v := range slices.SortedFunc(maps.Keys(other.values), value.Compare) {
			c.tally(call, v, other.values[v])
		}
		return nil
	}
	c.count += other.count
	switch {
	case call.kind == approxDistinct:
		return c.distinct.Merge(other.distinct)
	case call.kind == approxPercentile:
		return c.quantiles.MergeWith(other.quantiles)
	case call.kind == least || call.kind == greatest:
		c.consider(call, other.best)
	case call.Arg.Type.Kind == value.Double:
		total, lost := other.doubles()
		c.addDouble(total)
		c.addDouble(lost)
	default:
		c.addWide(other.sum[0], other.sum[1])
	}
	return nil
}

// Result returns the value of each aggregate.
func (f Fold) Result(totals *Totals) (value.Row, error) {
	row := make(value.Row, len(f.Calls))
	for i := range totals.cells {
		c := &totals.cells[i]
		if c.large != nil && c.overflowed {
			return nil, fmt.Errorf("%.80v would keep more than %d MiB of values for one group", f.Calls[i], f.MaxKeptBytes>>20)
		}
		if row[i] = c.result(f.Calls[i]); row[i].Kind() == value.Failed {
			return nil, row[i].Err()
		}
	}
	return row, nil
}

func (c *cell) result(call *Aggregate) value.Value {
	switch {
	case call.kind == count, call.kind == approxDistinct && c.count == 0:
		return value.OfInt(c.count)
	case c.count == 0:
		return value.Value{}
	case call.kind == least || call.kind == greatest:
		return c.best
	case call.kind == approxDistinct:
		return value.OfInt(int64(c.distinct.Estimate()))
	case call.kind == approxPercentile:
		f, err := c.quantiles.GetValueAtQuantile(call.quantile)
		if err != nil {
			return value.Fail("%s: %v", call.Name, err)
		}
		return value.OfDouble(f)
	}
	total, lost := c.doubles()
	if call.Arg.Type.Kind != value.Double {
		fits := c.sum[1] == c.sum[0]>>63
		if call.kind == sum {
			return exact(call.Name, &call.Type, c.sum[0], fits)
		}
		if total, lost = float64(c.sum[0]), 0; !fits {
			wide := new(big.Int).Lsh(big.NewInt(c.sum[1]), 64)
			total, _ = wide.Add(wide, new(big.Int).SetUint64(uint64(c.sum[0]))).Float64()
		}
		total /= math.Pow10(call.Arg.Type.Scale)
	}
	if call.kind == average {
		return finite(call.Name, (total+lost)/float64(c.count))
	}
	return finite(call.Name, total+lost)
}

// The forms of a stored cell's large part.
const (
	noLarge = iota
	keptValues
	overflowedValues
	distinctSketch
	quantileSketch
)

// AppendBinary stores each cell as values: its count, its sum, its best value, and the form and bytes of its large part.
func (t Totals) AppendBinary(dst []byte) (_ []byte, err error) {
	for i := range t.cells {
		c := &t.cells[i]
		form, data := int64(noLarge), []byte(nil)
		switch {
		case c.large == nil:
		case c.overflowed:
			form = overflowedValues
		case c.distinct != nil:
			form = distinctSketch
			data, err = c.distinct.AppendBinary(nil)
		case c.quantiles != nil:
			form = quantileSketch
			c.quantiles.Encode(&data, false)
		default:
			form = keptValues
			for v, times := range c.values {
				data = value.OfInt(times).Append(v.Append(data))
			}
		}
		if err != nil {
			return nil, err
		}
		for _, n := range [...]int64{c.count, c.sum[0], c.sum[1], form} {
			dst = value.OfInt(n).Append(dst)
		}
		if dst = c.best.Append(dst); form != noLarge {
			dst = value.OfBytes(string(data)).Append(dst)
		}
	}
	return dst, nil
}

// UnmarshalBinary reads what AppendBinary wrote.
func (t *Totals) UnmarshalBinary(data []byte) (err error) {
	rest := string(data)
	next := func(from *string) value.Value {
		v, after, ok := value.Cut(*from)
		if *from = after; !ok {
			err = value.ErrMalformed
		}
		return v
	}
	for t.cells = nil; rest != "" && err == nil; {
		c := cell{count: next(&rest).Int(), sum: [2]int64{next(&rest).Int(), next(&rest).Int()}}
		form, stored := next(&rest).Int(), ""
		if c.best = next(&rest); form != noLarge {
			c.large, stored = &large{overflowed: form == overflowedValues}, next(&rest).Str()
		}
		switch form {
		case keptValues:
			for c.values = map[value.Value]int64{}; stored != ""; {
				v := next(&stored)
				c.values[v], c.bytes = next(&stored).Int(), c.bytes+keptBytes(v)
			}
		case distinctSketch:
			c.distinct = new(hyperloglog.Sketch)
			err = cmp.Or(err, c.distinct.UnmarshalBinary([]byte(stored)))
		case quantileSketch:
			c.quantiles = newQuantiles()
			err = cmp.Or(err, c.quantiles.DecodeAndMergeWith([]byte(stored)))
		}
		t.cells = append(t.cells, c)
	}
	return err
}

package fold

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Number is an integer or floating-point type.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// IsFloat tells the floating-point types from the integers.
func IsFloat[N Number]() bool { return N(1)/2 != 0 }

// Wide is a 128-bit sum. It cannot overflow on the way, so whether a total fits does not depend on the order of arrival.
type Wide struct {
	high int64
	low  uint64
}

func widen[N Number](n N) Wide {
	if n < 0 {
		return Wide{-1, uint64(int64(n))}
	}
	return Wide{0, uint64(n)}
}

func (w *Wide) add(other Wide) {
	var carry uint64
	w.low, carry = bits.Add64(w.low, other.low, 0)
	w.high += other.high + int64(carry)
}

func (w *Wide) subtract(other Wide) {
	var borrow uint64
	w.low, borrow = bits.Sub64(w.low, other.low, 0)
	w.high -= other.high + int64(borrow)
}

func (w Wide) float() float64 {
	if small := int64(w.low); widen(small) == w {
		return float64(small)
	}
	return float64(w.high)*0x1p64 + float64(w.low)
}

func integers[T any, N Number, R any](of func(T) N, result func(*Wide, int64) (R, error)) Fold[T, Wide, R] {
	return Fold[T, Wide, R]{
		Add:     func(w *Wide, value T) error { w.add(widen(of(value))); return nil },
		Retract: func(w *Wide, value T) error { w.subtract(widen(of(value))); return nil },
		Merge:   func(w, later *Wide) error { w.add(*later); return nil },
		Result:  result,
		Append: func(dst []byte, w *Wide) ([]byte, error) {
			return binary.AppendVarint(binary.AppendVarint(dst, w.high), int64(w.low)), nil
		},
		Decode: func(data []byte) (Wide, error) {
			r := flow.Reader{Data: data}
			w := Wide{r.Int(), uint64(r.Int())}
			return w, r.Close()
		},
	}
}

// IntegerSum fails for a total that N cannot hold.
func IntegerSum[T any, N Number](of func(T) N) Fold[T, Wide, N] {
	f := integers(of, func(w *Wide, _ int64) (N, error) {
		sum := N(w.low)
		if widen(sum) != *w {
			return 0, fmt.Errorf("the sum, about %.4g, does not fit in the type %T", w.float(), sum)
		}
		return sum, nil
	})
	f.OfNothing = true
	return f
}

// IntegerMean divides an exact sum.
func IntegerMean[T any, N Number](of func(T) N) Fold[T, Wide, float64] {
	return integers(of, func(w *Wide, n int64) (float64, error) { return w.float() / float64(n), nil })
}

// Compensated is Neumaier's sum. It keeps what rounding lost, so that small values outlive a large one that is retracted.
type Compensated struct{ sum, lost float64 }

func (c *Compensated) add(x float64) {
	sum := c.sum + x
	if math.Abs(c.sum) >= math.Abs(x) {
		c.lost += (c.sum - sum) + x
	} else {
		c.lost += (x - sum) + c.sum
	}
	c.sum = sum
}

func checkFinite(x float64) error {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return fmt.Errorf("its value is %v, and must be a finite number", x)
	}
	return nil
}

func floats[T any, N, R Number](of func(T) N, result func(sum float64, n int64) R) Fold[T, Compensated, R] {
	signed := func(sign float64) func(*Compensated, T) error {
		return func(c *Compensated, value T) error {
			x := float64(of(value))
			if err := checkFinite(x); err != nil {
				return err
			}
			c.add(sign * x)
			return nil
		}
	}
	return Fold[T, Compensated, R]{
		Add: signed(1), Retract: signed(-1),
		Merge: func(c, later *Compensated) error {
			c.add(later.sum)
			c.lost += later.lost
			return nil
		},
		Result: func(c *Compensated, n int64) (R, error) {
			r := result(c.sum+c.lost, n)
			if checkFinite(float64(r)) != nil {
				return 0, errors.New("the sum is too large for a floating-point number")
			}
			return r, nil
		},
		Append: func(dst []byte, c *Compensated) ([]byte, error) {
			return appendFloat(appendFloat(dst, c.sum), c.lost), nil
		},
		Decode: func(data []byte) (Compensated, error) {
			r := flow.Reader{Data: data}
			c := Compensated{readFloat(&r), readFloat(&r)}
			return c, r.Close()
		},
	}
}

// appendFloat reverses the bytes, which makes round numbers short.
func appendFloat(dst []byte, x float64) []byte {
	return binary.AppendUvarint(dst, bits.ReverseBytes64(math.Float64bits(x)))
}

func readFloat(r *flow.Reader) float64 { return math.Float64frombits(bits.ReverseBytes64(r.Uint())) }

// FloatSum refuses values that are not finite, which no retraction could take out again.
func FloatSum[T any, N Number](of func(T) N) Fold[T, Compensated, N] {
	f := floats(of, func(sum float64, _ int64) N { return N(sum) })
	f.OfNothing = true
	return f
}

// FloatMean divides what FloatSum gives.
func FloatMean[T any, N Number](of func(T) N) Fold[T, Compensated, float64] {
	return floats(of, func(sum float64, n int64) float64 { return sum / float64(n) })
}

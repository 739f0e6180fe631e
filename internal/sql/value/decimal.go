package value

import (
	"math"
	"strconv"
	"strings"
)

// A Decimal's digits are kept in 64 bits, whatever its precision allows. Any 18 fit.
const (
	MaxScale     = 18
	maxPrecision = 38
)

// OfDecimal returns digits with a point scale places from their end.
func OfDecimal(digits int64, scale int) Value {
	return Value{kind: Decimal, scale: uint8(scale), n: digits}
}

// Pow10 returns 10 to a power of up to MaxScale.
func Pow10(power int) int64 { return int64(math.Pow10(power)) }

// Add returns a sum, and whether it fits.
func Add(a, b int64) (int64, bool) {
	sum := a + b
	return sum, (sum > a) == (b > 0)
}

// Subtract returns a difference, and whether it fits.
func Subtract(a, b int64) (int64, bool) {
	difference := a - b
	return difference, (difference < a) == (b > 0)
}

// Multiply returns a product, and whether it fits.
func Multiply(a, b int64) (int64, bool) {
	product := a * b
	return product, a == 0 || product/a == b && (a != -1 || b != math.MinInt64)
}

// Shift moves digits to the left, or to the right with halves rounded away from zero. It says whether they fit.
func Shift(digits int64, left int) (int64, bool) {
	switch {
	case left > MaxScale:
		return 0, digits == 0
	case left >= 0:
		return Multiply(digits, Pow10(left))
	case left < -MaxScale-1:
		return 0, true
	}
	digits /= Pow10(-left - 1)
	return digits/10 + digits%10/5, true
}

// fitDecimal gives digits of a scale the scale and the precision of a type.
func fitDecimal(digits int64, scale int, t *Type) (Value, bool) {
	digits, fits := Shift(digits, t.Scale-scale)
	if t.Precision <= MaxScale {
		fits = fits && digits < Pow10(t.Precision) && digits > -Pow10(t.Precision)
	}
	return OfDecimal(digits, t.Scale), fits
}

func parseDecimal(text string, t *Type) (Value, bool) {
	if strings.ContainsAny(text, "eE") {
		f, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return Value{}, false
		}
		text = strconv.FormatFloat(f, 'f', -1, 64)
	}
	whole, fraction, _ := strings.Cut(text, ".")
	if strings.Trim(fraction, "0123456789") != "" {
		return Value{}, false
	}
	kept := min(len(fraction), t.Scale)
	if fraction != "" && (whole == "" || whole == "-" || whole == "+") {
		whole += "0"
	}
	digits, err := strconv.ParseInt(whole+fraction[:kept], 10, 64)
	fits := err == nil
	if fits && kept < len(fraction) && fraction[kept] >= '5' {
		away := int64(1)
		if whole[0] == '-' {
			away = -1
		}
		digits, fits = Add(digits, away)
	}
	v, fitsType := fitDecimal(digits, kept, t)
	return v, fits && fitsType
}

func (v Value) appendDecimal(dst []byte) []byte {
	digits, negative := strings.CutPrefix(strconv.FormatInt(v.n, 10), "-")
	if negative {
		dst = append(dst, '-')
	}
	if v.scale == 0 {
		return append(dst, digits...)
	}
	digits = strings.Repeat("0", max(0, int(v.scale)+1-len(digits))) + digits
	point := len(digits) - int(v.scale)
	return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
}

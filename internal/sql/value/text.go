package value

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"
	"time"
)

// TimeStyle says how a TIMESTAMP is written.
type TimeStyle int

// The styles. Both leave out a fraction of zero.
const (
	SQLTime TimeStyle = iota // 2019-03-23 20:21:09.250
	ISOTime                  // 2019-03-23T20:21:09.250Z
)

// Text returns the value as people read it. A nested one is JSON, and bytes are base64.
func (v Value) Text(t Type) string {
	switch {
	case v.kind == String:
		return v.s
	case v.kind >= Struct:
		return view(v.AppendJSON(nil, &t, SQLTime))
	}
	return view(v.appendText(nil, SQLTime))
}

// Time returns a Timestamp or a Date.
func (v Value) Time() time.Time { return time.UnixMilli(v.n).UTC() }

func (v Value) appendText(dst []byte, style TimeStyle) []byte {
	switch v.kind {
	case Boolean:
		return strconv.AppendBool(dst, v.n != 0)
	case Integer:
		return strconv.AppendInt(dst, v.n, 10)
	case Decimal:
		return v.appendDecimal(dst)
	case Double:
		return appendDouble(dst, v.Float())
	case Date:
		return v.Time().AppendFormat(dst, time.DateOnly)
	case Timestamp:
		return v.appendTimestamp(dst, style)
	case Interval:
		return append(strconv.AppendFloat(dst, float64(v.n)/1000, 'f', -1, 64), " seconds"...)
	case Months:
		return append(strconv.AppendInt(dst, v.n, 10), " months"...)
	case Bytes:
		return base64.StdEncoding.AppendEncode(dst, []byte(v.s))
	case Failed:
		return append(dst, v.s...)
	}
	return append(dst, "NULL"...)
}

func (v Value) appendTimestamp(dst []byte, style TimeStyle) []byte {
	at, start := v.Time(), len(dst)
	dst = at.AppendFormat(dst, time.RFC3339) // by far the fastest layout
	dst = dst[:len(dst)-len("Z")]
	if millis := at.Nanosecond() / 1e6; millis != 0 {
		dst = append(dst, '.', byte('0'+millis/100), byte('0'+millis/10%10), byte('0'+millis%10))
	}
	if style == ISOTime {
		return append(dst, 'Z')
	}
	dst[start+len(time.DateOnly)] = ' '
	return dst
}

func appendDouble(dst []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && size < 1e-6 || size >= 1e18:
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	case f == math.Trunc(f):
		return append(strconv.AppendInt(dst, int64(f), 10), ".0"...)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 64)
}

// Parse converts text to a type that is not nested. Blanks around anything but a string are ignored.
func Parse(text string, t *Type) Value {
	switch t.Kind {
	case String:
		return OfString(text)
	case Bytes:
		return OfBytes(text)
	}
	var v Value
	ok := false
	switch trimmed := strings.TrimSpace(text); t.Kind {
	case Boolean:
		v, ok = parseBoolean(trimmed)
	case Integer:
		v, ok = parseInteger(trimmed, t.Bits)
	case Decimal:
		v, ok = parseDecimal(trimmed, t)
	case Double:
		f, err := strconv.ParseFloat(trimmed, 64)
		v, ok = OfDouble(f), err == nil
	case Date, Timestamp:
		var millis int64
		if millis, ok = parseTime(trimmed); ok {
			return Convert(OfTimestamp(millis), &TimestampType, t)
		}
	}
	if !ok {
		return Fail("%.60q is not a valid %v", text, *t)
	}
	return v
}

func parseBoolean(text string) (Value, bool) {
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "1":
		return OfBool(true), true
	case "false", "f", "no", "n", "0":
		return OfBool(false), true
	}
	return Value{}, false
}

// parseInteger also takes 7.0 and 7e3, as spreadsheets write whole numbers.
func parseInteger(text string, bits int) (Value, bool) {
	n, err := strconv.ParseInt(text, 10, bits)
	if err == nil {
		return OfInt(n), true
	}
	if whole, fraction, _ := strings.Cut(text, "."); !strings.ContainsAny(text, "eE") {
		n, err = strconv.ParseInt(whole, 10, bits)
		return OfInt(n), err == nil && strings.Trim(fraction, "0") == ""
	}
	f, err := strconv.ParseFloat(text, 64)
	return OfInt(int64(f)), err == nil && f == math.Trunc(f) && math.Abs(f) <= 1<<53 && fitsBits(int64(f), bits)
}

func fitsBits(n int64, bits int) bool { return n>>(bits-1) == 0 || n>>(bits-1) == -1 }

// parseTime reads a date, then perhaps a time after a blank or a T, then perhaps an offset.
func parseTime(text string) (millis int64, ok bool) {
	c := clockText{rest: text, ok: true}
	year, month, day := c.number("", 4, 9999), c.number("-", 2, 12), c.number("-", 2, 31)
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	ok = month > 0 && day > 0 && (day <= 28 || date.Day() == day)
	millis = date.UnixMilli()
	if c.skip(" ") || c.skip("T") {
		millis += int64(c.number("", 2, 23)*60+c.number(":", 2, 59)) * 60_000
		if c.skip(":") {
			millis += int64(c.number("", 2, 59)*1000 + c.fraction())
		}
		millis -= int64(c.offsetMinutes()) * 60_000
	}
	return millis, ok && c.ok && c.rest == ""
}

type clockText struct {
	rest string
	ok   bool
}

func (c *clockText) skip(prefix string) (found bool) {
	c.rest, found = strings.CutPrefix(c.rest, prefix)
	return found
}

func isDigit(b byte) bool { return b-'0' <= 9 }

func (c *clockText) number(prefix string, digits, most int) (n int) {
	if !c.skip(prefix) || len(c.rest) < digits {
		c.ok = false
		return 0
	}
	for i := range digits {
		c.ok = c.ok && isDigit(c.rest[i])
		n = n*10 + int(c.rest[i]-'0')
	}
	c.rest, c.ok = c.rest[digits:], c.ok && n <= most
	return n
}

func (c *clockText) fraction() (millis int) {
	if !c.skip(".") {
		return 0
	}
	millis = c.number("", 1, 9) * 100
	for weight := 10; c.rest != "" && isDigit(c.rest[0]); weight /= 10 {
		millis += c.number("", 1, 9) * weight
	}
	return millis
}

func (c *clockText) offsetMinutes() int {
	c.skip(" ")
	if c.rest == "" || c.skip("Z") || c.skip("UTC") {
		return 0
	}
	sign := -1
	if !c.skip("-") {
		sign, c.ok = 1, c.skip("+") && c.ok
	}
	minutes := c.number("", 2, 23) * 60
	if c.skip(":") || c.rest != "" {
		minutes += c.number("", 2, 59)
	}
	return sign * minutes
}

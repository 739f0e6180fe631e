package format

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"time"

	"github.com/google/uuid"
)

// maxDecimalDigits is the greatest precision that is shown as a number. A wider decimal stays bytes.
const maxDecimalDigits = 1000

// avroLogical is an avroClock, an avroDecimal or an avroUUID.
type avroLogical interface{ fieldType() Type }

// avroBinaryLogical is a logical type that is stored as bytes or fixed.
type avroBinaryLogical interface {
	appendJSON(dst, data []byte) ([]byte, error)
	// read returns the bytes of a JSON value. Size is negative unless they are fixed.
	read(value any, size int) ([]byte, error)
}

const timeOfDay = "15:04:05.999999"

// avroClocks are the dates and times. Local timestamps have no zone, and are shown as if in UTC.
var avroClocks = map[string]avroClock{
	"date":                   {"int", 24 * time.Hour, time.DateOnly},
	"time-millis":            {"int", time.Millisecond, timeOfDay},
	"time-micros":            {"long", time.Microsecond, timeOfDay},
	"timestamp-millis":       {"long", time.Millisecond, time.RFC3339Nano},
	"timestamp-micros":       {"long", time.Microsecond, time.RFC3339Nano},
	"timestamp-nanos":        {"long", time.Nanosecond, time.RFC3339Nano},
	"local-timestamp-millis": {"long", time.Millisecond, time.RFC3339Nano},
	"local-timestamp-micros": {"long", time.Microsecond, time.RFC3339Nano},
	"local-timestamp-nanos":  {"long", time.Nanosecond, time.RFC3339Nano},
}

// logicalTypeOf returns nil for one that is unknown or misplaced, which the specification says to ignore.
func logicalTypeOf(t *avroType) avroLogical {
	name, _ := t.attributes["logicalType"].(string)
	switch clock, ok := avroClocks[name]; {
	case ok && clock.kind == t.kind:
		return clock
	case name == "uuid" && t.kind == "fixed" && t.size == len(uuid.UUID{}):
		return avroUUID{}
	case name == "decimal" && (t.kind == "bytes" || t.kind == "fixed"):
		precision, _ := readInt(t.attributes["precision"], 32)
		scale, _ := readInt(t.attributes["scale"], 32)
		if precision > 0 && precision <= maxDecimalDigits && scale >= 0 && scale <= precision {
			return avroDecimal{int(precision), int(scale)}
		}
	}
	return nil
}

// avroClock counts units since 1970, or since midnight.
type avroClock struct {
	kind   string
	unit   time.Duration
	layout string
}

func (c avroClock) fieldType() Type {
	if c.layout == time.RFC3339Nano {
		return Timestamp
	}
	return String
}

// time reports false for a count that the layout cannot show.
func (c avroClock) time(count int64) (time.Time, bool) {
	const maxSeconds = 1 << 40
	if c.unit > time.Second {
		return time.Unix(count*int64(c.unit/time.Second), 0), true
	}
	perSecond := int64(time.Second / c.unit)
	seconds := count / perSecond
	if c.layout == timeOfDay && (count < 0 || seconds >= 24*60*60) {
		return time.Time{}, false
	}
	return time.Unix(seconds, count%perSecond*int64(c.unit)), -maxSeconds < seconds && seconds < maxSeconds
}

func (c avroClock) appendJSON(dst []byte, count int64) []byte {
	t, ok := c.time(count)
	if ok {
		dst, ok = appendTime(dst, t, c.layout)
	}
	if !ok {
		return strconv.AppendInt(dst, count, 10)
	}
	return dst
}

func (c avroClock) read(text string) (int64, error) {
	t, err := time.Parse(c.layout, text)
	if err != nil {
		return 0, mismatch(text, "a time such as "+time.Date(2024, 3, 31, 18, 30, 0, 0, time.UTC).Format(c.layout))
	}
	if c.layout == timeOfDay {
		t = t.AddDate(1970, 0, 0)
	}
	if c.unit > time.Second {
		return t.Unix() / int64(c.unit/time.Second), nil
	}
	count := t.Unix()*int64(time.Second/c.unit) + int64(t.Nanosecond())/int64(c.unit)
	if back, _ := c.time(count); !back.Equal(t) {
		return 0, fmt.Errorf("%s cannot be stored exactly in units of %v", excerpt(text), c.unit)
	}
	return count, nil
}

type avroUUID struct{}

func (avroUUID) fieldType() Type { return String }

func (avroUUID) appendJSON(dst, data []byte) ([]byte, error) {
	return appendString(dst, uuid.UUID(data).String()), nil
}

func (avroUUID) read(value any, _ int) ([]byte, error) {
	text, _ := value.(string)
	id, err := uuid.Parse(text)
	if err != nil {
		return nil, mismatch(value, "a UUID")
	}
	return id[:], nil
}

// avroDecimal is a number times 10^scale, big-endian in two's complement.
type avroDecimal struct{ precision, scale int }

func (avroDecimal) fieldType() Type { return Number }

func powerOfTen(exponent int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
}

func (d avroDecimal) appendJSON(dst, data []byte) ([]byte, error) {
	if len(data) > maxDecimalDigits {
		return nil, fmt.Errorf("%w: a decimal has %d bytes, and may have %d", ErrLimit, len(data), maxDecimalDigits)
	}
	unscaled := new(big.Int).SetBytes(data)
	if len(data) > 0 && data[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	return append(dst, new(big.Rat).SetFrac(unscaled, powerOfTen(d.scale)).FloatString(d.scale)...), nil
}

func (d avroDecimal) read(value any, size int) ([]byte, error) {
	number, _ := value.(json.Number)
	exact, ok := new(big.Rat).SetString(string(number))
	if !ok {
		return nil, mismatch(value, "a number")
	}
	exact.Mul(exact, new(big.Rat).SetInt(powerOfTen(d.scale)))
	unscaled := exact.Num()
	needed := unscaled.BitLen()/8 + 1
	if unscaled.Sign() < 0 {
		needed = new(big.Int).Not(unscaled).BitLen()/8 + 1
	}
	if size < 0 {
		size = needed
	}
	if !exact.IsInt() || unscaled.CmpAbs(powerOfTen(d.precision)) >= 0 || needed > size {
		return nil, fmt.Errorf("%s does not fit a decimal of %d digits, %d of them after the point", excerpt(value), d.precision, d.scale)
	}
	if unscaled.Sign() < 0 {
		unscaled.Add(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return unscaled.FillBytes(make([]byte, size)), nil
}

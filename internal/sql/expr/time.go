package expr

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sillage-io/sillage/internal/sql/value"
)

func timeFunctions() map[string]function {
	all := map[string]function{
		"EXTRACT": {2, 2, bindExtract}, "TIMESTAMPADD": {3, 3, bindTimestampAdd}, "TIMESTAMPDIFF": {3, 3, bindTimestampDiff},
		"DATE_FORMAT": {2, 2, bindDateFormat}, "TO_TIMESTAMP_LTZ": {1, 2, bindFromEpoch},
		"TO_TIMESTAMP": parseAs(value.TimestampType), "TO_DATE": parseAs(value.DateType),
		"UNIX_TIMESTAMP": partFunction("EPOCH"), "DAYOFMONTH": partFunction("DAY"), "DAYOFWEEK": partFunction("DOW"), "DAYOFYEAR": partFunction("DOY"),
		"NOW": {0, 0, bindNow}, "PROCTIME": {0, 0, bindNow},
	}
	for _, part := range []string{"YEAR", "QUARTER", "MONTH", "WEEK", "HOUR", "MINUTE", "SECOND"} {
		all[part] = partFunction(part)
	}
	return all
}

func isTime(t value.Type) bool { return t.Kind == value.Timestamp || t.Kind == value.Date }
func isSpan(t value.Type) bool { return t.Kind == value.Interval || t.Kind == value.Months }

// units are the spans that intervals are counted in.
var units = map[string]value.Value{
	"MILLISECOND": value.OfInterval(1), "SECOND": value.OfInterval(1000), "MINUTE": value.OfInterval(60_000),
	"HOUR": value.OfInterval(3_600_000), "DAY": value.OfInterval(value.DayMillis), "WEEK": value.OfInterval(7 * value.DayMillis),
	"MONTH": value.OfMonths(1), "QUARTER": value.OfMonths(3), "YEAR": value.OfMonths(12),
}

func unitNamed(name string) (value.Value, error) {
	unit, found := units[strings.TrimSuffix(upper(name), "S")]
	if !found {
		return unit, fmt.Errorf("%.40s is not a unit of time: use MILLISECOND, SECOND, MINUTE, HOUR, DAY, WEEK, MONTH, QUARTER or YEAR", name)
	}
	return unit, nil
}

func unitOf(function string, arg *Expr) (value.Value, error) {
	name, err := constantText(function, "unit", arg)
	if err != nil {
		return value.Value{}, err
	}
	return unitNamed(name)
}

func scaleSpan(span, times, _ value.Value) value.Value {
	n, fits := value.Multiply(span.Int(), times.Int())
	return spanOf(span.Kind(), n, fits)
}

func spanOf(kind value.Kind, n int64, fits bool) value.Value {
	switch {
	case !fits:
		return value.Fail("the interval overflows 64 bits")
	case kind == value.Months:
		return value.OfMonths(n)
	}
	return value.OfInterval(n)
}

// Interval reads INTERVAL 'amount' unit.
func Interval(amount, unitName string) (*Expr, error) {
	unit, err := unitNamed(unitName)
	if err != nil {
		return nil, err
	}
	count := value.Parse(amount, &value.BigIntType)
	if unit == units["SECOND"] {
		unit, count = units["MILLISECOND"], value.Parse(amount, new(value.DecimalType(3)))
	}
	span := scaleSpan(unit, count, value.Value{})
	if count.Absent() || span.Absent() {
		return nil, fmt.Errorf("%.40q is not the amount of an interval: write one number, as in INTERVAL '90' MINUTE", amount)
	}
	return Const(span, value.Type{Kind: span.Kind()}), nil
}

func timeArithmetic(name string, left, right *Expr) (*Expr, error) {
	if name == "+" && isTime(right.Type) || name == "*" && isSpan(right.Type) {
		left, right = right, left
	}
	args, adds := []*Expr{left, right}, name == "+" || name == "-"
	switch {
	case name == "*" && isSpan(left.Type) && right.Type.Kind == value.Integer:
		return strict(name, left.Type, args, scaleSpan), nil
	case adds && isSpan(left.Type) && left.Type.Kind == right.Type.Kind:
		apply := exactOperators[name]
		return strict(name, left.Type, args, func(a, b, _ value.Value) value.Value {
			n, fits := apply(a.Int(), b.Int())
			return spanOf(a.Kind(), n, fits)
		}), nil
	case adds && isTime(left.Type) && isSpan(right.Type):
		result, sign := value.TimestampType, map[string]int64{"+": 1, "-": -1}[name]
		if right.Type.Kind == value.Months || right.Constant() && right.Value.Int()%value.DayMillis == 0 {
			result = left.Type
		}
		return strict(name, result, args, func(at, span, _ value.Value) value.Value {
			return value.Convert(shift(at, span, sign), &value.TimestampType, &result)
		}), nil
	case name == "-" && isTime(left.Type) && isTime(right.Type):
		return nil, errors.New("one time cannot be subtracted from another: use TIMESTAMPDIFF(SECOND, earlier, later)")
	}
	return nil, fmt.Errorf("%s cannot take %v and %v: a time is moved by an INTERVAL", name, left.Type, right.Type)
}

// shift adds a span some times. A day that the new month lacks becomes its last.
func shift(at, span value.Value, times int64) value.Value {
	const maxMonths = 12 * 10_000
	n, fits := value.Multiply(span.Int(), times)
	if span.Kind() == value.Interval {
		if millis, sumFits := value.Add(at.Int(), n); fits && sumFits {
			return value.OfTimestamp(millis)
		}
	} else if fits && n > -maxMonths && n < maxMonths {
		year, month, day := at.Time().Date()
		last := time.Date(year, month+time.Month(n)+1, 0, 0, 0, 0, 0, time.UTC)
		return value.OfTimestamp(last.UnixMilli() - int64(max(0, last.Day()-day))*value.DayMillis + at.Int() - value.Floor(at.Int(), value.DayMillis))
	}
	return value.OfTimestamp(math.MaxInt64)
}

func bindTimestampAdd(name string, args []*Expr) (*Expr, error) {
	unit, err := unitOf(name, args[0])
	if err != nil {
		return nil, err
	}
	return simple(value.TimestampType, 0, func(_, n, at value.Value) value.Value { return shift(at, unit, n.Int()) },
		value.StringType, value.BigIntType, value.TimestampType).bind(name, args)
}

func bindTimestampDiff(name string, args []*Expr) (*Expr, error) {
	unit, err := unitOf(name, args[0])
	if err != nil {
		return nil, err
	}
	return simple(value.BigIntType, 0, func(_, from, to value.Value) value.Value {
		if unit.Kind() == value.Interval {
			return value.OfInt((to.Int() - from.Int()) / unit.Int())
		}
		sign := int64(1)
		if to.Int() < from.Int() {
			from, to, sign = to, from, -1
		}
		months := monthNumber(to) - monthNumber(from)
		if shift(from, units["MONTH"], months).Int() > to.Int() {
			months--
		}
		return value.OfInt(sign * months / unit.Int())
	}, value.StringType, value.TimestampType, value.TimestampType).bind(name, args)
}

func monthNumber(at value.Value) int64 {
	year, month, _ := at.Time().Date()
	return int64(year*12 + int(month) - 1)
}

// orOfTime adds the form FLOOR(time TO unit) to a function of a number.
func orOfTime(ofNumber function, up bool) function {
	return function{1, 2, func(name string, args []*Expr) (*Expr, error) {
		if len(args) == 1 {
			return ofNumber.bind(name, args)
		}
		unit, err := unitOf(name, args[1])
		if err != nil {
			return nil, err
		}
		return simple(value.TimestampType, 0, func(at, _, _ value.Value) value.Value {
			start := startOf(at, unit)
			if up && start != at {
				return shift(start, unit, 1)
			}
			return start
		}, value.TimestampType, value.StringType).bind(name, args)
	}}
}

func startOf(at, unit value.Value) value.Value {
	if unit.Kind() == value.Months {
		return value.OfTimestamp(time.Date(0, time.Month(value.Floor(monthNumber(at), unit.Int())+1), 1, 0, 0, 0, 0, time.UTC).UnixMilli())
	}
	const monday = 4 * value.DayMillis // every shorter unit also begins then
	return value.OfTimestamp(value.Floor(at.Int()-monday, unit.Int()) + monday)
}

var timeParts = map[string]func(time.Time) int{
	"YEAR": time.Time.Year, "DAY": time.Time.Day, "DOY": time.Time.YearDay,
	"HOUR": time.Time.Hour, "MINUTE": time.Time.Minute, "SECOND": time.Time.Second,
	"QUARTER":     func(t time.Time) int { return (int(t.Month()) + 2) / 3 },
	"MONTH":       func(t time.Time) int { return int(t.Month()) },
	"WEEK":        func(t time.Time) int { _, week := t.ISOWeek(); return week },
	"DOW":         func(t time.Time) int { return int(t.Weekday()) + 1 },
	"ISODOW":      func(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 },
	"MILLISECOND": func(t time.Time) int { return t.Second()*1000 + t.Nanosecond()/1e6 },
	"EPOCH":       func(t time.Time) int { return int(t.Unix()) },
}

func partFunction(part string) function {
	of := timeParts[part]
	return simple(value.BigIntType, 0, func(at, _, _ value.Value) value.Value { return value.OfInt(int64(of(at.Time()))) }, value.TimestampType)
}

func bindExtract(name string, args []*Expr) (*Expr, error) {
	part, err := constantText(name, "part", args[0])
	if err != nil {
		return nil, err
	}
	if part = upper(part); timeParts[part] == nil {
		return nil, fmt.Errorf("EXTRACT takes YEAR, QUARTER, MONTH, WEEK, DAY, DOY, DOW, ISODOW, HOUR, MINUTE, SECOND, MILLISECOND or EPOCH, not %.40s", part)
	}
	return partFunction(part).bind(part, args[1:])
}

func parseAs(t value.Type) function {
	return simple(t, 0, func(s, _, _ value.Value) value.Value { return value.Parse(s.Str(), &t) }, value.StringType)
}

func bindFromEpoch(name string, args []*Expr) (*Expr, error) {
	unit := units["MILLISECOND"]
	if len(args) == 2 && args[1].Value != value.OfInt(3) {
		if unit = units["SECOND"]; args[1].Value != value.OfInt(0) {
			return nil, errors.New("the precision of TO_TIMESTAMP_LTZ must be 0, for seconds, or 3, for milliseconds")
		}
	}
	return simple(value.TimestampType, 1, func(n, _, _ value.Value) value.Value { return shift(value.OfTimestamp(0), unit, n.Int()) },
		value.BigIntType, value.BigIntType).bind(name, args)
}

func bindNow(name string, _ []*Expr) (*Expr, error) {
	return &Expr{Op: name, Type: value.TimestampType, Volatile: true, Size: 1, build: func([]Eval) Eval {
		return func(value.Row) value.Value { return value.OfTimestamp(time.Now().UnixMilli()) }
	}}, nil
}

// dateLayouts has Go's layout for each run of letters in Java's patterns.
var dateLayouts = map[string]string{
	"yyyy": "2006", "yy": "06", "MMMM": "January", "MMM": "Jan", "MM": "01", "M": "1", "dd": "02", "d": "2", "EEEE": "Monday", "EEE": "Mon",
	"HH": "15", "hh": "03", "h": "3", "mm": "04", "ss": "05", "a": "PM",
}

func bindDateFormat(name string, args []*Expr) (*Expr, error) {
	pattern, err := constantText(name, "pattern", args[1])
	if err != nil {
		return nil, err
	}
	var pieces []func([]byte, time.Time) []byte
	for quoted := false; pattern != ""; {
		first := pattern[0]
		run := pattern[:len(pattern)-len(strings.TrimLeft(pattern, pattern[:offset(pattern, 1)]))]
		switch letter := first|0x20 >= 'a' && first|0x20 <= 'z'; {
		case first == '\'':
			quoted, run = !quoted, "'"
		case quoted || !letter:
			pieces = append(pieces, func(dst []byte, _ time.Time) []byte { return append(dst, run...) })
		case run == "SSS":
			pieces = append(pieces, func(dst []byte, t time.Time) []byte {
				return append(dst, strconv.Itoa(1000 + t.Nanosecond()/1e6)[1:]...)
			})
		case dateLayouts[run] != "":
			layout := dateLayouts[run]
			pieces = append(pieces, func(dst []byte, t time.Time) []byte { return t.AppendFormat(dst, layout) })
		default:
			return nil, fmt.Errorf("%.20s is not supported in the pattern of %s: use yyyy, MM, dd, HH, mm, ss and SSS, or quote it", run, name)
		}
		pattern = pattern[len(run):]
	}
	return simple(value.StringType, 0, func(at, _, _ value.Value) value.Value {
		var text []byte
		for _, piece := range pieces {
			text = piece(text, at.Time())
		}
		return value.OfString(string(text))
	}, value.TimestampType, value.StringType).bind(name, args)
}

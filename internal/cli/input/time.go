package input

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// TimeFormat settles what a time's own spelling leaves open.
type TimeFormat string

// The formats, under the names that --time-format takes.
const (
	AutoTime   TimeFormat = "auto"
	DayFirst   TimeFormat = "dmy"
	MonthFirst TimeFormat = "mdy"
	Unix       TimeFormat = "unix"
	UnixMilli  TimeFormat = "unix-ms"
	UnixMicro  TimeFormat = "unix-us"
	UnixNano   TimeFormat = "unix-ns"
)

// ErrAmbiguousDate is for dates such as 01/02/2024. It is returned for 23/02/2024
// too, or a file would be accepted or not by the days that happen to be in it.
var ErrAmbiguousDate = errors.New("does not say whether the day or the month comes first")

var (
	errNotATime  = errors.New("is not a date and time such as 2024-03-01, 2024-03-01 14:30:00 or 2024-03-01T14:30:00+01:00")
	errTimeRange = errors.New("is outside the years 1970 to 2261, which a record's time can hold")

	// Kafka has no negative times, and the client counts in 64-bit nanoseconds.
	earliestTime = time.Unix(0, 0)
	latestTime   = time.Date(2262, 1, 1, 0, 0, 0, 0, time.UTC)

	epochUnits = map[TimeFormat]time.Duration{Unix: time.Second, UnixMilli: time.Millisecond, UnixMicro: time.Microsecond, UnixNano: time.Nanosecond}
	// At these lengths only one unit gives a time after September 2001.
	epochUnitByDigits = map[int]time.Duration{10: time.Second, 13: time.Millisecond, 16: time.Microsecond, 19: time.Nanosecond}

	epochPattern    = regexp.MustCompile(`^(\d+)(\.\d+)?$`)
	yearLastPattern = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.]\d{4}$`)
	// A date, then optionally a clock, AM or PM, and a zone.
	clockPattern = regexp.MustCompile(`(?i)^(.+?)(?:(?:T|,? +)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?$`)

	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2 January 2006", "2-Jan-2006",
		"Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "January 2 2006", "Mon, 2 Jan 2006",
	}
	yearLastLayouts = map[TimeFormat][]string{
		DayFirst:   {"2/1/2006", "2.1.2006", "2-1-2006"},
		MonthFirst: {"1/2/2006", "1.2.2006", "1-2-2006"},
	}
)

// ParseTime reads a date, a date and time, or a count since 1970. A time with
// no zone is UTC.
func ParseTime(text string, format TimeFormat) (time.Time, error) {
	parsed, err := parseTime(strings.TrimSpace(text), format)
	if err == nil && (parsed.Before(earliestTime) || !parsed.Before(latestTime)) {
		err = errTimeRange
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("%s %w", excerpt(text), err)
	}
	return parsed.UTC(), nil
}

func parseTime(text string, format TimeFormat) (time.Time, error) {
	const maxBytes = 64
	if len(text) > maxBytes {
		return time.Time{}, errNotATime
	}
	for _, layout := range []string{time.DateTime, time.RFC3339} { // the usual two, quickly
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, nil
		}
	}
	if parts := epochPattern.FindStringSubmatch(text); parts != nil {
		return parseEpoch(parts[1], parts[2], format)
	}
	parts := clockPattern.FindStringSubmatch(strings.ReplaceAll(text, "\u202f", " "))
	if parts == nil {
		return time.Time{}, errNotATime
	}
	layouts := dateLayouts
	if yearLastPattern.MatchString(parts[1]) {
		if layouts = yearLastLayouts[format]; layouts == nil {
			return time.Time{}, ErrAmbiguousDate
		}
	}
	clockLayout, clock := describeClock(parts[2], strings.ToUpper(parts[3]), parts[4])
	for _, layout := range layouts {
		if parsed, err := time.Parse(layout+clockLayout, parts[1]+clock); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, errNotATime
}

// describeClock returns a layout and the matching text for what follows a date.
func describeClock(clock, half, zone string) (layout, text string) {
	if clock == "" {
		return "", ""
	}
	layout, text = " 15:04", " "+clock
	if half != "" {
		layout = " 3:04"
	}
	if strings.Count(clock, ":") == 2 {
		layout += ":05"
	}
	if half != "" {
		layout, text = layout+" PM", text+" "+half
	}
	if strings.ContainsAny(zone, "+-") {
		offset := strings.ReplaceAll(zone, ":", "") + "00"
		layout, text = layout+" -0700", text+" "+offset[:len("-0700")]
	}
	return layout, text
}

func parseEpoch(whole, fraction string, format TimeFormat) (time.Time, error) {
	unit, ok := epochUnits[format]
	if !ok {
		if unit, ok = epochUnitByDigits[len(whole)]; !ok {
			return time.Time{}, errors.New("is a number whose unit is unclear; if it counts from 1970, pass --time-format unix, unix-ms, unix-us or unix-ns, and if it is a spreadsheet's day number, save the column as dates")
		}
	}
	count, err := strconv.ParseInt(whole, 10, 64)
	if err != nil || count > math.MaxInt64/int64(unit) {
		return time.Time{}, errTimeRange
	}
	part, _ := strconv.ParseFloat("0"+fraction, 64)
	return time.Unix(0, count*int64(unit)).Add(time.Duration(math.Round(part * float64(unit)))), nil
}

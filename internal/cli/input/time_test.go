package input

import (
	"strings"
	"testing"
	"time"
)

var timeCases = []struct {
	text   string
	format TimeFormat
	want   string // a time, or part of the error
}{
	{"2024-03-01", AutoTime, "2024-03-01T00:00:00Z"},
	{" 2024-03-01 14:30:05 ", AutoTime, "2024-03-01T14:30:05Z"},
	{"2024-03-01T14:30", AutoTime, "2024-03-01T14:30:00Z"},
	{"2024-03-01 14:30:05.25 UTC", AutoTime, "2024-03-01T14:30:05.25Z"},
	{"2024-03-01T14:30:05+0530", AutoTime, "2024-03-01T09:00:05Z"},
	{"2024-03-01 14:30:05-05", AutoTime, "2024-03-01T19:30:05Z"},
	{"2024/3/1 9:05", AutoTime, "2024-03-01T09:05:00Z"},
	{"1 OCT 2024", AutoTime, "2024-10-01T00:00:00Z"},
	{"March 1, 2024, 12:30 am", AutoTime, "2024-03-01T00:30:00Z"},
	{"Fri, 01 Mar 2024 14:30:05 GMT", AutoTime, "2024-03-01T14:30:05Z"},
	{"01/02/2024", DayFirst, "2024-02-01T00:00:00Z"},
	{"1/2/2024 2:30:00 PM", MonthFirst, "2024-01-02T14:30:00Z"},
	{"1709303405.123", AutoTime, "2024-03-01T14:30:05.123Z"},
	{"1709303405123", AutoTime, "2024-03-01T14:30:05.123Z"},
	{"1709303405123456789", AutoTime, "2024-03-01T14:30:05.123456789Z"},
	{"0", UnixMilli, "1970-01-01T00:00:00Z"},
	{"01/02/2024", AutoTime, "day or the month"},
	{"23.02.2024 10:00", AutoTime, "day or the month"},
	{"23/02/2024", MonthFirst, "not a date"},
	{"01/02/24", DayFirst, "not a date"},
	{"2023-02-29", AutoTime, "not a date"},
	{"2024-03-01 14:30 CST", AutoTime, "not a date"},
	{"20240301", AutoTime, "unit is unclear"},
	{"1969-12-31", AutoTime, "outside the years"},
	{"9999-12-31", AutoTime, "outside the years"},
	{"1709303405123", Unix, "outside the years"},
}

func TestParseTime(t *testing.T) {
	for _, c := range timeCases {
		parsed, err := ParseTime(c.text, c.format)
		got := parsed.Format(time.RFC3339Nano)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q as %s: got %s, want %s", c.text, c.format, got, c.want)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	for _, c := range timeCases {
		f.Add(c.text, string(c.format))
	}
	f.Fuzz(func(t *testing.T, text, format string) {
		parsed, err := ParseTime(text, TimeFormat(format))
		if err != nil {
			return
		}
		again, err := ParseTime(parsed.Format(time.RFC3339Nano), AutoTime)
		if err != nil || !again.Equal(parsed) || parsed.UnixNano() < 0 {
			t.Fatalf("%q gave %v, which reads back as %v, %v", text, parsed, again, err)
		}
	})
}

package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sillage-io/sillage/internal/cli/input"
)

type positionKind int

const (
	noPosition positionKind = iota
	atStart
	atEnd
	atOffset
	atTime
)

// position is a place in each partition of a topic.
type position struct {
	kind   positionKind
	offset int64
	time   time.Time
}

const timeHelp = `A TIME is a date, such as 2024-03-01 or "2024-03-01 14:30" (UTC unless it has a
zone), or a duration ago, such as 90s, 15m, 1h30m or 7d.`

var (
	digitsPattern = regexp.MustCompile(`^\d+$`)
	// Go's durations stop at hours.
	durationPattern = regexp.MustCompile(`^-?(?:(\d+)w)?(?:(\d+(?:\.\d+)?)d)?((?:[\d.]+(?:h|ms|m|s))*)(?: ago)?$`)
)

func parsePosition(text string, now time.Time) (position, error) {
	switch {
	case text == "start":
		return position{kind: atStart}, nil
	case text == "end":
		return position{kind: atEnd}, nil
	case digitsPattern.MatchString(text):
		offset, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return position{}, errors.New("too large for an offset")
		}
		return position{kind: atOffset, offset: offset}, nil
	}
	if ago, ok := parseAgo(text); ok {
		// No record is older than 1970, and the protocol gives negative times other meanings.
		millis := max(0, float64(now.UnixMilli())-ago*1000)
		return position{kind: atTime, time: time.UnixMilli(int64(millis)).UTC()}, nil
	}
	moment, err := input.ParseTime(text, input.AutoTime)
	if errors.Is(err, input.ErrAmbiguousDate) {
		return position{}, fmt.Errorf("%w; write it as YYYY-MM-DD", err)
	}
	if err != nil {
		return position{}, errors.New("a TIME is a date from 1970 on, such as 2024-03-01 or 2024-03-01T14:30:00Z, or a duration ago, such as 15m or 7d")
	}
	return position{kind: atTime, time: moment.Truncate(time.Millisecond)}, nil
}

// parseAgo returns seconds, as a float so that no count of weeks overflows.
func parseAgo(text string) (float64, bool) {
	parts := durationPattern.FindStringSubmatch(text)
	if parts == nil || parts[1]+parts[2]+parts[3] == "" {
		return 0, false
	}
	weeks, _ := strconv.ParseFloat("0"+parts[1], 64)
	days, _ := strconv.ParseFloat("0"+parts[2], 64)
	rest, err := time.ParseDuration("0s" + parts[3])
	return (weeks*7+days)*24*60*60 + rest.Seconds(), err == nil
}

// positionFlag takes the kinds of position that its syntax, as in end|TIME, lists.
type positionFlag struct {
	position
	syntax string
	text   string
}

func (f *positionFlag) Type() string   { return f.syntax }
func (f *positionFlag) String() string { return f.text }

func (f *positionFlag) Set(text string) error {
	parsed, err := parsePosition(text, time.Now())
	if err != nil {
		return fmt.Errorf("must be %s: %w", f.syntax, err)
	}
	word := map[positionKind]string{atStart: "start", atEnd: "end", atOffset: "OFFSET", atTime: "TIME"}[parsed.kind]
	if !strings.Contains(f.syntax, word) {
		return fmt.Errorf("must be %s, not %s", f.syntax, word)
	}
	f.position, f.text = parsed, text
	return nil
}

package settings

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// OffsetReset says where a share group starts in a partition. The zero value is the latest offset.
type OffsetReset struct {
	Earliest bool
	// ByDuration starts at the first record that is at most Age old.
	ByDuration bool
	Age        time.Duration
}

// isoDuration is ISO 8601 as Java reads it, without negative parts.
var isoDuration = regexp.MustCompile(`^(?i)\+?P(?:\+?(\d+)D)?(?:T(?:\+?(\d+)H)?(?:\+?(\d+)M)?(?:\+?(\d+(?:[.,]\d{0,9})?)S)?)?$`)

func parseOffsetReset(v value) (OffsetReset, error) {
	if v == "earliest" || v == "latest" {
		return OffsetReset{Earliest: v == "earliest"}, nil
	}
	text, byDuration := strings.CutPrefix(string(v), "by_duration:")
	parts := isoDuration.FindStringSubmatch(text)
	if !byDuration || parts == nil || strings.ContainsAny(text[len(text)-1:], "PpTt") {
		return OffsetReset{}, errors.New("it must be earliest, latest or by_duration:PnDTnHnMnS, as in by_duration:P1DT12H")
	}
	var nanos float64
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		count, _ := strconv.ParseFloat(strings.Replace(parts[i+1], ",", ".", 1), 64) // 0 when left out, infinite when huge
		nanos += count * float64(unit)
	}
	if nanos >= math.MaxInt64 {
		return OffsetReset{Earliest: true}, nil
	}
	return OffsetReset{ByDuration: true, Age: time.Duration(math.Round(nanos))}, nil
}

func isOffsetReset(v value) error {
	_, err := parseOffsetReset(v)
	return err
}

// Package settings knows Kafka's broker settings and topic configs: their
// names, types, defaults and limits, and how layers of them resolve to the
// values in force. It is not offered to other programs.
package settings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Values holds settings as text, under Kafka's names.
type Values map[string]string

const (
	typeBoolean = kmsg.ConfigTypeBoolean
	typeString  = kmsg.ConfigTypeString
	typeShort   = kmsg.ConfigTypeShort
	typeInt     = kmsg.ConfigTypeInt
	typeLong    = kmsg.ConfigTypeLong
	typeDouble  = kmsg.ConfigTypeDouble
	typeList    = kmsg.ConfigTypeList
)

// noDefault marks a setting whose value is null until someone sets it.
const noDefault = "\x00"

const (
	maxInt    = "2147483647"
	maxLong   = "9223372036854775807"
	maxDouble = "1.7976931348623157E308"
)

// MaxValueBytes is the longest value that the wire protocol can describe.
const MaxValueBytes = math.MaxInt16

// definition is what a topic config and a broker setting have in common.
type definition struct {
	name     string
	kind     kmsg.ConfigType
	fallback string
	limit    limit
	doc      string
}

// A value is a setting's text in the canonical form of its type.
type value string

// A limit refuses values that have the right type but are out of range.
type limit func(value) error

// parse checks text against the definition's type and limit.
func (d *definition) parse(text string) (value, error) {
	if len(text) > MaxValueBytes {
		return "", fmt.Errorf("the value of %s is longer than %d bytes", d.name, MaxValueBytes)
	}
	v, err := canonical(d.kind, text)
	if err == nil && d.limit != nil {
		err = d.limit(v)
	}
	if err != nil {
		return "", fmt.Errorf("invalid value %.100q for %s: %w", text, d.name, err)
	}
	return v, nil
}

// canonical spells text the way Kafka describes a value of that type.
func canonical(kind kmsg.ConfigType, text string) (value, error) {
	text = strings.TrimSpace(text)
	switch kind {
	case typeBoolean:
		if text = strings.ToLower(text); text != "true" && text != "false" {
			return "", errors.New("it must be true or false")
		}
	case typeShort:
		return canonicalInteger(text, 16)
	case typeInt:
		return canonicalInteger(text, 32)
	case typeLong:
		return canonicalInteger(text, 64)
	case typeDouble:
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return "", errors.New("it must be a number")
		}
		text = canonicalDouble(number)
	case typeList:
		text = strings.Join(SplitList(text), ",")
	}
	return value(text), nil
}

// canonicalDouble follows Java, which gives large numbers an exponent.
func canonicalDouble(number float64) string {
	format := byte('f')
	if math.Abs(number) >= 1e7 {
		format = 'E'
	}
	digits, exponent, large := strings.Cut(strconv.FormatFloat(number, format, -1, 64), "E+")
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	if large {
		digits += "E" + strings.TrimLeft(exponent, "0")
	}
	return digits
}

func canonicalInteger(text string, bits int) (value, error) {
	number, err := strconv.ParseInt(text, 10, bits)
	if err != nil {
		return "", fmt.Errorf("it must be a whole number that fits in %d bits", bits)
	}
	return value(strconv.FormatInt(number, 10)), nil
}

// SplitList returns the distinct items of a comma-separated value, trimmed and in order.
func SplitList(text string) []string {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	var items []string
	seen := map[string]bool{}
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); !seen[item] {
			seen[item] = true
			items = append(items, item)
		}
	}
	return items
}

func (v value) bool() bool   { return v == "true" }
func (v value) int32() int32 { return int32(v.int64()) }

func (v value) int64() int64 {
	number, _ := strconv.ParseInt(string(v), 10, 64) // parse has checked it
	return number
}

func (v value) float64() float64 {
	number, _ := strconv.ParseFloat(string(v), 64) // parse has checked it
	return number
}

// duration saturates, because "for ever" is often written as the largest long.
func (v value) duration(unit time.Duration) time.Duration {
	most := int64(math.MaxInt64 / unit)
	return time.Duration(max(-most, min(v.int64(), most))) * unit
}

func (v value) millis() time.Duration { return v.duration(time.Millisecond) }

func atLeast(least int64) limit {
	return func(v value) error {
		if v.int64() < least {
			return fmt.Errorf("it must be at least %d", least)
		}
		return nil
	}
}

func between(least, most float64) limit {
	return func(v value) error {
		if number := v.float64(); number < least || number > most {
			return fmt.Errorf("it must be from %.0f to %.0f", least, most)
		}
		return nil
	}
}

func atLeastOne(v value) error {
	if v.float64() < 1 {
		return errors.New("it must be at least 1")
	}
	return nil
}

func oneOf(choices ...string) limit {
	return func(v value) error {
		if !slices.Contains(choices, string(v)) {
			return fmt.Errorf("it must be one of %s", strings.Join(choices, ", "))
		}
		return nil
	}
}

// each applies a limit to every item of a list.
func each(check limit) limit {
	return func(v value) error {
		for _, item := range SplitList(string(v)) {
			if err := check(value(item)); err != nil {
				return err
			}
		}
		return nil
	}
}

// orExactly also allows one special value.
func (check limit) orExactly(special value) limit {
	return func(v value) error {
		if err := check(v); err != nil && v != special {
			return fmt.Errorf("%w, or %s", err, special)
		}
		return nil
	}
}

package window

import "math"

// Changes is what a window has taken since its last pane. Triggers keep no other state, so they survive merges and
// can be swapped in a redeploy.
type Changes struct {
	count        int64
	since        int64  // the clock at the first
	punctuations uint64 // a bit for each of Config.Punctuations that one of them passed
}

// MaxPunctuations is how many tests of values a window's triggers can have.
const MaxPunctuations = 64

func (c *Changes) add(other Changes) {
	if c.count == 0 || other.count > 0 && other.since < c.since {
		c.since = other.since
	}
	c.count += other.count
	c.punctuations |= other.punctuations
}

// Trigger says at what clock time some changes deserve a pane.
type Trigger func(*Changes) int64

const (
	atOnce = math.MinInt64
	never  = math.MaxInt64 // also a timer that is not set
)

func atOnceIf(ready bool) int64 {
	if ready {
		return atOnce
	}
	return never
}

// After is due some time after the first change.
func After(millis int64) Trigger { return func(c *Changes) int64 { return c.since + millis } }

// AfterCount is due at the nth change.
func AfterCount(n int64) Trigger { return func(c *Changes) int64 { return atOnceIf(c.count >= n) } }

// Punctuation is due at a value that passes one of Config.Punctuations.
func Punctuation(index int) Trigger {
	return func(c *Changes) int64 { return atOnceIf(c.punctuations>>index&1 != 0) }
}

// AnyOf is due with the first of its parts.
func AnyOf(parts []Trigger) Trigger {
	return func(c *Changes) int64 {
		due := int64(never)
		for _, part := range parts {
			due = min(due, part(c))
		}
		return due
	}
}

// AllOf is due with the last of its parts.
func AllOf(parts []Trigger) Trigger {
	return func(c *Changes) int64 {
		due := int64(atOnce)
		for _, part := range parts {
			due = max(due, part(c))
		}
		return due
	}
}

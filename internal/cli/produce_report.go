package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sillage-io/sillage/internal/inspect"
)

// delivery is the account of what became of the input.
type delivery struct {
	stored   int64
	expired  int64 // of those stored
	skipped  int
	lastLine int // where the last record sent starts
	// Among the records sent, those that the broker refused or never answered for.
	refused, unknown lineRanges
}

// lineRanges holds the first and last line of each run of records.
type lineRanges [][2]int

// account adds a round's outcomes and returns its first failure.
func (d *delivery) account(target *produceTarget, round []lineRecord, outcomes []error) (failure error) {
	var previous *lineRanges
	for i, record := range round {
		d.lastLine = record.line
		if outcomes[i] == nil {
			d.stored++
			previous = nil
			if target.expired(record.Record) {
				d.expired++
			}
			continue
		}
		if failure == nil {
			failure = fmt.Errorf("line %d: %w", record.line, inspect.Refusal(outcomes[i], ""))
		}
		ranges := &d.unknown
		if refused(outcomes[i]) {
			ranges = &d.refused
		}
		if ranges != previous {
			*ranges = append(*ranges, [2]int{record.line})
		}
		(*ranges)[len(*ranges)-1][1], previous = record.line, ranges
	}
	return failure
}

func (r lineRanges) String() string {
	const maxShown = 20
	var words []string
	for _, lines := range r[:min(len(r), maxShown)] {
		if lines[0] == lines[1] {
			words = append(words, fmt.Sprint(lines[0]))
		} else {
			words = append(words, fmt.Sprintf("%d-%d", lines[0], lines[1]))
		}
	}
	if len(r) > maxShown {
		words = append(words, fmt.Sprintf("and more up to %d (--format json lists all)", r[len(r)-1][1]))
	}
	return strings.Join(words, ", ")
}

// report prints the account, or adds it to the failure.
func (d delivery) report(c *client, topic string, failure error) error {
	result := struct {
		Topic    string     `json:"topic"`
		Stored   int64      `json:"stored"`
		Skipped  int        `json:"skipped_lines"`
		LastLine int        `json:"last_line_sent"`
		Refused  lineRanges `json:"refused_lines,omitempty"`
		Unknown  lineRanges `json:"unknown_lines,omitempty"`
		Error    string     `json:"error,omitempty"`
	}{Topic: topic, Stored: d.stored, Skipped: d.skipped, LastLine: d.lastLine, Refused: d.refused, Unknown: d.unknown}
	if d.expired > 0 {
		c.remark("Warning: the topic's retention.ms may soon delete %s, being older than it allows. To keep old records: broker topic alter %s -c retention.ms=-1", plural(d.expired, "record"), topic)
	}
	if failure != nil {
		result.Error = failure.Error()
		// %v, so that the account is not lost when an interrupt is reworded.
		return errors.Join(fmt.Errorf("%w\n%s", failure, d.shortfall(topic)), c.result(result, ""))
	}
	skipped := ""
	if d.skipped > 0 {
		skipped = fmt.Sprintf(", passing over %s (blank, or a repeated header)", plural(d.skipped, "line"))
	}
	return c.result(result, sentence("Stored %s in %s%s.", plural(d.stored, "record"), topic, skipped))
}

func (d delivery) shortfall(topic string) string {
	if d.lastLine == 0 {
		return "Nothing was sent."
	}
	stored := fmt.Sprintf("Stored %s in %s", plural(d.stored, "record"), topic)
	if len(d.refused)+len(d.unknown) == 0 {
		return fmt.Sprintf("%s: all up to the one on line %d. Nothing after it was sent.", stored, d.lastLine)
	}
	text := stored + "."
	if len(d.refused) > 0 {
		text += fmt.Sprintf(" Lines not stored: %v.", d.refused)
	}
	if len(d.unknown) > 0 {
		text += fmt.Sprintf(" Lines that may or may not be stored: %v.", d.unknown)
	}
	return fmt.Sprintf("%s Nothing after the record on line %d was sent.", text, d.lastLine)
}

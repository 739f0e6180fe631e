package cli

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

const unknownTotal = -1

// progress counts records on a terminal, and does nothing elsewhere.
type progress struct{ bar *progressbar.ProgressBar }

func newProgress(stderr io.Writer, wanted bool, verb string, total int64) progress {
	if !wanted || total == 0 || !isTerminal(stderr) {
		return progress{}
	}
	return progress{progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(stderr),
		progressbar.OptionSetDescription(verb),
		progressbar.OptionSetWidth(16),
		progressbar.OptionShowCount(),
		progressbar.OptionShowIts(),
		progressbar.OptionSetItsString("records"),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionThrottle(100*time.Millisecond),
	)}
}

func (p progress) add(records int) {
	if p.bar != nil {
		_ = p.bar.Add(records)
	}
}

// clear frees the line for other output, until the next add.
func (p progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

package history

import (
	"fmt"
	"time"
)

// checkIsolation wants read_committed readers to see only what was committed by then.
func (c *checker) checkIsolation() {
	for _, poll := range c.reads {
		for _, entry := range poll.Entries {
			if w := c.writes[entry.ID]; poll.ReadCommitted && w != nil && w.Transaction != "" && !w.Delayed {
				c.checkVisible(c.transactions[w.Transaction], poll.At, func() string {
					return fmt.Sprintf("%s read its %s at offset %d", poll.describe(), w.describe(), entry.Offset)
				})
			}
		}
	}
}

// checkVisible judges the sight of a part of a transaction.
func (c *checker) checkVisible(t *Transaction, at time.Duration, sight func() string) {
	switch {
	case t.Ending == Refused:
		c.report(RefusedVisible, t, "the commit of %s got %s, but %s", t.describe(), t.Error, sight())
	case t.Ending == Aborted:
		c.report(AbortedRead, t, "nobody asked to commit %s, but %s", t.describe(), sight())
	case at < t.CommitAsked:
		c.report(AbortedRead, t, "%s was open until %.3fs, but %s", t.describe(), t.CommitAsked.Seconds(), sight())
	default:
		return
	}
	for _, end := range t.DelayedEnds {
		if end.Commit {
			c.report(DelayedEndTxn, t, "%s became visible after a delayed commit of epoch %d (%s)", t.describe(), end.Epoch, end.Outcome)
		}
	}
}

// checkFencing wants no request of an epoch that has passed to succeed.
func (c *checker) checkFencing() {
	for _, t := range c.Transactions {
		for _, end := range t.DelayedEnds {
			if end.Outcome == OK {
				c.report(DelayedEndTxn, t, "an EndTxn of epoch %d (commit: %t) was accepted while %s was open", end.Epoch, end.Commit, t.describe())
			}
		}
		if t.Fenced && c.committed(t.ID) {
			c.report(Unfenced, t, "%s was committed after its producer's successor had started", t.describe())
		}
	}
	for _, w := range c.Writes {
		if w.Delayed && (w.Outcome == OK || len(c.sightings[w.ID]) > 0) {
			c.report(Unfenced, w, "%s was taken after %s had ended", w.describe(), c.transactions[w.Transaction].describe())
		}
	}
}

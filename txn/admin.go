package txn

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// maxPatternBytes bounds the work of compiling and matching a client's regular expression.
const maxPatternBytes = 4096

// Describe answers one id's part of a DescribeTransactions request.
func (c *Coordinator) Describe(now time.Time, id string) kmsg.DescribeTransactionsResponseTransactionState {
	t, found := c.find(now, id)
	if !found {
		return kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: kerr.TransactionalIDNotFound.Code}
	}
	described := kmsg.DescribeTransactionsResponseTransactionState{
		TransactionalID: id, State: t.state.String(), ProducerID: t.producer.ID, ProducerEpoch: t.producer.Epoch,
		TimeoutMillis: t.timeoutMs, StartTimestamp: t.startedMs,
	}
	for _, topic := range t.topics() {
		described.Topics = append(described.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic(topic))
	}
	return described
}

// Filter is what a ListTransactions request asks for.
type Filter struct {
	// UnknownStates are the names asked for that no state has.
	UnknownStates []string

	states       map[string]bool
	producerIDs  map[int64]bool
	longerThanMs int64
	pattern      *regexp.Regexp
}

// NewFilter reads a request's filters.
func NewFilter(req *kmsg.ListTransactionsRequest) (Filter, error) {
	f := Filter{states: map[string]bool{}, producerIDs: map[int64]bool{}, longerThanMs: req.DurationFilterMillis}
	known := kmsg.TransactionStateStrings()
	for _, name := range req.StateFilters {
		if !f.states[name] && !slices.Contains(known, name) {
			f.UnknownStates = append(f.UnknownStates, name)
		}
		f.states[name] = true
	}
	for _, id := range req.ProducerIDFilters {
		f.producerIDs[id] = true
	}
	pattern := req.TransactionalIDPattern
	if pattern == nil || *pattern == "" {
		return f, nil
	}
	if len(*pattern) > maxPatternBytes {
		return f, protocol.Errorf(kerr.InvalidRegularExpression, "The pattern is longer than %d bytes.", maxPatternBytes)
	}
	var err error
	if f.pattern, err = regexp.Compile(*pattern); err != nil {
		return f, protocol.Errorf(kerr.InvalidRegularExpression, "%v", err)
	}
	f.pattern.Longest()
	return f, nil
}

func (f Filter) passes(t transaction, now time.Time) bool {
	return (len(f.states) == 0 || f.states[t.state.String()]) &&
		(len(f.producerIDs) == 0 || f.producerIDs[t.producer.ID]) &&
		(f.longerThanMs < 0 || now.UnixMilli()-t.startedMs > f.longerThanMs) &&
		(f.pattern == nil || f.pattern.FindString(t.id) == t.id)
}

// List returns the ids that pass a filter.
func (c *Coordinator) List(now time.Time, filter Filter) (listed []kmsg.ListTransactionsResponseTransactionState) {
	c.now = now
	c.completeAll()
	for id, t := range c.transactions {
		if filter.passes(t, now) {
			listed = append(listed, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: id, ProducerID: t.producer.ID, TransactionState: t.state.String(),
			})
		}
	}
	slices.SortFunc(listed, func(a, b kmsg.ListTransactionsResponseTransactionState) int {
		return strings.Compare(a.TransactionalID, b.TransactionalID)
	})
	return listed
}

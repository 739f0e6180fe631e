package plan

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/sillage-io/sillage/internal/sql/value"
)

type sortKey struct {
	name                   string
	index                  int
	descending, nullsFirst bool
}

func (k sortKey) String() string {
	if k.descending {
		return k.name + " DESC"
	}
	return k.name
}

// Compare orders two of Rows as ORDER BY says.
func (p *Plan) Compare(a, b value.Row) int {
	for _, key := range p.order {
		x, y := a[key.index], b[key.index]
		order, reverse := value.Compare(x, y), key.descending
		if x.Absent() || y.Absent() {
			reverse = !key.nullsFirst
		}
		if order != 0 && reverse {
			return -order
		} else if order != 0 {
			return order
		}
	}
	return 0
}

// maxResultBytes bounds the memory of a Result, as estimated.
const maxResultBytes = 1 << 30

// Result gathers the Rows of a plan. It is safe for concurrent use.
type Result struct {
	plan    *Plan
	updates bool

	mu sync.Mutex
	// rows are by their stored form, which their strings point into.
	rows           map[string]*tally
	count, arrived int64
	bytes          int
}

type tally struct {
	row            value.Row
	stored         string
	times, arrival int64
}

func (t *tally) bytes() int {
	const overheadBytes, valueBytes = 128, 32
	return overheadBytes + len(t.stored) + len(t.row)*valueBytes
}

// NewResult returns an empty result.
func (p *Plan) NewResult() *Result {
	return &Result{plan: p, updates: p.root.updates() != "", rows: map[string]*tally{}}
}

// Apply adds a row, or takes one back.
func (r *Result) Apply(row value.Row, retraction bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	stored := row.Stored()
	t := r.rows[stored]
	switch {
	case retraction && t == nil, r.full():
		return nil
	case retraction:
		if r.count, t.times = r.count-1, t.times-1; t.times == 0 {
			r.forget(t)
		}
		return nil
	case t == nil:
		own, err := value.ParseRow(stored)
		if err != nil {
			return err
		}
		t = &tally{row: own, stored: stored, arrival: r.arrived}
		r.rows[stored], r.arrived, r.bytes = t, r.arrived+1, r.bytes+t.bytes()
	}
	r.count, t.times = r.count+1, t.times+1
	r.trim()
	if r.bytes > maxResultBytes {
		return fmt.Errorf("the result takes more than %d MiB to keep in order: add a LIMIT, or write it to a table", maxResultBytes>>20)
	}
	return nil
}

func (r *Result) forget(t *tally) {
	delete(r.rows, t.stored)
	r.count, r.bytes = r.count-t.times, r.bytes-t.bytes()
}

// trim drops the rows that can never be within the LIMIT, now and then.
func (r *Result) trim() {
	const slack = 1024
	wanted := r.plan.Offset + r.plan.Limit
	if r.plan.Limit < 0 || r.updates || int64(len(r.rows))/2 < wanted+slack {
		return
	}
	for _, t := range r.sorted()[wanted:] {
		r.forget(t)
	}
}

// sorted breaks ties by arrival or, where a row that changes would then move, by the values.
func (r *Result) sorted() []*tally {
	all := make([]*tally, 0, len(r.rows))
	for _, t := range r.rows {
		all = append(all, t)
	}
	slices.SortFunc(all, func(a, b *tally) int {
		if order := r.plan.Compare(a.row, b.row); order != 0 {
			return order
		}
		if r.updates {
			return slices.CompareFunc(a.row, b.row, value.Compare)
		}
		return cmp.Compare(a.arrival, b.arrival)
	})
	return all
}

// full says that no further row can change the result.
func (r *Result) full() bool {
	return r.plan.Limit == 0 || r.plan.Limit > 0 && !r.plan.Ordered && !r.updates && r.count >= r.plan.Offset+r.plan.Limit
}

// Rows returns the result as it stands, with just the plan's Columns.
func (r *Result) Rows() (result []value.Row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	skip := r.plan.Offset
	for _, t := range r.sorted() {
		skipped := min(skip, t.times)
		skip -= skipped
		for i := skipped; i < t.times && int64(len(result)) != r.plan.Limit; i++ {
			result = append(result, t.row[:len(r.plan.Columns)])
		}
	}
	return result
}

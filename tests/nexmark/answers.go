package main

import (
	"fmt"
	"time"
)

const (
	window   = 10 * time.Second // also a session's gap
	hop      = 2 * time.Second
	delay    = 10 * time.Second
	wholeRun = 6 * time.Hour

	windowMillis = int64(window / time.Millisecond)
	hopMillis    = int64(hop / time.Millisecond)
)

// row has the fields of every query's results.
type row struct {
	Auction, Bidder, Person, Price, Reserve, Count, DateTime, Start, Last int64
	Name, City, State, Extra                                              string
}

// rows counts each row.
type rows map[row]int

// differenceFrom returns nil if r is want.
func (r rows) differenceFrom(want rows) error {
	var missing, surplus int
	var example string
	for one, count := range want {
		if r[one] < count {
			missing, example = missing+count-r[one], fmt.Sprintf("%+v is missing", one)
		}
	}
	for one, count := range r {
		if want[one] < count {
			surplus, example = surplus+count-want[one], fmt.Sprintf("%+v is too many", one)
		}
	}
	if example == "" {
		return nil
	}
	return fmt.Errorf("%d results are missing and %d too many; for one, %s", missing, surplus, example)
}

func toEuros(dollars int64) int64 { return dollars * 908 / 1000 }
func windowOf(millis int64) int64 { return millis - millis%windowMillis }
func (p person) local() bool      { return p.State == "OR" || p.State == "ID" || p.State == "CA" }
func (a auction) wanted() bool    { return a.Category == 10 }
func (b bid) sentinel() bool      { return b.Auction < 0 }

func (e *events) convertedBids() rows {
	answer := rows{}
	for _, b := range e.bids {
		answer[row{Auction: b.Auction, Bidder: b.Bidder, Price: toEuros(b.Price), DateTime: b.DateTime, Extra: b.Extra}]++
	}
	return answer
}

func (e *events) eachSale(visit func(person, auction)) {
	for _, a := range e.auctions {
		if a.Seller < int64(len(e.persons)) {
			visit(e.persons[a.Seller], a)
		}
	}
}

func (e *events) localItems() rows {
	answer := rows{}
	e.eachSale(func(p person, a auction) {
		if p.local() && a.wanted() {
			answer[row{Name: p.Name, City: p.City, State: p.State, Auction: a.ID}]++
		}
	})
	return answer
}

func (e *events) newSellers() rows {
	answer := rows{}
	e.eachSale(func(p person, a auction) {
		if start := windowOf(p.DateTime); start == windowOf(a.DateTime) {
			answer[row{Person: p.ID, Name: p.Name, Auction: a.ID, Reserve: a.Reserve, Start: start}]++
		}
	})
	return answer
}

func (e *events) hotItems() rows {
	counts := map[[2]int64]int64{}
	for _, b := range e.bids {
		for start := b.DateTime - b.DateTime%hopMillis; start > b.DateTime-windowMillis && !b.sentinel(); start -= hopMillis {
			counts[[2]int64{start, b.Auction}]++
		}
	}
	hottest := map[int64]row{}
	for key, count := range counts {
		start, id := key[0], key[1]
		if best := hottest[start]; count > best.Count || count == best.Count && id < best.Auction {
			hottest[start] = row{Start: start, Auction: id, Count: count}
		}
	}
	answer := rows{}
	for _, best := range hottest {
		answer[best]++
	}
	return answer
}

func (e *events) sessions() rows {
	answer, open := rows{}, map[int64]row{}
	for _, b := range e.bids {
		if b.sentinel() {
			continue
		}
		session, found := open[b.Bidder]
		if found && b.DateTime-session.Last >= windowMillis {
			answer[session]++
			found = false
		}
		if !found {
			session = row{Bidder: b.Bidder, Start: b.DateTime}
		}
		session.Count, session.Last = session.Count+1, b.DateTime
		open[b.Bidder] = session
	}
	for _, session := range open {
		answer[session]++
	}
	return answer
}

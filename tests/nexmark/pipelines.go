package main

import (
	"cmp"

	"github.com/sillage-io/sillage/stream"
)

func read[T any](p *stream.Pipeline, topic string) stream.Stream[T] {
	// A record's timestamp is its dateTime. No partition becomes idle, so a pause in the input makes no event late.
	return stream.From(p, topic, stream.JSON[T](), stream.IngestionTime(delay), stream.IdleAfter(0))
}

func write[T any](results stream.Stream[T]) { results.To(resultsTopic, stream.JSON[T]()) }

func convertCurrency(p *stream.Pipeline) {
	write(stream.Map(read[bid](p, bidsTopic), func(b bid) bid {
		b.Price = toEuros(b.Price)
		return b
	}))
}

func localItems(p *stream.Pipeline) {
	type seller struct {
		ID                int64
		Name, City, State string
	}
	type item struct{ ID, Seller int64 }
	type result struct {
		Name, City, State string
		Auction           int64
	}
	sellers := stream.Map(read[person](p, personsTopic).Filter(person.local), func(p person) seller { return seller{p.ID, p.Name, p.City, p.State} })
	items := stream.Map(read[auction](p, auctionsTopic).Filter(auction.wanted), func(a auction) item { return item{a.ID, a.Seller} })
	sales := stream.JoinWithin(
		stream.KeyBy(items, "by-seller", func(i item) int64 { return i.Seller }),
		stream.KeyBy(sellers, "by-id", func(s seller) int64 { return s.ID }, stream.AlreadyPartitioned()),
		"sales", stream.InnerJoin, wholeRun, wholeRun)
	write(stream.Map(sales.Stream(), func(sale stream.Pair[item, seller]) result {
		return result{sale.Right.Name, sale.Right.City, sale.Right.State, sale.Left.ID}
	}))
}

func hotItems(p *stream.Pipeline) {
	type item struct{ Start, Auction, Count int64 }
	bids := stream.KeyBy(read[bid](p, bidsTopic), "by-auction", func(b bid) int64 { return b.Auction }, stream.AlreadyPartitioned())
	counts := stream.Map(stream.Aggregate(bids, "counts", stream.Hopping(window, hop), stream.Count[bid]()),
		func(pane stream.Pane[int64, int64]) item { return item{pane.Start.UnixMilli(), pane.Key, pane.Value} })
	hottest := stream.Aggregate(stream.KeyBy(counts, "by-window", func(i item) int64 { return i.Start }), "hottest", stream.Fixed(hop),
		stream.Top(1, func(a, b item) int { return cmp.Or(cmp.Compare(a.Count, b.Count), cmp.Compare(b.Auction, a.Auction)) }))
	write(stream.Map(hottest, func(pane stream.Pane[int64, []item]) item { return pane.Value[0] }))
}

func newSellers(p *stream.Pipeline) {
	type newcomer struct {
		Person, Start int64
		Name          string
	}
	type listing struct{ Seller, Auction, Reserve, Start int64 }
	type result struct {
		Person, Auction, Reserve, Start int64
		Name                            string
	}
	newcomers := stream.Map(read[person](p, personsTopic), func(p person) newcomer { return newcomer{p.ID, windowOf(p.DateTime), p.Name} })
	listings := stream.Map(read[auction](p, auctionsTopic), func(a auction) listing { return listing{a.Seller, a.ID, a.Reserve, windowOf(a.DateTime)} })
	pairs := stream.JoinWithin(
		stream.KeyBy(listings, "by-seller", func(l listing) int64 { return l.Seller }),
		stream.KeyBy(newcomers, "by-id", func(n newcomer) int64 { return n.Person }, stream.AlreadyPartitioned()),
		"sales", stream.InnerJoin, window, window).Stream()
	together := pairs.Filter(func(pair stream.Pair[listing, newcomer]) bool { return pair.Left.Start == pair.Right.Start })
	write(stream.Map(together, func(pair stream.Pair[listing, newcomer]) result {
		return result{pair.Right.Person, pair.Left.Auction, pair.Left.Reserve, pair.Left.Start, pair.Right.Name}
	}))
}

func sessions(p *stream.Pipeline) {
	type session struct{ Bidder, Count, Start, Last int64 }
	bidders := stream.KeyBy(stream.Map(read[bid](p, bidsTopic), func(b bid) int64 { return b.Bidder }), "by-bidder", func(id int64) int64 { return id })
	write(stream.Map(stream.Aggregate(bidders, "sessions", stream.Sessions(window), stream.Count[int64]()), func(pane stream.Pane[int64, int64]) session {
		return session{pane.Key, pane.Value, pane.Start.UnixMilli(), pane.End.Add(-window).UnixMilli()}
	}))
}

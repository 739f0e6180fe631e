package main

import "github.com/sillage-io/sillage/stream"

type query struct {
	name, title string
	ofBids      bool // or of persons and auctions
	stateful    bool
	// updates says that only the last result of each window counts.
	updates bool
	declare func(*stream.Pipeline)
	sql     string // empty if there is none
	answer  func(*events) rows
}

var queries = []query{
	{name: "q1", title: "convert each bid", ofBids: true, declare: convertCurrency, sql: convertCurrencySQL, answer: (*events).convertedBids},
	{name: "q3", title: "filter and join", stateful: true, declare: localItems, sql: localItemsSQL, answer: (*events).localItems},
	{name: "q5", title: "hopping counts, then their maximum", ofBids: true, stateful: true, updates: true, declare: hotItems, answer: (*events).hotItems},
	{name: "q8", title: "join in a window", stateful: true, declare: newSellers, sql: newSellersSQL, answer: (*events).newSellers},
	{name: "q11", title: "sessions", ofBids: true, stateful: true, declare: sessions, sql: sessionsSQL, answer: (*events).sessions},
}

func (q query) String() string { return q.name }

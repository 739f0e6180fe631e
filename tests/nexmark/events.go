package main

import (
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/segmentio/encoding/json"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	personsTopic  = "persons"
	auctionsTopic = "auctions"
	bidsTopic     = "bids"
	resultsTopic  = "results"
	partitions    = 4

	// eventsPerSecond is in event time, and counts the events that a query reads.
	eventsPerSecond = 10_000
)

type person struct {
	ID         int64  `json:"id"`
	Name       string `json:"name"`
	Email      string `json:"email"`
	CreditCard string `json:"creditCard"`
	City       string `json:"city"`
	State      string `json:"state"`
	DateTime   int64  `json:"dateTime"`
	Extra      string `json:"extra"`
}

type auction struct {
	ID          int64  `json:"id"`
	ItemName    string `json:"itemName"`
	Description string `json:"description"`
	InitialBid  int64  `json:"initialBid"`
	Reserve     int64  `json:"reserve"`
	DateTime    int64  `json:"dateTime"`
	Expires     int64  `json:"expires"`
	Seller      int64  `json:"seller"`
	Category    int64  `json:"category"`
	Extra       string `json:"extra"`
}

type bid struct {
	Auction  int64  `json:"auction"`
	Bidder   int64  `json:"bidder"`
	Price    int64  `json:"price"`
	DateTime int64  `json:"dateTime"`
	Extra    string `json:"extra"`
}

// events is all that a generator has made.
type events struct {
	persons  []person
	auctions []auction
	bids     []bid
}

// generator makes Nexmark's mix: of 50 events, 1 is a person, 3 are auctions and 46 are bids. It makes either the
// bids or the others, as no query here reads both.
type generator struct {
	events
	ofBids bool
	random *rand.Rand
	text   string
	epoch  int64
	made   int64
}

func newGenerator(ofBids bool, epoch time.Time) *generator {
	g := &generator{ofBids: ofBids, random: rand.New(rand.NewPCG(1, 1)), epoch: epoch.UnixMilli()}
	letters := make([]byte, 1<<20)
	for i := range letters {
		letters[i] = byte('a' + g.random.IntN(26))
	}
	g.text = string(letters)
	return g
}

func (g *generator) now() int64 { return g.epoch + g.made*1000/eventsPerSecond }

func (g *generator) next(count int) []*kgo.Record {
	const bidsPerPerson, auctionsPerPerson = 46, 3
	records := make([]*kgo.Record, count)
	for i := range records {
		switch {
		case g.ofBids:
			records[i] = g.addBid(g.bid(g.made/bidsPerPerson, g.made*auctionsPerPerson/bidsPerPerson))
		case g.made%(1+auctionsPerPerson) == 0:
			records[i] = g.addPerson(g.person(int64(len(g.persons))))
		default:
			records[i] = g.addAuction(g.auction(int64(len(g.auctions)), int64(len(g.persons)-1)))
		}
		g.made++
	}
	return records
}

// sentinels are bids far ahead, with keys enough to reach every task. They close all windows but their own.
func (g *generator) sentinels() []*kgo.Record {
	const count, aheadMillis = 16 * partitions, 600_000
	var records []*kgo.Record
	for id := int64(-count); id < 0 && g.ofBids; id++ {
		records = append(records, g.addBid(bid{Auction: id, Bidder: id, DateTime: g.now() + aheadMillis}))
	}
	return records
}

var (
	states = []string{"AZ", "CA", "ID", "OR", "WA", "WY"}
	cities = []string{"Tucson", "Fresno", "Nampa", "Eugene", "Tacoma", "Casper"}
)

func (g *generator) person(id int64) person {
	place := g.random.IntN(len(states))
	return person{
		ID: id, Name: g.words(12), Email: g.words(8) + "@example.com", CreditCard: g.words(19),
		City: cities[place], State: states[place], DateTime: g.now(), Extra: g.words(130),
	}
}

func (g *generator) auction(id, newestPerson int64) auction {
	const firstCategory, categories = 10, 5
	initial := g.price()
	return auction{
		ID: id, ItemName: g.words(12), Description: g.words(50), InitialBid: initial, Reserve: initial + g.price(),
		DateTime: g.now(), Expires: g.now() + 1 + g.random.Int64N(400), Seller: g.pick(newestPerson, 1000, 4),
		Category: firstCategory + g.random.Int64N(categories), Extra: g.words(390),
	}
}

func (g *generator) bid(newestPerson, newestAuction int64) bid {
	return bid{
		Auction: g.pick(newestAuction, 100, 2), Bidder: g.pick(newestPerson, 1000, 4), Price: g.price(),
		DateTime: g.now(), Extra: g.words(68),
	}
}

// pick returns the hot id, which changes with every hundredth, but one time in coldOneIn any that is active or soon to come.
func (g *generator) pick(newest, active int64, coldOneIn int) int64 {
	const hotEvery, lead = 100, 10
	if g.random.IntN(coldOneIn) > 0 {
		return newest / hotEvery * hotEvery
	}
	oldest := max(0, newest-active)
	return oldest + g.random.Int64N(newest-oldest+1+lead)
}

func (g *generator) price() int64 { return int64(math.Pow(10, g.random.Float64()*6) * 100) }

func (g *generator) words(length int) string {
	at := g.random.IntN(len(g.text) - length)
	return g.text[at : at+length]
}

func (g *generator) addPerson(p person) *kgo.Record {
	g.persons = append(g.persons, p)
	return record(personsTopic, p.ID, p.DateTime, p)
}

func (g *generator) addAuction(a auction) *kgo.Record {
	g.auctions = append(g.auctions, a)
	return record(auctionsTopic, a.ID, a.DateTime, a)
}

func (g *generator) addBid(b bid) *kgo.Record {
	g.bids = append(g.bids, b)
	return record(bidsTopic, b.Auction, b.DateTime, b)
}

func record(topic string, key, millis int64, event any) *kgo.Record {
	value, _ := json.Marshal(event) // numbers and strings cannot fail
	return &kgo.Record{Topic: topic, Key: strconv.AppendInt(nil, key, 10), Value: value, Timestamp: time.UnixMilli(millis)}
}

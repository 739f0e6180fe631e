package demo

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/schema/serde"
)

var (
	cities = []string{"Lisbon", "Osaka", "Marseille", "Halifax", "Mombasa", "Valparaíso"}
	prices = []struct {
		item  string
		cents int
	}{{"rope", 1250}, {"compass", 4800}, {"lantern", 2990}, {"chart", 1800}, {"anchor", 12900}, {"sail", 34000}}
)

// One order in lateOdds was placed long before it is sent, which the job counts as late.
const lateOdds, lateBy = 150, time.Minute

// orders invents them at a rate that swells and ebbs.
type orders struct {
	schema *serde.Schema
	next   time.Time
	count  int
}

func (o *orders) until(now time.Time) (records []*kgo.Record, _ error) {
	if oldest := now.Add(-history); o.next.Before(oldest) { // The machine has slept.
		o.next = oldest
	}
	for ; o.next.Before(now); o.next = o.next.Add(gap(o.next)) {
		record, err := o.invent(o.next)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

func gap(at time.Time) time.Duration {
	seconds := float64(at.Unix())
	perSecond := 22 + 9*math.Sin(seconds/70) + 4*math.Sin(seconds/19)
	return time.Duration(rand.ExpFloat64() / perSecond * float64(time.Second))
}

func (o *orders) invent(sent time.Time) (*kgo.Record, error) {
	o.count++
	placed, price, quantity := sent, prices[rand.N(len(prices))], 1+rand.N(3)
	if rand.N(lateOdds) == 0 {
		placed = sent.Add(-lateBy)
	}
	document, err := json.Marshal(map[string]any{
		"id": o.count, "city": cities[min(rand.N(len(cities)), rand.N(len(cities)))], "item": price.item, "quantity": quantity,
		"total": float64(price.cents*quantity) / 100, "placed": placed.UnixMilli(),
	})
	if err != nil {
		return nil, err
	}
	value, err := o.schema.AppendRecord(nil, document)
	return &kgo.Record{Topic: ordersTopic, Key: fmt.Appendf(nil, "customer-%d", 1+rand.N(500)), Value: value, Timestamp: sent}, err
}

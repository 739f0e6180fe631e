//go:build faults

package stream

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream"
)

const (
	job        = "shop"
	partitions = 4

	payWithin   = time.Second
	spendWindow = time.Second
	trendWindow = 4 * time.Second
	trendHop    = 2 * time.Second
	delay       = 3 * time.Second // no record of the shop is further out of order

	customers, regions = 50, 5
)

var (
	inputs  = []string{"orders", "payments"}
	outputs = []string{"settled", "spend", "trend"}
)

// An event is an order or its payment. One with the Order 0 only moves the watermark.
type event struct {
	Order, Customer, Cents int
	At                     time.Time
}

type settlement struct {
	Order, Customer, Cents int
	Paid                   bool
}

type total struct {
	Key, Cents int
	Start      int64
}

// pipeline joins orders to their payments, sums what each customer paid, and sums those sums by region.
func pipeline() *stream.Pipeline {
	p := stream.New(job)
	byOrder := func(topic string) stream.Keyed[int, event] {
		events := stream.From(p, topic, stream.JSON[event](), stream.EventTime(func(e event) time.Time { return e.At }, delay), stream.IdleAfter(0))
		return stream.KeyBy(events.Filter(func(e event) bool { return e.Order != 0 }), topic+"-by-order", func(e event) int { return e.Order })
	}
	settled := stream.Map(stream.JoinWithin(byOrder("orders"), byOrder("payments"), "settle", stream.LeftJoin, 0, payWithin).Stream(),
		func(pair stream.Pair[event, event]) settlement {
			return settlement{pair.Left.Order, pair.Left.Customer, pair.Left.Cents, pair.HasRight}
		})
	settled.To("settled", stream.JSON[settlement]())

	totalOf := func(pane stream.Pane[int, int]) total { return total{pane.Key, pane.Value, pane.Start.UnixMilli()} }
	paid := stream.KeyBy(settled.Filter(func(s settlement) bool { return s.Paid }), "by-customer", func(s settlement) int { return s.Customer })
	spend := stream.Map(stream.Aggregate(paid, "spend", stream.Fixed(spendWindow), stream.Sum(func(s settlement) int { return s.Cents })), totalOf)
	spend.To("spend", stream.JSON[total]())

	byRegion := stream.KeyBy(spend, "by-region", func(t total) int { return t.Key % regions }, stream.Parallelism(2))
	trend := stream.Aggregate(byRegion, "trend", stream.Hopping(trendWindow, trendHop), stream.Sum(func(t total) int { return t.Cents }))
	stream.Map(trend, totalOf).To("trend", stream.JSON[total]())
	return p
}

// A shop makes the input, and works out the batch answer without the stream layer.
type shop struct {
	random       *rand.Rand
	clock        time.Time
	settled      []settlement
	spend, trend map[total]int // by Key and Start
}

func newShop(seed uint64) *shop {
	return &shop{random: rand.New(rand.NewPCG(seed, 1)), clock: time.Now().Add(-24 * time.Hour), spend: map[total]int{}, trend: map[total]int{}}
}

// trade produces until stop is closed, and then closes every window.
func (s *shop) trade(ctx context.Context, client *kgo.Client, stop <-chan struct{}) error {
	const ordersAtOnce = 25
	for tick := time.Tick(50 * time.Millisecond); ; {
		var records []*kgo.Record
		select {
		case <-tick:
			for range ordersAtOnce {
				records = append(records, s.order()...)
			}
		case <-stop:
			for i := range len(inputs) * partitions {
				records = append(records, recordOf(inputs[i/partitions], i%partitions, event{At: s.clock.Add(time.Hour)}))
			}
			return client.ProduceSync(ctx, records...).FirstErr()
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
	}
}

func (s *shop) order() []*kgo.Record {
	upTo := func(limit time.Duration) time.Duration { return time.Duration(s.random.Int64N(int64(limit))) }
	s.clock = s.clock.Add(20 * time.Millisecond)
	order := event{len(s.settled) + 1, s.random.IntN(customers), 1 + s.random.IntN(10_000), s.clock.Add(upTo(time.Second)).Truncate(time.Millisecond)}
	payment := event{Order: order.Order, At: order.At.Add(upTo(payWithin * 3 / 2)).Truncate(time.Millisecond)}
	paid := payment.At.Sub(order.At) <= payWithin
	s.settled = append(s.settled, settlement{order.Order, order.Customer, order.Cents, paid})
	if paid {
		s.spend[total{Key: order.Customer, Start: payment.At.Truncate(spendWindow).UnixMilli()}] += order.Cents
		for start := payment.At.Truncate(trendHop); payment.At.Sub(start) < trendWindow; start = start.Add(-trendHop) {
			s.trend[total{Key: order.Customer % regions, Start: start.UnixMilli()}] += order.Cents
		}
	}
	return []*kgo.Record{recordOf("orders", s.random.IntN(partitions), order), recordOf("payments", s.random.IntN(partitions), payment)}
}

func recordOf(topic string, partition int, e event) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte(jsonOf(e))}
}

func jsonOf(value any) string {
	text, _ := json.Marshal(value) // these types cannot fail
	return string(text)
}

// results counts each "topic value".
type results map[string]int

func (s *shop) answer() results {
	want := results{}
	for _, one := range s.settled {
		want["settled "+jsonOf(one)]++
	}
	for topic, totals := range map[string]map[total]int{"spend": s.spend, "trend": s.trend} {
		for pane, cents := range totals {
			pane.Cents = cents
			want[topic+" "+jsonOf(pane)]++
		}
	}
	return want
}

// compare names one result that is missing, and one that is wrong or repeated.
func (r results) compare(want results) (missing, surplus error) {
	return want.beyond(r, "missing"), r.beyond(want, "wrong or repeated")
}

func (r results) beyond(other results, verdict string) error {
	count, example := 0, ""
	for result, times := range r {
		if times > other[result] {
			count, example = count+times-other[result], max(example, result)
		}
	}
	if count == 0 {
		return nil
	}
	return fmt.Errorf("%d results are %s, such as %s", count, verdict, example)
}

func (r results) count() (all int) {
	for _, times := range r {
		all += times
	}
	return all
}

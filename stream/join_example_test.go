package stream_test

import (
	"fmt"
	"log"
	"time"

	"github.com/sillage-io/sillage/stream"
)

// joinExampleT stands in for a test's *testing.T.
type joinExampleT struct{}

func (joinExampleT) Helper()                           {}
func (joinExampleT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

func ExampleJoinWithin() {
	type event struct {
		Order string
		At    time.Time
	}
	p := stream.New("payments")
	read := func(topic string) stream.Keyed[string, event] {
		events := stream.From(p, topic, stream.JSON[event](), stream.EventTime(func(e event) time.Time { return e.At }, time.Minute))
		return stream.KeyBy(events, topic, func(e event) string { return e.Order })
	}
	pairs := stream.JoinWithin(read("orders"), read("payments"), "paid", stream.LeftJoin, 0, time.Hour)
	stream.Map(pairs.Stream(), func(p stream.Pair[event, event]) string {
		if !p.HasRight {
			return p.Left.Order + " is unpaid"
		}
		return fmt.Sprintf("%s was paid after %v", p.Left.Order, p.Right.At.Sub(p.Left.At))
	}).To("results", stream.String())

	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	d := stream.NewDriver(joinExampleT{}, p, noon)
	stream.Send(d, "orders", stream.JSON[event](), event{"A", noon}, event{"B", noon})
	stream.Send(d, "payments", stream.JSON[event](), event{"B", noon.Add(10 * time.Minute)})
	d.End()
	for _, result := range stream.Output(d, "results", stream.String()) {
		fmt.Println(result.Value)
	}
	// Output:
	// B was paid after 10m0s
	// A is unpaid
}

func ExampleJoinTableAsOf() {
	type sale struct {
		Currency string
		Amount   float64
	}
	p := stream.New("revenue")
	rates := stream.FromTable(p, "rates", stream.String(), stream.JSON[float64]())
	sales := stream.KeyBy(stream.From(p, "sales", stream.JSON[sale]()), "by-currency", func(s sale) string { return s.Currency })
	pairs := stream.JoinTableAsOf(sales, rates, "converted", stream.InnerJoin)
	stream.Map(pairs.Stream(), func(p stream.Pair[sale, float64]) float64 { return p.Left.Amount * p.Right }).To("dollars", stream.JSON[float64]())

	at := func(hour int) time.Time { return time.Date(2026, 3, 1, hour, 0, 0, 0, time.UTC) }
	d := stream.NewDriver(joinExampleT{}, p, at(12))
	stream.SendRecord(d, "rates", stream.JSON[float64](), stream.Record[float64]{Key: []byte("EUR"), Value: 1.25, Time: at(9)})
	stream.SendRecord(d, "rates", stream.JSON[float64](), stream.Record[float64]{Key: []byte("EUR"), Value: 1.5, Time: at(11)})
	stream.SendRecord(d, "sales", stream.JSON[sale](), stream.Record[sale]{Value: sale{"EUR", 100}, Time: at(10)})
	d.End()
	fmt.Println(stream.Output(d, "dollars", stream.JSON[float64]())[0].Value)
	// Output: 125
}

func ExampleJoinTables() {
	p := stream.New("contacts")
	names := stream.FromTable(p, "names", stream.String(), stream.String())
	phones := stream.FromTable(p, "phones", stream.String(), stream.String())
	contacts := stream.JoinTables(names, phones, "contacts", stream.LeftJoin)

	d := stream.NewDriver(joinExampleT{}, p, time.Now())
	stream.SendRecord(d, "names", stream.String(), stream.Record[string]{Key: []byte("7"), Value: "Reception"})
	stream.SendRecord(d, "phones", stream.String(), stream.Record[string]{Key: []byte("7"), Value: "555-0100"})
	contact, _ := stream.Lookup(d, contacts, "7")
	fmt.Printf("%+v\n", contact)
	d.SendTombstone("phones", []byte("7"))
	contact, _ = stream.Lookup(d, contacts, "7")
	fmt.Printf("%+v\n", contact)
	// Output:
	// {Left:Reception Right:555-0100 HasLeft:true HasRight:true}
	// {Left:Reception Right: HasLeft:true HasRight:false}
}

// Command fares adds up taxi fares by day and borough. It reads a CSV file with the columns pickup, fare and
// pickup_borough, in any order of time, and prints a line of JSON for each total. With -b it writes the topic
// daily-fares instead, and carries on where it was if it is stopped and run again.
//
//	go run ./stream/examples/fares taxis.csv
//
// It is not offered to other programs as a package.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sillage-io/sillage/stream"
)

type trip struct {
	Pickup  time.Time
	Borough string
	Cents   int64
}

type dailyFares struct {
	Day     string  `json:"day"`
	Borough string  `json:"borough"`
	Fares   float64 `json:"fares"`
}

func parseTrip(cells []string) (trip, error) {
	const maxFare = 1e9
	pickup, err := time.Parse(time.DateTime, cells[0])
	if err != nil {
		return trip{}, fmt.Errorf("the pickup %q is not a time such as 2019-03-23 20:21:09", cells[0])
	}
	fare, err := strconv.ParseFloat(cells[1], 64)
	if err != nil || math.IsNaN(fare) || math.Abs(fare) > maxFare {
		return trip{}, fmt.Errorf("the fare %q is not an amount such as 7.50", cells[1])
	}
	return trip{Pickup: pickup, Borough: cells[2], Cents: int64(math.Round(fare * 100))}, nil
}

func run(ctx context.Context, path, brokers string, out io.Writer) error {
	p := stream.New("daily-fares")
	file := csvFile[trip]{path: path, columns: []string{"pickup", "fare", "pickup_borough"}, parse: parseTrip}
	// A bounded run closes no window before the end, so it needs no delay.
	trips := stream.FromSource(p, "trips", file, stream.EventTime(func(t trip) time.Time { return t.Pickup }, 0))
	boroughs := stream.KeyBy(trips, "by-borough", func(t trip) string { return t.Borough })
	days := stream.Aggregate(boroughs, "days", stream.Fixed(24*time.Hour), stream.Sum(func(t trip) int64 { return t.Cents }))
	totals := stream.Map(days, func(pane stream.Pane[string, int64]) dailyFares {
		return dailyFares{pane.Start.Format(time.DateOnly), pane.Key, float64(pane.Value) / 100}
	})
	if brokers != "" {
		totals.To("daily-fares", stream.JSON[dailyFares]())
		return p.Run(ctx, stream.Bounded(), stream.Brokers(strings.Split(brokers, ",")...))
	}
	totals.ToSink("print", stream.SinkFunc[dailyFares](func(_ context.Context, records []stream.Record[dailyFares]) error {
		for _, record := range records {
			if err := json.NewEncoder(out).Encode(record.Value); err != nil {
				return err
			}
		}
		return nil
	}))
	return p.Run(ctx, stream.Bounded(), stream.Standalone())
}

func main() {
	log.SetFlags(0)
	brokers := flag.String("b", "", "comma-separated `addresses` of brokers")
	if flag.Parse(); flag.NArg() != 1 {
		log.Print("usage: fares [-b HOST:PORT] FILE")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, flag.Arg(0), *brokers, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

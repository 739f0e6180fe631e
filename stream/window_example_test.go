package stream_test

import (
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/sillage-io/sillage/stream"
)

// outsideATest stands in for a *testing.T.
type outsideATest struct{}

func (outsideATest) Helper()                           {}
func (outsideATest) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }

func ExampleAggregate() {
	type Score struct {
		Team   string
		Points int
		At     time.Time
	}
	p := stream.New("league")
	scores := stream.From(p, "scores", stream.JSON[Score](), stream.EventTime(func(s Score) time.Time { return s.At }, 0))
	teams := stream.KeyBy(scores, "by-team", func(s Score) string { return s.Team })
	window := stream.Fixed(time.Minute).Lateness(time.Hour).Retracting()
	totals := stream.JSON[stream.Pane[string, int]]()
	stream.Aggregate(teams, "totals", window, stream.Sum(func(s Score) int { return s.Points })).To("totals", totals)

	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	d := stream.NewDriver(outsideATest{}, p, noon)
	stream.Send(d, "scores", stream.JSON[Score](),
		Score{"red", 5, noon},
		Score{"red", 7, noon.Add(70 * time.Second)},
		Score{"red", 9, noon.Add(30 * time.Second)})
	for _, record := range stream.Output(d, "totals", totals) {
		pane := record.Value
		fmt.Println(pane.Key, pane.Start.Format("15:04"), pane.Value, pane.Timing, "retraction:", record.Retraction)
	}
	// Output:
	// red 12:00 5 on-time retraction: false
	// red 12:00 5 on-time retraction: true
	// red 12:00 14 late retraction: false
}

func ExampleSessionsUntil() {
	type Click struct {
		User, Page string
		Minute     int
	}
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	at := func(c Click) time.Time { return noon.Add(time.Duration(c.Minute) * time.Minute) }
	p := stream.New("shop")
	clicks := stream.From(p, "clicks", stream.JSON[Click](), stream.EventTime(at, 10*time.Minute))
	users := stream.KeyBy(clicks, "by-user", func(c Click) string { return c.User })
	visits := stream.SessionsUntil(30*time.Minute, func(c Click) bool { return c.Page == "logout" })
	counts := stream.JSON[stream.Pane[string, int64]]()
	stream.Aggregate(users, "visits", visits, stream.Count[Click]()).To("visits", counts)

	d := stream.NewDriver(outsideATest{}, p, noon)
	stream.Send(d, "clicks", stream.JSON[Click](), Click{"u1", "home", 0}, Click{"u1", "login", 9}, Click{"u1", "logout", 5})
	d.End()
	for _, record := range stream.Output(d, "visits", counts) {
		fmt.Println(record.Value.Start.Format("15:04"), "to", record.Value.End.Format("15:04"), "clicks:", record.Value.Value)
	}
	// Output:
	// 12:00 to 12:05 clicks: 2
	// 12:09 to 12:39 clicks: 1
}

func ExampleCustom() {
	inOrder := stream.Custom(stream.Fold[string, []string, []string]{
		Name: "words",
		Add: func(words *[]string, word string) error {
			*words = append(*words, word)
			return nil
		},
		Result: func(words *[]string) ([]string, error) { return slices.Sorted(slices.Values(*words)), nil },
	})
	p := stream.New("words")
	byLength := stream.KeyBy(stream.From(p, "words", stream.String()), "by-length", func(word string) int { return len(word) })
	pairs := stream.Global().Trigger(stream.AfterCount(2)).Discarding()
	lists := stream.JSON[stream.Pane[int, []string]]()
	stream.Aggregate(byLength, "pairs", pairs, inOrder).To("pairs", lists)

	d := stream.NewDriver(outsideATest{}, p, time.Now())
	stream.Send(d, "words", stream.String(), "wake", "sea", "foam", "aft", "keel")
	for _, record := range stream.Output(d, "pairs", lists) {
		fmt.Println(record.Value.Key, record.Value.Value)
	}
	// Output:
	// 4 [foam wake]
	// 3 [aft sea]
}

// Command scores adds up each team's points in windows of two minutes. Run as many copies as you like.
//
//	broker topic create scores
//	go run ./stream/examples/scores &
//	echo '{"team":"red","points":5,"at":"'$(date -u +%FT%TZ)'"}' | broker produce scores
//	broker consume totals
//
// It is not offered to other programs as a package.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/sillage-io/sillage/stream"
)

type score struct {
	Team   string    `json:"team"`
	Points int       `json:"points"`
	At     time.Time `json:"at"`
}

type total = stream.Pane[string, int]

// teamTotals emits a running total 5 s after a score, the window's total when it ends, and a correction for each
// score that comes within the next hour.
func teamTotals() *stream.Pipeline {
	p := stream.New("team-totals")
	p.DeadLetters("bad-scores")
	scores := stream.From(p, "scores", stream.JSON[score](),
		stream.EventTime(func(s score) time.Time { return s.At }, 5*time.Second), stream.FollowClock())
	teams := stream.KeyBy(scores, "by-team", func(s score) string { return s.Team })
	window := stream.Fixed(2 * time.Minute).Early(stream.After(5 * time.Second)).Lateness(time.Hour)
	stream.Aggregate(teams, "totals", window, stream.Sum(func(s score) int { return s.Points })).To("totals", stream.JSON[total]())
	return p
}

func main() {
	brokers := flag.String("b", "localhost:9092", "comma-separated `addresses` of brokers")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := teamTotals().Run(ctx, stream.Brokers(strings.Split(*brokers, ",")...))
	if stop(); err != nil {
		log.Fatal(err)
	}
}

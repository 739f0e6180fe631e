package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/sillage-io/sillage/stream"
)

func TestATotalIsEarlyThenOnTimeThenCorrected(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	d := stream.NewDriver(t, teamTotals(), noon)
	expect := func(want string) {
		t.Helper()
		got := ""
		for _, record := range stream.Output(d, "totals", stream.JSON[total]()) {
			got += fmt.Sprint(record.Value.Key, " ", record.Value.Timing, " ", record.Value.Value)
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	stream.Send(d, "scores", stream.JSON[score](), score{"red", 5, noon}, score{"red", 2, noon})
	expect("")
	d.SetClock(noon.Add(5 * time.Second))
	expect("red early 7")
	d.SetClock(noon.Add(3 * time.Minute))
	expect("red on-time 7")
	stream.Send(d, "scores", stream.JSON[score](), score{"red", 9, noon.Add(time.Minute)})
	expect("red late 16")
}

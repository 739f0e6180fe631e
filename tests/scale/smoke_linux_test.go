package main

import (
	"testing"
	"time"
)

// These runs are far too small to judge a broker. They show that the checks still work.

func TestEachJobRuns(t *testing.T) {
	const size = 10
	for _, j := range jobs {
		c, err := j.run(t.Context(), size, func(*broker) error { return nil })
		if err != nil {
			t.Fatal(err)
		}
		if c.fill.cpu <= c.idle.cpu || c.restart.peakBytes == 0 {
			t.Errorf("%s was not measured: %+v", j.name, c)
		}
	}
}

func TestTheSoakRuns(t *testing.T) {
	err := withBroker(soakSettings, func(b *broker) error {
		findings, err := soak(t.Context(), b, 200*time.Millisecond)
		for _, f := range findings {
			if f.measured <= 0 {
				t.Errorf("%s was not measured", f.name)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

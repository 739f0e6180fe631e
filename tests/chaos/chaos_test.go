package main

import (
	"slices"
	"testing"
	"time"
)

func TestEveryBugCanStillBePlanted(t *testing.T) {
	for _, b := range bugs {
		if _, err := b.sources(); err != nil {
			t.Error(err)
		}
	}
}

func TestASeedFixesItsPlanWhichHasEveryKind(t *testing.T) {
	for seed := range uint64(20) {
		first, again, seen := plan(seed, 3, len(kinds), time.Second), plan(seed, 3, len(kinds), time.Second), counts{}
		for i, f := range first {
			if g := again[i]; f.name != g.name || f.after != g.after || f.hold != g.hold || f.victim != g.victim || f.random.Uint64() != g.random.Uint64() {
				t.Fatalf("seed %d gave %+v, then %+v", seed, f, g)
			}
			seen[f.label]++
		}
		if len(seen) != len(kinds) {
			t.Errorf("seed %d has only %v", seed, seen)
		}
	}
}

func TestSeedLists(t *testing.T) {
	if seeds, err := parseSeeds("4,7-9"); err != nil || !slices.Equal(seeds, []uint64{4, 7, 8, 9}) {
		t.Errorf("got %v, %v", seeds, err)
	}
	for _, bad := range []string{"", "x", "3-1", "1-", "-1", "1,,2", "0-9223372036854775807"} {
		if _, err := parseSeeds(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

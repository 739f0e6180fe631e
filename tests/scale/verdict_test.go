package main

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestFlatTellsALeakFromNoise(t *testing.T) {
	for name, test := range map[string]struct {
		at   func(n int) int
		flat bool
	}{
		"constant":       {func(int) int { return 100 }, true},
		"warm-up":        {func(n int) int { return min(n, 100) }, true},
		"sawtooth":       {func(n int) int { return 100 + n%30 }, true},
		"late spike":     {func(n int) int { return 100 + n/395*1000 }, true},
		"falling":        {func(n int) int { return 500 - n }, true},
		"slow leak":      {func(n int) int { return 100 + n/20 }, false},
		"leaky sawtooth": {func(n int) int { return 100 + n%30 + n/10 }, false},
		"late step":      {func(n int) int { return 100 + n/320*20 }, false},
	} {
		samples := make([]float64, 400)
		for n := range samples {
			samples[n] = float64(test.at(n))
		}
		if got := flat(name, "", samples, 2); got.passed() != test.flat {
			t.Errorf("%+v: passed is %v", got, got.passed())
		}
	}
}

func TestGrowthIsJudgedWithoutWhatAnEmptyBrokerTakes(t *testing.T) {
	idle := phase{time.Second, 100 * megabyte}
	above := func(cpuMs, memoryMB int64) phase {
		return phase{idle.cpu + time.Duration(cpuMs)*time.Millisecond, idle.peakBytes + memoryMB*megabyte}
	}
	small, tenfold := above(100, 5), above(1000, 50)
	for failing, large := range map[string]cost{
		"":                          {idle, tenfold, tenfold},
		"job: CPU":                  {idle, above(1600, 50), tenfold},
		"job: memory":               {idle, above(1000, 80), tenfold},
		"job: CPU after kill -9":    {idle, tenfold, above(1600, 50)},
		"job: memory after kill -9": {idle, tenfold, above(1000, 80)},
	} {
		for _, f := range compare("job", cost{idle, small, small}, large) {
			if f.passed() == (f.name == failing) {
				t.Errorf("with too much of %q, passed is %v for %+v", failing, f.passed(), f)
			}
		}
	}
	if !linear("", "", 0, 25, 2).passed() || linear("", "", 0, 35, 2).passed() {
		t.Error("a cost below the floor does not count as the floor")
	}
}

func TestAReportPassesOnlyIfItHasFindingsAndAllPass(t *testing.T) {
	good, bad := finding{measured: 1, limit: 1}, finding{measured: 2, limit: 1}
	if r := (report{good}); !r.passed() || strings.Contains(r.String(), "FAILED") {
		t.Errorf("fails:\n%v", r)
	}
	for _, r := range []report{{good, bad}, {{measured: math.NaN(), limit: 1}}} {
		if r.passed() || !strings.Contains(r.String(), "FAILED") {
			t.Errorf("passes:\n%v", r)
		}
	}
	if (report{}).passed() {
		t.Error("an empty report passes")
	}
}

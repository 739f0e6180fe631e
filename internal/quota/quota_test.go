package quota

import (
	"fmt"
	"testing"
	"time"
)

var (
	epoch    = time.Unix(1_000_000, 0)
	fallback = Name{Present: true}
)

func named(text string) Name { return Name{true, text} }

func TestTheMostSpecificQuotaAppliesAndSaysWhoSharesIt(t *testing.T) {
	user, id := named("ana"), named("app")
	order := []struct{ rule, sharers Entity }{
		{Entity{user, id}, Entity{user, id}}, {Entity{user, fallback}, Entity{user, id}}, {Entity{User: user}, Entity{User: user}},
		{Entity{fallback, id}, Entity{user, id}}, {Entity{fallback, fallback}, Entity{user, id}}, {Entity{User: fallback}, Entity{User: user}},
		{Entity{ClientID: id}, Entity{ClientID: id}}, {Entity{ClientID: fallback}, Entity{ClientID: id}},
	}
	table := Table{{User: named("bo")}: {99, 99, 99}}
	for i, step := range order {
		table[step.rule] = &Rates{ProducedBytes: 99, FetchedBytes: float64(i + 1)}
	}
	for i, step := range order {
		if got := table.Find(FetchedBytes, Client{"ana", "app"}); got.Rate != float64(i+1) || got.sharers != step.sharers {
			t.Errorf("step %d: %+v", i+1, got)
		}
		table[step.rule][FetchedBytes] = 0
	}
	if got := table.Find(FetchedBytes, Client{"ana", "app"}); got.Rate != 0 {
		t.Errorf("with none set: %+v", got)
	}
}

func TestAClientThatPausesAsToldKeepsToItsRate(t *testing.T) {
	meter, now := NewMeter(10, 11), epoch
	allowance := Table{{ClientID: fallback}: {ProducedBytes: 1000}}.Find(ProducedBytes, Client{ID: "app"})
	for range 2 { // An idle hour earns the burst again, and no more.
		began := now
		for range 100 {
			now = now.Add(meter.Spend(allowance, 700, now))
		}
		if took := now.Sub(began); took != 60*time.Second {
			t.Errorf("70 seconds' worth took %v", took)
		}
		now = now.Add(time.Hour)
	}
	if pause := meter.Spend(allowance, 1e18, now); pause != maxPause {
		t.Errorf("the longest pause is %v", pause)
	}
}

func TestAnyNumberOfClientIDsTakesBoundedRoom(t *testing.T) {
	meter, table := NewMeter(1, 1), Table{{ClientID: fallback}: {ProducedBytes: 10}}
	spend := func(id int, now time.Time) time.Duration {
		return meter.Spend(table.Find(ProducedBytes, Client{ID: fmt.Sprint(id)}), 10, now)
	}
	for id := range maxMetered + 1000 {
		if throttled := spend(id, epoch) > 0; throttled != (id > maxMetered) {
			t.Fatalf("client %d: throttled is %v", id, throttled)
		}
	}
	if len(meter.uses) != maxMetered+1 {
		t.Errorf("%d uses are kept", len(meter.uses))
	}
	if spend(-1, epoch.Add(time.Hour)) > 0 || len(meter.uses) != 1 {
		t.Errorf("%d uses are kept after an hour", len(meter.uses))
	}
}

func FuzzEntityText(f *testing.F) {
	f.Add("a/b=%", "\xff ", true)
	f.Add("", "=a/=b", false)
	f.Fuzz(func(t *testing.T, user, id string, hasUser bool) {
		want := Entity{ClientID: named(id)}
		if hasUser {
			want.User = named(user)
		}
		var got Entity
		if text, _ := want.MarshalText(); got.UnmarshalText(text) != nil || got != want {
			t.Errorf("%+v came back as %+v", want, got)
		}
		if got.UnmarshalText([]byte(id)) == nil && got.String() != id {
			t.Errorf("%q was read as %q", id, got)
		}
	})
}

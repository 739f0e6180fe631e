package settings

import (
	"strings"
	"testing"
	"time"
)

func TestGroupConfigsLayerOverTheBrokersAndStayInBounds(t *testing.T) {
	broker := Resolve(Values{"group.share.delivery.count.limit": "7", "group.consumer.max.session.timeout.ms": "50000"},
		Values{"group.share.assignment.interval.ms": "99999"}, nil)
	// The timeout was stored before the bound was lowered.
	overrides := Values{"consumer.session.timeout.ms": "60000", "share.isolation.level": "read_committed"}
	want := Group{
		ConsumerSessionTimeout: 50 * time.Second, ConsumerHeartbeatInterval: 5 * time.Second, ConsumerAssignmentInterval: time.Second,
		ShareSessionTimeout: 45 * time.Second, ShareHeartbeatInterval: 5 * time.Second, ShareAssignmentInterval: 15 * time.Second,
		ShareRecordLockDuration: 30 * time.Second, ShareDeliveryCountLimit: 7, ShareMaxRecordLocks: 2000,
		ShareReadCommitted: true, ShareRenewEnabled: true,
	}
	if got := broker.Group(overrides); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if broker.Group(nil).ShareReadCommitted {
		t.Error("one group's override changed the defaults")
	}
	if err := broker.ValidateGroup(overrides); err == nil || !strings.Contains(err.Error(), "50000 (group.consumer.max.session.timeout.ms)") {
		t.Errorf("got %v, want the bound and its name", err)
	}
}

func TestGroupSettingsMustAgree(t *testing.T) {
	for want, static := range map[string]Values{
		"from 5000 (group.consumer.min.heartbeat.interval.ms)": {"group.consumer.heartbeat.interval.ms": "500"},
		"group.share.min.delivery.count.limit must not exceed": {"group.share.min.delivery.count.limit": "20"},
		"group.share.heartbeat.interval.ms must be less than":  {"group.share.min.session.timeout.ms": "1", "group.share.session.timeout.ms": "5000"},
	} {
		if err := Resolve(static, nil, nil).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", static, err, want)
		}
	}
	broker := Resolve(Values{"group.consumer.min.session.timeout.ms": "1"}, nil, nil)
	if err := broker.Validate(); err != nil {
		t.Error(err)
	}
	if broker.ValidateGroup(Values{"consumer.session.timeout.ms": "5000"}) == nil {
		t.Error("a session as short as the default heartbeat interval was accepted")
	}
}

func TestOffsetResets(t *testing.T) {
	ago := func(age time.Duration) OffsetReset { return OffsetReset{ByDuration: true, Age: age} }
	for text, want := range map[value]OffsetReset{
		"latest":                    {},
		"earliest":                  {Earliest: true},
		"by_duration:PT0S":          ago(0),
		"by_duration:P1DT2H3M4,5S":  ago(26*time.Hour + 3*time.Minute + 4500*time.Millisecond),
		"by_duration:pt90m":         ago(90 * time.Minute),
		"by_duration:P99999999999D": {Earliest: true},
	} {
		if got, err := parseOffsetReset(text); got != want || err != nil {
			t.Errorf("%s: got %+v and %v, want %+v", text, got, err, want)
		}
	}
	for _, text := range []value{"", "none", "PT1H", "by_duration:", "by_duration:P", "by_duration:PT", "by_duration:P1H", "by_duration:PT-1S"} {
		if isOffsetReset(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzOffsetReset(f *testing.F) {
	f.Add("by_duration:P1DT2H3M4.5S")
	f.Fuzz(func(t *testing.T, text string) {
		if reset, _ := parseOffsetReset(value(text)); reset.Age < 0 || reset.Earliest && reset.ByDuration {
			t.Errorf("%q gives %+v", text, reset)
		}
	})
}

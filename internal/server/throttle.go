package server

import (
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/quota"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

// strainedFetchBytes limits a fetch while memory is short: its records may have to be copied.
const strainedFetchBytes = 256 << 10

// newQuotaMeter gives clients the head start that Kafka's windows do.
func newQuotaMeter(broker *settings.Broker) *quota.Meter {
	bytes, mutations := broker.ByteQuota, broker.MutationQuota
	return quota.NewMeter(float64(max(bytes.Count-1, 1))*bytes.Size.Seconds(), float64(mutations.Count)*mutations.Size.Seconds())
}

func (s *Server) allowance(kind quota.Kind, from *caller) quota.Allowance {
	return s.member.Image().Quotas().Find(kind, quota.Client{User: strings.TrimPrefix(from.principal, "User:"), ID: from.clientID})
}

// spend counts a request against the client's quota, and returns the throttle time for its reply.
func (s *Server) spend(kind quota.Kind, from *caller, amount int) (throttleMillis int32) {
	allowance := s.allowance(kind, from)
	if allowance.Rate == 0 {
		return 0
	}
	return s.throttle(kind, s.quotas.Spend(allowance, float64(amount), time.Now()))
}

func (s *Server) throttle(kind quota.Kind, pause time.Duration) (millis int32) {
	pause = max(pause, 0)
	s.quotas.NotePause(kind, pause)
	return int32(pause.Milliseconds())
}

// mute keeps the connection from being read for a reply's throttle time, which it returns.
func (c *connection) mute(throttleMillis int32) int32 {
	if throttleMillis > 0 {
		c.mutedUntil = time.Now().Add(time.Duration(throttleMillis) * time.Millisecond)
	}
	return throttleMillis
}

// sitOutThrottle holds to its quota a client that ignores throttle times.
func (c *connection) sitOutThrottle() {
	if c.mutedUntil.IsZero() {
		return
	}
	timer := time.NewTimer(time.Until(c.mutedUntil))
	defer timer.Stop()
	defer func() { c.mutedUntil = time.Time{} }()
	c.watchForHangUp()
	defer c.stopWatching()
	select {
	case <-timer.C:
	case <-c.server.stopping:
	case <-c.ctx.Done():
	}
}

// holdsBackWrites reports whether a throttled producer has sent more. With acks=0, it hangs up once it has.
func (c *connection) holdsBackWrites() bool {
	return !c.mutedUntil.IsZero() && c.caller.api == kmsg.Produce && c.frames.HasUnread()
}

// fetchRoom returns the bytes of records that a fetch may have. While its client is over its quota, it has none.
func (s *Server) fetchRoom(from *caller, maxBytes int32) (room int, allowed bool) {
	bytes := int(min(maxBytes, s.member.Settings().FetchMaxBytes))
	if from.memory.Strained() {
		bytes = min(bytes, strainedFetchBytes)
	}
	allowance := s.allowance(quota.FetchedBytes, from)
	switch {
	case allowance.Rate == 0:
		return bytes, true
	case s.quotas.Spend(allowance, 0, time.Now()) > 0:
		return 0, false
	}
	return int(min(float64(bytes), s.quotas.Burst(allowance))), true
}

// mutations meters the partitions that one request adds or deletes.
type mutations struct {
	server    *Server
	allowance quota.Allowance
	// strict refuses a change while the client is over its quota. Older versions of a request are only slowed down.
	strict  bool
	charged map[int]bool
	// trial finds the faults of changes that are refused anyway.
	trial    *metadata.Draft
	resumeAt time.Time
}

func (s *Server) meterMutations(from caller, strict, validateOnly bool) *mutations {
	m := &mutations{server: s, strict: strict, charged: map[int]bool{}}
	if !validateOnly {
		m.allowance = s.allowance(quota.Mutations, &from)
	}
	return m
}

// each meters an edit, which may run more than once for an item.
func (m *mutations) each(edit func(*metadata.Draft, int) error) func(*metadata.Draft, int) error {
	if m.allowance.Rate == 0 {
		return edit
	}
	return func(draft *metadata.Draft, i int) error {
		if m.charged[i] {
			return edit(draft, i)
		}
		if m.strict && m.overAfter(0) {
			return m.refuse(draft, func(trial *metadata.Draft) error { return edit(trial, i) })
		}
		before := draft.Image().PartitionCount()
		if err := edit(draft, i); err != nil {
			return err
		}
		added := draft.Image().PartitionCount() - before
		m.charged[i] = true
		if m.overAfter(max(added, -added)); m.strict {
			m.resumeAt = time.Time{} // As in Kafka, it is the next change that hears of it.
		}
		return nil
	}
}

func (m *mutations) overAfter(partitions int) bool {
	now := time.Now()
	pause := m.server.quotas.Spend(m.allowance, float64(partitions), now)
	if pause > 0 {
		m.resumeAt = now.Add(pause)
	}
	return pause > 0
}

func (m *mutations) refuse(draft *metadata.Draft, edit func(*metadata.Draft) error) error {
	if m.trial == nil {
		m.trial = metadata.NewDraft(draft.Image(), m.server.member.View())
	}
	if err := edit(m.trial); err != nil {
		return err
	}
	return protocol.Errorf(kerr.ThrottlingQuotaExceeded, "the client is over its controller_mutation_rate of %v partitions a second", m.allowance.Rate)
}

func (m *mutations) throttleMillis() int32 {
	if m.resumeAt.IsZero() {
		return 0
	}
	return m.server.throttle(quota.Mutations, time.Until(m.resumeAt))
}

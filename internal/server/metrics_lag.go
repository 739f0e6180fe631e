package server

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sillage-io/sillage/internal/metrics"
	"github.com/sillage-io/sillage/internal/wallclock"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/partition"
)

const (
	// lagPatience leaves time for the rest of a scrape within Prometheus's default of 10 s.
	lagPatience = 4 * time.Second
	// maxLagOffsets bounds the committed offsets that one scrape measures.
	maxLagOffsets = 100_000
)

// A position is where some group has committed.
type position struct {
	Partition partition.ID `json:"partition"`
	Offset    int64        `json:"offset"`
}

// lag is how far a position is behind its partition's end.
type lag struct {
	Measured bool  `json:"measured"`
	Records  int64 `json:"records"`
	// AgeMs is that of the next record to be read.
	AgeMs int64 `json:"ageMs"`
}

type groupAndTopic struct{ group, topic string }

func (s *Server) answerLags(ctx context.Context, positions []position) []lag {
	// Shorter than the caller's wait, so that a slow disk costs it some answers and not all.
	ctx, cancel := context.WithTimeout(ctx, lagPatience*3/4)
	defer cancel()
	lags := make([]lag, len(positions))
	for i := 0; i < len(positions) && ctx.Err() == nil; i++ {
		replica, err := s.lead(ctx, refOf(positions[i].Partition), anyLeaderEpoch)
		if err != nil {
			continue
		}
		start, end := replica.Bounds()
		offset := max(start, positions[i].Offset)
		next, err := replica.NextRecord(offset)
		lags[i].Measured = err == nil
		if next == log.NoMoment {
			// Markers and aborted records at the end are never read, and are no lag.
			next.Offset = max(offset, replica.LastStable())
		} else if next.Timestamp >= 0 {
			lags[i].AgeMs = max(0, wallclock.Now().UnixMilli()-next.Timestamp)
		}
		lags[i].Records = max(0, end-next.Offset)
	}
	return lags
}

// readLagMetrics reports the groups that this broker coordinates.
func (s *Server) readLagMetrics(scrape metrics.Scrape) {
	ctx, cancel := context.WithTimeout(s.ctx, lagPatience)
	defer cancel()
	committed, unmeasured := s.committedPositions(ctx)
	var positions []position
	for _, some := range committed {
		positions = append(positions, some...)
	}
	lags := askLeaders(ctx, s.member, s.lags, positions, func(p position) partition.ID { return p.Partition })

	records := scrape.Gauge("sillage_group_lag_records", "Offsets from the group's next record to the end, over the topic's partitions.", "group", "topic")
	seconds := scrape.Gauge("sillage_group_lag_seconds", "Age of the oldest record of the topic that the group has not committed.", "group", "topic")
	for of, some := range committed {
		var total lag
		for _, at := range some {
			if one := lags[at]; one.Measured {
				total = lag{true, total.Records + one.Records, max(total.AgeMs, one.AgeMs)}
			} else {
				unmeasured++
			}
		}
		if total.Measured {
			records(float64(total.Records), of.group, of.topic)
			seconds(float64(total.AgeMs)/1000, of.group, of.topic)
		}
	}
	scrape.Gauge("sillage_group_lag_unmeasured", "Committed offsets that this scrape's lag leaves out.")(float64(unmeasured))
}

func (s *Server) committedPositions(ctx context.Context) (committed map[groupAndTopic][]position, leftOut int) {
	image, topic, count := s.member.Image(), internalTopic{s.member, offsetsTopic}, 0
	committed = map[groupAndTopic][]position{}
	collect := func(groupID, name string, index int32, offset int64) {
		read := image.Topic(name)
		if read == nil || offset < 0 {
			return
		}
		if count++; count <= maxLagOffsets {
			of := groupAndTopic{fmt.Sprintf("%.255s", strings.ToValidUTF8(groupID, "\ufffd")), name}
			committed[of] = append(committed[of], position{partition.ID{Topic: read.ID, Index: index}, offset})
		}
	}
	for index := range topic.Partitions() {
		if loaded, err := s.groups.Partition(ctx, index); err == nil {
			// Offsets that then fail to commit show in one scrape, which harms nothing.
			_ = loaded.Do(ctx, func(m *groupMachine, _ time.Time) { m.EachOffset(collect) })
		}
	}
	return committed, max(0, count-maxLagOffsets)
}

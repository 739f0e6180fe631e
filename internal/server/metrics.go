package server

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/metrics"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication/peer"
)

// topicTraffic is what clients have written to, and read from, one topic through this broker.
type topicTraffic struct{ recordsIn, bytesIn, bytesOut atomic.Int64 }

// traffic holds a *topicTraffic for each topic id.
type traffic struct {
	topics sync.Map
	count  atomic.Int64
}

func (s *Server) startMetrics() {
	s.lags = cluster.NewService(s.member, peer.MeasureLag, s.answerLags)
	for key, row := range s.apis {
		// An API that is never called gets no series.
		row.latency = sync.OnceValue(func() prometheus.Observer { return s.config.Metrics.RequestSeconds.WithLabelValues(key.Name()) })
		if serve := row.serve; !row.pipelined {
			row.serve = func(c *connection, header protocol.RequestHeader, body []byte) error {
				defer row.observe(time.Now())
				return serve(c, header, body)
			}
		}
		s.apis[key] = row
	}
	s.config.Metrics.Read(s.readMetrics)
	s.config.Metrics.Read(s.readLagMetrics)
}

func (row api) observe(started time.Time) { row.latency().Observe(time.Since(started).Seconds()) }

func (s *Server) trafficOf(topicID [16]byte) *topicTraffic {
	if known, ok := s.traffic.topics.Load(topicID); ok {
		return known.(*topicTraffic)
	}
	known, raced := s.traffic.topics.LoadOrStore(topicID, new(topicTraffic))
	// A broker that nobody scrapes forgets deleted topics too.
	if !raced && s.traffic.count.Add(1) > 2*int64(s.member.Image().PartitionCount()) {
		s.eachTraffic(func(string, *topicTraffic) {})
	}
	return known.(*topicTraffic)
}

// eachTraffic visits the topics that exist, and forgets the others.
func (s *Server) eachTraffic(visit func(topic string, counted *topicTraffic)) {
	image := s.member.Image()
	for id, counted := range s.traffic.topics.Range {
		if topic := image.TopicByID(id.([16]byte)); topic != nil {
			visit(topic.Name, counted.(*topicTraffic))
		} else if _, deleted := s.traffic.topics.LoadAndDelete(id); deleted {
			s.traffic.count.Add(-1)
		}
	}
}

func (s *Server) readMetrics(scrape metrics.Scrape) {
	recordsIn := scrape.Counter("sillage_produced_records_total", "Records that this broker acknowledged.", "topic")
	bytesIn := scrape.Counter("sillage_produced_bytes_total", "Bytes of the batches that this broker acknowledged.", "topic")
	bytesOut := scrape.Counter("sillage_fetched_bytes_total", "Bytes of the batches that this broker sent to consumers.", "topic")
	s.eachTraffic(func(topic string, counted *topicTraffic) {
		recordsIn(float64(counted.recordsIn.Load()), topic)
		bytesIn(float64(counted.bytesIn.Load()), topic)
		bytesOut(float64(counted.bytesOut.Load()), topic)
	})
	load := s.currentLoad()
	scrape.Gauge("sillage_connections", "Open connections of Kafka clients.")(float64(load.Connections))
	scrape.Counter("sillage_refused_connections_total", "Connections closed at max.connections.per.ip.")(float64(load.RefusedConnections))
	scrape.Gauge("sillage_request_memory_bytes", "Memory held by requests in flight.")(float64(load.Memory.HeldBytes))
	scrape.Gauge("sillage_request_memory_limit_bytes", "The budget for that memory.")(float64(load.Memory.LimitBytes))
	scrape.Gauge("sillage_requests_waiting_for_memory", "Requests that the budget holds back.")(float64(load.Memory.WaitingRequests))
	scrape.Counter("sillage_evicted_connections_total", "Slow connections closed to free the memory that they held.")(float64(load.Memory.Evictions))
	throttled := scrape.Counter("sillage_throttle_seconds_total", "Time that quotas told clients to wait.", "quota")
	for kind, pause := range load.Throttled {
		throttled(pause.Seconds(), kind.String())
	}
	scrape.RefusedLogins("kafka", s.refusals.Total())
	if s.authorizer != nil {
		scrape.Counter("sillage_denied_requests_total", "Operations that the ACLs denied.")(float64(s.authorizer.denials.Load()))
	}
}

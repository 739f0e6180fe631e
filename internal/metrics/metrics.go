// Package metrics holds what one broker counts as it runs. Each broker has a registry of its own,
// as several can share a process. It is not offered to other programs.
package metrics

import (
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const maxScrapesAtOnce = 4

// latencyBuckets are in seconds.
var latencyBuckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 30}

// Metrics are the figures that are counted as things happen. Those that are read at each scrape come from a Reader.
type Metrics struct {
	registry *prometheus.Registry

	RequestSeconds *prometheus.HistogramVec
	JournalSeconds prometheus.Histogram
	ProduceErrors  *prometheus.CounterVec
}

// New returns metrics that include the Go runtime's and the process's.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	return &Metrics{
		registry: registry,
		RequestSeconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "sillage_request_seconds", Help: "Time from reading a request to having its answer, waits included.", Buckets: latencyBuckets,
		}, []string{"api"}),
		JournalSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "sillage_journal_sync_seconds", Help: "Time to write and fsync one group of journal entries.", Buckets: latencyBuckets,
		}),
		ProduceErrors: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sillage_produce_errors_total", Help: "Batches that were not acknowledged, by Kafka's error.",
		}, []string{"error"}),
	}
}

// Handler serves the metrics in Prometheus's formats.
func (m *Metrics) Handler(logger *slog.Logger) http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn), ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapesAtOnce,
	})
}

// A Reader reports its figures at each scrape.
type Reader func(Scrape)

// Read adds a reader.
func (m *Metrics) Read(reader Reader) { m.registry.MustRegister(reader) }

// Describe sends nothing, which lets a reader report what it likes.
func (Reader) Describe(chan<- *prometheus.Desc) {}

// Collect is for the registry.
func (r Reader) Collect(out chan<- prometheus.Metric) { r(Scrape{out}) }

// A Scrape takes the figures of one request for the metrics.
type Scrape struct{ out chan<- prometheus.Metric }

// A Series reports one value for each combination of its labels.
type Series func(value float64, labels ...string)

// Gauge begins a figure that goes up and down.
func (s Scrape) Gauge(name, help string, labels ...string) Series {
	return s.series(prometheus.GaugeValue, name, help, labels)
}

// Counter begins a figure that only grows.
func (s Scrape) Counter(name, help string, labels ...string) Series {
	return s.series(prometheus.CounterValue, name, help, labels)
}

func (s Scrape) series(kind prometheus.ValueType, name, help string, labels []string) Series {
	description := prometheus.NewDesc(name, help, labels, nil)
	return func(value float64, labels ...string) {
		metric, err := prometheus.NewConstMetric(description, kind, value, labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(description, err)
		}
		s.out <- metric
	}
}

// Flag is 1 for true and 0 for false.
func Flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// RefusedLogins reports the count of one kind of port.
func (s Scrape) RefusedLogins(port string, count int64) {
	s.Counter("sillage_refused_logins_total", "Logins that were refused.", "port")(float64(count), port)
}

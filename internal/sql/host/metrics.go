package host

import (
	"github.com/sillage-io/sillage/internal/metrics"
	"github.com/sillage-io/sillage/internal/sql/catalog"
)

// ReadMetrics reports this broker's workers.
func (h *Host) ReadMetrics(scrape metrics.Scrape) {
	running := scrape.Gauge("sillage_sql_job_running", "Whether this broker's worker of the job is running.", "sql_job")
	failing := scrape.Gauge("sillage_sql_job_failing", "Whether it has failed, and is not running again yet.", "sql_job")
	restarts := scrape.Counter("sillage_sql_job_restarts_total", "Failures of its process.", "sql_job")
	memory := scrape.Gauge("sillage_sql_job_memory_bytes", "The memory of its process.", "sql_job")
	lag := scrape.Gauge("sillage_sql_job_lag_records", "Records that its tasks have yet to read.", "sql_job")
	watermark := scrape.Gauge("sillage_sql_job_watermark_seconds", "The earliest watermark of its tasks, in Unix time.", "sql_job")
	rows := scrape.Counter("sillage_sql_job_rows_total", "Rows that it read, wrote, or dropped as late or bad.", "sql_job", "outcome")
	// A job that is made again may briefly overlap with the worker of the one that was dropped.
	workers := map[string]catalog.Worker{}
	h.each(func(job *catalog.Job, worker catalog.Worker) { workers[job.Name] = worker })
	for name, w := range workers {
		running(metrics.Flag(w.State == catalog.Running), name)
		failing(metrics.Flag(w.State == catalog.Failing), name)
		restarts(float64(w.Restarts), name)
		memory(float64(w.MemoryBytes), name)
		lag(float64(w.Lag), name)
		if w.WatermarkMs != nil {
			watermark(float64(*w.WatermarkMs)/1000, name)
		}
		rows(float64(w.Read), name, "read")
		rows(float64(w.Written), name, "written")
		rows(float64(w.Late), name, "late")
		rows(float64(w.Bad), name, "bad")
	}
}

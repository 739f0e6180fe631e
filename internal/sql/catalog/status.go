package catalog

// Counts are what a job has done with rows.
type Counts struct {
	Read    int64 `json:"read"`
	Written int64 `json:"written"`
	Late    int64 `json:"late"`
	Bad     int64 `json:"bad"`
}

// Plus adds two sets of counts.
func (c Counts) Plus(more Counts) Counts {
	return Counts{c.Read + more.Read, c.Written + more.Written, c.Late + more.Late, c.Bad + more.Bad}
}

// Progress is how far some of a job's tasks have come.
type Progress struct {
	Counts
	// Partitions are those that the tasks read, of the input and of repartitions.
	Partitions int   `json:"partitions"`
	Lag        int64 `json:"lag"`
	// WatermarkMs is the earliest of the tasks that have one.
	WatermarkMs *int64 `json:"watermarkMs,omitempty"`
	// LastBad says why the latest bad row was dropped. It may quote the row.
	LastBad string `json:"lastBad,omitempty"`
}

// Worker is one broker's part in a job. Its counts run from that broker's start.
type Worker struct {
	Progress
	Broker      int32  `json:"broker"`
	State       State  `json:"state"`
	PID         int    `json:"pid,omitempty"`
	MemoryBytes int64  `json:"memoryBytes"`
	Restarts    int    `json:"restarts"`
	Error       string `json:"error,omitempty"`
	ErrorMs     int64  `json:"errorMs,omitempty"`
}

// Status is a job with its workers.
type Status struct {
	Job     Job      `json:"job"`
	Workers []Worker `json:"workers"`
	// Silent lists the brokers that did not answer.
	Silent []int32 `json:"silent,omitempty"`
}

// Count returns how many workers are in a state.
func (s *Status) Count(state State) (count int) {
	for i := range s.Workers {
		if s.Workers[i].State == state {
			count++
		}
	}
	return count
}

// Total adds up the workers, and has the latest error of any.
func (s *Status) Total() Worker {
	total := Worker{State: s.state()}
	for i := range s.Workers {
		w := &s.Workers[i]
		total.Counts = total.Plus(w.Counts)
		total.Partitions += w.Partitions
		total.Lag += w.Lag
		total.Restarts += w.Restarts
		if w.WatermarkMs != nil && (total.WatermarkMs == nil || *w.WatermarkMs < *total.WatermarkMs) {
			total.WatermarkMs = w.WatermarkMs
		}
		if w.Error != "" && w.ErrorMs >= total.ErrorMs {
			total.Error, total.ErrorMs = w.Error, w.ErrorMs
		}
		if w.LastBad != "" {
			total.LastBad = w.LastBad
		}
	}
	return total
}

func (s *Status) state() State {
	switch {
	case s.Job.Wanted != Running:
		return s.Job.Wanted
	case s.Count(Failing) > 0:
		return Failing
	case s.Count(Running) > 0:
		return Running
	}
	return Starting
}

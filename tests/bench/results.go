package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

const resultsVersion = 1

// figure is one measurement from one run.
type figure struct {
	name, unit string
	value      float64
}

func (f figure) String() string { return fmt.Sprintf("%s %s %s", f.name, rounded(f.value), f.unit) }

// results are every run's figures, as they are saved.
type results struct {
	Version int       `json:"version"`
	Series  []*series `json:"series"`
}

// series is one side's runs of one workload, all from one command.
type series struct {
	seriesKey
	origin
	Figures []*samples `json:"figures"`
	Error   string     `json:"error,omitempty"`
}

type seriesKey struct {
	Brokers  int    `json:"brokers"`
	Workload string `json:"workload"`
	Side     string `json:"side"`
}

// origin tells one execution of the benchmark from another.
type origin struct {
	Began time.Time `json:"began"`
	Flags string    `json:"flags"`
	Cores int       `json:"cores"`
}

type samples struct {
	Name   string    `json:"name"`
	Unit   string    `json:"unit"`
	Values []float64 `json:"values"`
}

// record adds a run. The first of a command replaces those of any earlier one.
func (r *results) record(key seriesKey, from origin, figures []figure, failure error) {
	s := r.find(key)
	if s == nil || !s.Began.Equal(from.Began) {
		s = &series{seriesKey: key, origin: from}
		r.put(s)
	}
	if failure != nil {
		s.Error = failure.Error()
		return
	}
	for _, f := range figures {
		if s.samples(f.name) == nil {
			s.Figures = append(s.Figures, &samples{Name: f.name, Unit: f.unit})
		}
		all := s.samples(f.name)
		all.Values = append(all.Values, f.value)
	}
}

func (r *results) put(s *series) {
	if i := slices.Index(r.Series, r.find(s.seriesKey)); i >= 0 {
		r.Series[i] = s
	} else {
		r.Series = append(r.Series, s)
	}
}

// find returns nil for what was not measured.
func (r *results) find(key seriesKey) *series {
	for _, s := range r.Series {
		if s.seriesKey == key {
			return s
		}
	}
	return nil
}

// samples returns nil for what was not measured, and takes a nil series.
func (s *series) samples(name string) *samples {
	if s == nil {
		return nil
	}
	for _, f := range s.Figures {
		if f.Name == name {
			return f
		}
	}
	return nil
}

// merge reads a saved file, whose series replace those of the same side and workload.
func (r *results) merge(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var saved results
	if err := json.Unmarshal(text, &saved); err != nil {
		return fmt.Errorf("%s does not hold results of the benchmark: %w", path, err)
	}
	if saved.Version != resultsVersion {
		return fmt.Errorf("%s has results of version %d, and this benchmark reads version %d", path, saved.Version, resultsVersion)
	}
	for _, s := range saved.Series {
		if s == nil || slices.ContainsFunc(s.Figures, func(f *samples) bool { return f == nil || len(f.Values) == 0 }) {
			return errors.New(path + " has a series or a figure with no values")
		}
		r.put(s)
	}
	return nil
}

// save leaves the file whole even if the benchmark is killed.
func (r *results) save(path string) error {
	r.Version = resultsVersion
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", text, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

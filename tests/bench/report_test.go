package main

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func recordRuns(r *results, began int64, workload, side, name, unit string, runs ...float64) {
	for _, value := range runs {
		r.record(seriesKey{1, workload, side}, origin{Began: time.Unix(began, 0), Cores: 2}, []figure{{name, unit, value}}, nil)
	}
}

func expectLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, line) {
			t.Errorf("%q is not in\n%s", line, text)
		}
	}
}

func TestReportJudgesEachRatio(t *testing.T) {
	var r results
	recordRuns(&r, 1, "1kb", sillage, produceRate, "MB/s", 1200, 300, 360)
	recordRuns(&r, 1, "1kb", kafka, produceRate, "MB/s", 200, 400)
	recordRuns(&r, 1, "1kb", sillage, brokerCPU, "s/GB", 1.5)
	recordRuns(&r, 1, "1kb", kafka, brokerCPU, "s/GB", 2)
	recordRuns(&r, 1, "1kb", sillage, clientCPU, "s/GB", 3)
	recordRuns(&r, 1, "1kb", sillage, clientCores, "cores", 1)
	recordRuns(&r, 1, "latency", sillage, latencyP99, "ms", 6)
	recordRuns(&r, 1, "latency", kafka, latencyP99, "ms", 5)
	recordRuns(&r, 1, "latency", kafkaFlushing, latencyP99, "ms", 6)
	recordRuns(&r, 1, "start", sillage, firstWrite, "ms", 50)
	recordRuns(&r, 1, "start", kafka, firstWrite, "ms", 5000)
	r.record(seriesKey{1, "start", sillage}, origin{Began: time.Unix(1, 0)}, nil, errors.New("a record was lost\nand more"))

	expectLines(t, r.markdown(false),
		"| 1 KB records | produce, MB/s | 360 (300-1200) † | 300 (200-400) | 1.20 | ≥ 1.2 | met |",
		"|  | broker CPU, s/GB | 1.50 | 2.00 | 0.750 | ≤ 0.7 | **missed** |",
		"| Fixed rate | p99, ms | 6.00 | 5.00 | 1.20 | ≤ 1.5 | met |",
		"|  | p99, ms, against `flush.messages=1` | 6.00 | 6.00 | 1.00 | < 1 | **missed** |",
		"| Start | first write, ms | 50.0 | 5000 |  | ≤ 0.1 | **failed** |",
		"- `start` on sillage failed: a record was lost\n")

	chart := r.svg()
	expectLines(t, chart, ">1.20 (≥ 1.2) †<", ">1.00 (&lt; 1)<", ">failed<")
	if err := xml.Unmarshal([]byte(chart), new(struct{})); err != nil {
		t.Error(err)
	}
}

func TestALaterCommandReplacesOnlyWhatItMeasured(t *testing.T) {
	var earlier, later results
	recordRuns(&earlier, 1, "1kb", sillage, produceRate, "MB/s", 100, 110)
	recordRuns(&earlier, 1, "1kb", kafka, produceRate, "MB/s", 200)
	path := filepath.Join(t.TempDir(), "results.json")
	if err := errors.Join(earlier.save(path), later.merge(path)); err != nil {
		t.Fatal(err)
	}
	recordRuns(&later, 2, "1kb", sillage, produceRate, "MB/s", 400)
	expectLines(t, later.markdown(false), "| 400 | 200 | 2.00 |", "The runs of `1kb` did not alternate")
}

func TestOtherFilesAreNotTakenForResults(t *testing.T) {
	for content, want := range map[string]string{
		"broker":                        "does not hold results",
		`{"version":2}`:                 "version 2",
		`{"version":1,"series":[null]}`: "no values",
		`{"version":1,"series":[{"figures":[{}]}]}`: "no values",
	} {
		path := filepath.Join(t.TempDir(), "results.json")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := new(results).merge(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestTheFixedRateIsHalfOfTheSlowerMedian(t *testing.T) {
	p := plan{brokers: 1}
	if _, err := p.latencyRate(); err == nil {
		t.Error("there was a rate with nothing measured")
	}
	recordRuns(&p.results, 1, "1kb", sillage, produceRate, "MB/s", 400)
	recordRuns(&p.results, 1, "1kb", kafka, produceRate, "MB/s", 100, 300, 900)
	if got, err := p.latencyRate(); got != 150 || err != nil {
		t.Errorf("got %v and %v, want 150", got, err)
	}
}

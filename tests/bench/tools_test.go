package main

import "testing"

func TestAToolsRateCountsOnlyIfItMovedEveryRecord(t *testing.T) {
	const produced = `300 records sent, 60.0 records/sec (0.06 MB/sec), 9.1 ms avg latency, 20.0 ms max latency.
900 records sent, 123.5 records/sec (0.12 MB/sec), 8.00 ms avg latency, 20.00 ms max latency, 7 ms 50th, 15 ms 95th, 18 ms 99th, 20 ms 99.9th.
`
	const consumed = `start.time, end.time, data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec, rebalance.time.ms, fetch.time.ms, fetch.MB.sec, fetch.nMsg.sec
2026-01-01 10:00:00:000, 2026-01-01 10:00:03:000, 0.8789, 0.2930, 900, 300.0000, 1000, 2000, 0.4395, 450.0000
`
	if got, err := producerRate(produced, 900); got != 123.5 || err != nil {
		t.Errorf("the producer: got %v and %v, want 123.5", got, err)
	}
	if got, err := consumerRate(consumed, 900); got != 450 || err != nil {
		t.Errorf("the consumer: got %v and %v, want 450", got, err)
	}
	if _, err := consumerRate(consumed, 901); err == nil {
		t.Error("a consumer that gave up early was believed")
	}
}

package server

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/quota"
	"github.com/sillage-io/sillage/internal/settings"
)

func (ts *testServer) update(t *testing.T, edit func(*metadata.Draft) error) {
	t.Helper()
	if err := ts.member.Update(t.Context(), edit); err != nil {
		t.Fatal(err)
	}
}

func (ts *testServer) reconfigure(t *testing.T, values settings.Values) {
	t.Helper()
	ts.update(t, func(draft *metadata.Draft) error {
		draft.SetBrokerConfigs(metadata.AllBrokers, values)
		return nil
	})
}

func TestAConnectionPastTheBrokersLimitWaits(t *testing.T) {
	t.Parallel()
	ts := startServer(t, settings.Values{"max.connections": "1"})
	first := ts.dial(t)
	requireServed(t, first)
	for _, makeRoom := range []func(){func() { _ = first.Close() }, func() { ts.reconfigure(t, settings.Values{"max.connections": "2"}) }} {
		next := ts.dial(t)
		next.send(t, &kmsg.ApiVersionsRequest{})
		_ = next.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		if _, err := next.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("it was not held: %v", err)
		}
		_ = next.SetReadDeadline(time.Now().Add(testPatience))
		makeRoom()
		receive[*kmsg.ApiVersionsResponse](t, next, &kmsg.ApiVersionsRequest{})
	}
	ts.dial(t) // One that waits must not hold up the shutdown.
}

func TestAConnectionPastItsAddressesLimitIsClosed(t *testing.T) {
	t.Parallel()
	ts := startServer(t, settings.Values{"max.connections.per.ip": "1"})
	first := ts.dial(t)
	requireServed(t, first)
	ts.dial(t).requireClosed(t)
	ts.reconfigure(t, settings.Values{"max.connections.per.ip.overrides": "[::1]:9, 127.0.0.1:2"})
	requireServed(t, ts.dial(t))
	ts.dial(t).requireClosed(t)
	_ = first.Close()
	eventually(t, "it is gone", func() bool { return ts.currentLoad().Connections == 1 })
	requireServed(t, ts.dial(t))
	if refused := ts.currentLoad().RefusedConnections; refused != 2 {
		t.Errorf("%d were refused", refused)
	}
}

func TestARequestThatHasBegunMustArriveInTime(t *testing.T) {
	t.Parallel()
	ts := startServer(t, settings.Values{"socket.request.arrival.ms": "200"})
	idle, trickling := ts.dial(t), ts.dial(t)
	requireServed(t, idle)
	must(trickling.Write([]byte{0, 0x10, 0, 0, 0, 0}))
	eventually(t, "it is closed", func() bool {
		_, err := trickling.Write([]byte{0})
		return err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
	})
	requireServed(t, idle)
}

func TestRequestsLargerThanTheWholeBudgetAreServed(t *testing.T) {
	t.Parallel()
	ts := startServer(t, settings.Values{"queued.max.request.bytes": "1"})
	topic := ts.createTopic(t, "trips", 1, nil)
	write, c := newProduce(topic, 0, strings.Repeat("v", 500_000)), ts.dial(t)
	c.send(t, repeated(write, 10)...)
	for range 10 {
		if code := receive[*kmsg.ProduceResponse](t, c, write).Topics[0].Partitions[0].ErrorCode; code != 0 {
			t.Fatal(kerr.ErrorForCode(code))
		}
	}
	if values := fetchedValues(t, newFetch(topic, 0).call(t, c).Topics[0].Partitions[0]); len(values) == 0 {
		t.Error("nothing was fetched")
	}
	eventually(t, "nothing is held", func() bool { return ts.currentLoad().Memory.HeldBytes == 0 })
}

func TestAParkedJoinHoldsNothing(t *testing.T) {
	t.Parallel()
	ts, parked := startServer(t, nil), make(chan int64)
	ts.apis[kmsg.JoinGroup] = handle(0, 0, func(ctx context.Context, _ caller, _ *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
		parked <- ts.currentLoad().Memory.HeldBytes
		<-ctx.Done()
		return kmsg.NewPtrJoinGroupResponse()
	})
	ts.dial(t).send(t, &kmsg.JoinGroupRequest{Protocols: []kmsg.JoinGroupRequestProtocol{{Metadata: make([]byte, 1<<20)}}})
	if held := <-parked; held < 1<<20 {
		t.Errorf("at first it holds %d bytes", held)
	}
	eventually(t, "nothing is held", func() bool { return ts.currentLoad().Memory.HeldBytes == 0 })
}

func TestPartitionsAreCapped(t *testing.T) {
	t.Parallel()
	ts := startServer(t, settings.Values{"max.partitions": "5"})
	c := ts.dial(t)
	create := func(name string, partitions int32) kmsg.CreateTopicsResponseTopic {
		topics := []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}}
		return call[*kmsg.CreateTopicsResponse](t, c, &kmsg.CreateTopicsRequest{Version: 7, Topics: topics}).Topics[0]
	}
	ts.createTopic(t, "a", 3, nil)
	if got := create("b", 3); got.ErrorCode != kerr.PolicyViolation.Code || !strings.Contains(*got.ErrorMessage, "max.partitions") {
		t.Errorf("past the cap: %+v", got)
	}
	if err := ts.member.Preview(t.Context(), func(draft *metadata.Draft) error { return draft.GrowTopic("a", 6, nil) }); !errors.Is(err, kerr.PolicyViolation) {
		t.Errorf("growing past the cap: %v", err)
	}
	ts.update(t, func(draft *metadata.Draft) error { return draft.DeleteTopic("a") })
	if got := create("b", 5); got.ErrorCode != 0 {
		t.Errorf("up to the cap: %+v", got)
	}
	ts.createTopic(t, metadata.OffsetsTopic, 3, nil)
}

func TestAutoCreationKeepsToTheMutationQuota(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	ts.update(t, func(draft *metadata.Draft) error {
		return draft.SetQuotas(map[quota.Entity]quota.Rates{{User: quota.Name{Present: true}}: {quota.Mutations: 0.001}})
	})
	request := &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{{Topic: new("a")}, {Topic: new("b")}}}
	if got := call[*kmsg.MetadataResponse](t, ts.dial(t), request).Topics; got[0].ErrorCode != 0 || got[1].ErrorCode != kerr.UnknownTopicOrPartition.Code {
		t.Errorf("got %+v", got)
	}
}

func TestAThrottledProducerThatHangsUpLosesNoWrite(t *testing.T) {
	t.Parallel()
	ts := startServer(t, settings.Values{"quota.window.num": "2"})
	topic := ts.createTopic(t, "trips", 1, nil)
	ts.update(t, func(draft *metadata.Draft) error {
		return draft.SetQuotas(map[quota.Entity]quota.Rates{{User: quota.Name{Present: true}}: {quota.ProducedBytes: 1000}})
	})
	// The first earns a pause that is longer than hangUpWatchDelay.
	first, last, c := newProduce(topic, 0, strings.Repeat("v", 2400)), newProduce(topic, 0, "last"), ts.dial(t)
	first.Acks, last.Acks = acksNone, acksNone
	c.send(t, first, last)
	_ = c.Close()
	eventually(t, "both are stored", func() bool { return ts.trafficOf(topic.ID).recordsIn.Load() == 2 })
}

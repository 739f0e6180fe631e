package server

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/settings"
)

// replaceHeartbeat puts a test's own handler in the table. Call it before dialing.
func (ts *testServer) replaceHeartbeat(handler func(context.Context, caller)) {
	ts.apis[kmsg.Heartbeat] = handle(0, 0, func(ctx context.Context, from caller, _ *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse {
		handler(ctx, from)
		return kmsg.NewPtrHeartbeatResponse()
	})
}

func (ts *testServer) openConnections() int {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return len(ts.connections)
}

func requireServed(t *testing.T, c *testConn) {
	t.Helper()
	if reply := call[*kmsg.ApiVersionsResponse](t, c, &kmsg.ApiVersionsRequest{}); reply.ErrorCode != 0 {
		t.Fatal(kerr.ErrorForCode(reply.ErrorCode))
	}
}

func TestAHandlerKnowsItsCaller(t *testing.T) {
	t.Parallel()
	ts, callers := startServer(t, nil), make(chan caller, 1)
	ts.replaceHeartbeat(func(_ context.Context, from caller) {
		from.memory, from.connected = nil, nil
		callers <- from
	})
	call[*kmsg.HeartbeatResponse](t, ts.dialListener(t, "OUTSIDE"), &kmsg.HeartbeatRequest{})
	if got, want := <-callers, (caller{listener: "OUTSIDE", clientID: "tester", api: kmsg.Heartbeat, host: "127.0.0.1", principal: anonymous}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBadRequestsCloseOnlyTheirConnection(t *testing.T) {
	t.Parallel()
	ts := startServer(t, settings.Values{"socket.request.max.bytes": "1000"})
	ts.replaceHeartbeat(func(context.Context, caller) { panic("a bug") })
	bystander := ts.dial(t)
	formatted := func(request kmsg.Request) []byte { return new(kmsg.RequestFormatter).AppendRequest(nil, request, 1) }
	for name, frame := range map[string][]byte{
		"a handler that panics": formatted(&kmsg.HeartbeatRequest{}),
		"a retired version":     formatted(&kmsg.ProduceRequest{Version: 2}),
		"a future version":      formatted(&kmsg.MetadataRequest{Version: 99}),
		"an unknown key":        {0, 0, 0, 10, 0x70, 0, 0, 0, 0, 0, 0, 1, 0xff, 0xff},
		"a missing body":        {0, 0, 0, 10, 0, 1, 0, 4, 0, 0, 0, 1, 0xff, 0xff},
		"a long frame":          {0, 0, 0x03, 0xe9},
		"HTTP":                  []byte("GET / HTTP/1.1\r\n\r\n"),
	} {
		t.Run(name, func(t *testing.T) {
			c := ts.dial(t)
			must(c.Write(frame))
			c.requireClosed(t)
			requireServed(t, bystander)
		})
	}
}

func TestAPIVersionsGuidesAClient(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	c := ts.dial(t)
	c.send(t, &kmsg.ApiVersionsRequest{Version: 99})
	refusal := receive[*kmsg.ApiVersionsResponse](t, c, &kmsg.ApiVersionsRequest{})
	if refusal.ErrorCode != kerr.UnsupportedVersion.Code || len(refusal.ApiKeys) != 1 || refusal.ApiKeys[0].MaxVersion != 5 {
		t.Errorf("at version 99: %+v", refusal)
	}
	ours := ts.member.Image().ID
	for _, greeting := range []struct {
		software string
		cluster  *string
		node     int32
		want     error
	}{
		{"kgo", nil, -1, nil}, {"kgo", &ours, 1, nil},
		{"k go", nil, -1, kerr.InvalidRequest}, {"kgo", &ours, -1, kerr.InvalidRequest}, {"kgo", nil, 1, kerr.InvalidRequest},
		{"kgo", &ours, 2, kerr.RebootstrapRequired}, {"kgo", new("other"), 1, kerr.RebootstrapRequired},
	} {
		reply := call[*kmsg.ApiVersionsResponse](t, c, &kmsg.ApiVersionsRequest{
			Version: 5, ClientSoftwareName: greeting.software, ClientSoftwareVersion: "1.0", ClusterID: greeting.cluster, NodeID: greeting.node,
		})
		if got := kerr.ErrorForCode(reply.ErrorCode); !errors.Is(got, greeting.want) {
			t.Errorf("%+v: got %v", greeting, got)
		}
	}
}

func TestQuietConnectionsAreClosed(t *testing.T) {
	t.Parallel()
	ts := startServer(t, settings.Values{"connections.max.idle.ms": "50"})
	silent, stalled := ts.dial(t), ts.dial(t)
	must(stalled.Write([]byte{0, 0x10, 0, 0, 0, 0}))
	silent.requireClosed(t)
	stalled.requireClosed(t)
}

func TestAParkedRequestEndsWithItsClient(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	c := ts.dial(t)
	requireServed(t, c)
	c.send(t, newFetch(ts.createTopic(t, "trips", 1, nil), 0).waiting(math.MaxInt32).FetchRequest)
	_ = c.Close()
	eventually(t, "the connection is gone", func() bool { return ts.openConnections() == 0 })
}

func TestRequestsBehindALongWaitAreKept(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	c := ts.dial(t)
	long := newFetch(ts.createTopic(t, "trips", 1, nil), 0).waiting(int32((hangUpWatchDelay + 200*time.Millisecond).Milliseconds()))
	c.send(t, long.FetchRequest, &kmsg.ApiVersionsRequest{})
	receive[*kmsg.FetchResponse](t, c, long)
	receive[*kmsg.ApiVersionsResponse](t, c, &kmsg.ApiVersionsRequest{})
	requireServed(t, c)
}

func TestShutdownAnswersWhatHasStarted(t *testing.T) {
	t.Parallel()
	ts, parked := startServer(t, nil), make(chan struct{})
	ts.replaceHeartbeat(func(ctx context.Context, _ caller) {
		close(parked)
		<-ctx.Done()
	})
	quiet, busy := ts.createTopic(t, "quiet", 1, nil), ts.createTopic(t, "busy", 1, nil)
	idle, member, consumer, producer := ts.dial(t), ts.dial(t), ts.dial(t), ts.dial(t)
	requireServed(t, idle)
	member.send(t, &kmsg.HeartbeatRequest{})
	<-parked
	fetch := newFetch(quiet, 0).inSession(0, 0).waiting(math.MaxInt32)
	consumer.send(t, fetch.FetchRequest)
	eventually(t, "the fetch has started", func() bool { return ts.cachedSessions() == 1 })
	write := newProduce(busy, 0, "v")
	producer.send(t, repeated(write, 500)...)
	receive[*kmsg.ProduceResponse](t, producer, write)

	if err := ts.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	receive[*kmsg.HeartbeatResponse](t, member, &kmsg.HeartbeatRequest{})
	receive[*kmsg.FetchResponse](t, consumer, fetch)
	for _, stored := must(ts.member.Local(busy, 0)).Bounds(); int64(producer.received) < stored; {
		receive[*kmsg.ProduceResponse](t, producer, write)
	}
	for _, c := range []*testConn{idle, member, consumer, producer} {
		c.requireClosed(t)
	}
}

func TestShutdownGivesUpOnAClientThatDoesNotRead(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	topic, c := ts.createTopic(t, "trips", 1, nil), ts.dial(t)
	for range 24 {
		produce(t, c, newProduce(topic, 0, string(make([]byte, 1_000_000))))
	}
	c.send(t, newFetch(topic, 0).FetchRequest)
	must(c.Read(make([]byte, 1)))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := ts.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
}

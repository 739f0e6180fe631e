package server

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/metrics"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/storage"
)

const testPatience = time.Minute

// A testServer is a server on a real one-broker cluster, with the listeners INSIDE and OUTSIDE.
type testServer struct {
	*Server
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startServer(t testing.TB, values settings.Values) *testServer {
	t.Helper()
	logger := slog.New(slog.DiscardHandler)
	folder := must(storage.OpenFolder(storage.OS(), t.TempDir(), logger))
	member := must(cluster.Open(t.Context(), cluster.Config{
		Folder: folder, NodeID: 1, Settings: values, Logger: logger,
		Endpoints: []metadata.Endpoint{{Listener: "INSIDE", Host: "inside.test", Port: 1}, {Listener: "OUTSIDE", Host: "outside.test", Port: 2}},
	}))
	s := New(Config{
		Metrics: metrics.New(),
		Member:  member, Logger: logger,
		MaxRequestBytes: int(member.Settings().MaxRequestBytes), IdleTimeout: member.Settings().ConnectionMaxIdle,
	})
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), testPatience)
		defer cancel()
		if err := errors.Join(s.Shutdown(ctx), member.Close(), folder.Close()); err != nil {
			t.Error(err)
		}
	})
	return &testServer{s}
}

func (ts *testServer) createTopic(t testing.TB, name string, partitions int32, configs settings.Values) *metadata.Topic {
	t.Helper()
	err := ts.member.Update(t.Context(), func(draft *metadata.Draft) error {
		_, err := draft.CreateTopic(metadata.TopicSpec{Name: name, Partitions: partitions, Configs: configs})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return ts.member.Image().Topic(name)
}

// A testConn is a client that checks that replies come in the order of their requests.
type testConn struct {
	*net.TCPConn
	sent, received int32
}

func (ts *testServer) dial(t testing.TB) *testConn { return ts.dialListener(t, "INSIDE") }

func (ts *testServer) dialListener(t testing.TB, name string) *testConn {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	ts.Serve(name, listener)
	socket := must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))
	t.Cleanup(func() { _ = socket.Close() })
	if err := socket.SetDeadline(time.Now().Add(testPatience)); err != nil {
		t.Fatal(err)
	}
	return &testConn{TCPConn: socket}
}

// send writes requests in one go, and waits for no reply.
func (c *testConn) send(t testing.TB, requests ...kmsg.Request) {
	t.Helper()
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester"))
	var stream []byte
	for _, request := range requests {
		id := int32(-1)
		if produce, ok := request.(*kmsg.ProduceRequest); !ok || produce.Acks != acksNone {
			c.sent++
			id = c.sent
		}
		stream = append(stream, formatter.AppendRequest(nil, request, id)...)
	}
	if _, err := c.Write(stream); err != nil {
		t.Fatal(err)
	}
}

func receive[Response kmsg.Response](t testing.TB, c *testConn, request kmsg.Request) Response {
	t.Helper()
	var head [8]byte
	if _, err := io.ReadFull(c, head[:]); err != nil {
		t.Fatalf("no reply to %T: %v", request, err)
	}
	body := make([]byte, binary.BigEndian.Uint32(head[:])-4)
	must(io.ReadFull(c, body))
	if c.received++; int32(binary.BigEndian.Uint32(head[4:])) != c.received {
		t.Fatalf("reply %d has the correlation id %x", c.received, head[4:])
	}
	response := request.ResponseKind()
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	if err := response.ReadFrom(body); err != nil {
		t.Fatal(err)
	}
	return response.(Response)
}

func call[Response kmsg.Response](t testing.TB, c *testConn, request kmsg.Request) Response {
	t.Helper()
	c.send(t, request)
	return receive[Response](t, c, request)
}

func (c *testConn) requireClosed(t testing.TB) {
	t.Helper()
	if n, err := c.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the connection is not closed: read %d bytes, %v", n, err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testPatience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

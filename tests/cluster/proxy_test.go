package cluster

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
)

// A peer frame's header ends with the size of its payload.
const (
	peerHeaderBytes  = 14
	maxGreetingBytes = 64 << 10
)

// switchboard carries all traffic between brokers. A connection to or from a
// broker that is cut off stays open and goes silent, as on a broken network;
// what was sent meanwhile arrives late, when the cut heals.
type switchboard struct {
	mu     sync.Mutex
	healed *sync.Cond
	cutOff map[int32]bool
}

func newSwitchboard(t *testing.T) *switchboard {
	s := &switchboard{cutOff: map[int32]bool{}}
	s.healed = sync.NewCond(&s.mu)
	t.Cleanup(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		clear(s.cutOff)
		s.healed.Broadcast()
	})
	return s
}

func (s *switchboard) setCutOff(node int32, cutOff bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cutOff[node] = cutOff
	s.healed.Broadcast()
}

func (s *switchboard) awaitLink(a, b int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.cutOff[a] || s.cutOff[b] {
		s.healed.Wait()
	}
}

// front returns an address that leads to a node's peer port, until the test ends.
func (s *switchboard) front(t *testing.T, node int32, peerPort string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go s.connect(caller, node, peerPort)
		}
	}()
	return listener.Addr().String()
}

func (s *switchboard) connect(caller net.Conn, to int32, peerPort string) {
	defer func() { _ = caller.Close() }()
	greeting, from, ok := readGreeting(caller)
	if !ok {
		return
	}
	s.awaitLink(from, to)
	callee, err := net.Dial("tcp", peerPort)
	if err != nil {
		return
	}
	if _, err := callee.Write(greeting); err == nil {
		go s.relay(callee, caller, from, to)
	}
	s.relay(caller, callee, from, to)
}

func (s *switchboard) relay(sink, source net.Conn, a, b int32) {
	defer func() { _, _ = sink.Close(), source.Close() }()
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := source.Read(buffer)
		s.awaitLink(a, b)
		if _, err := sink.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// readGreeting returns a connection's first frame, and the node that it names as the sender.
func readGreeting(r io.Reader) (frame []byte, from int32, ok bool) {
	frame = make([]byte, peerHeaderBytes)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil, 0, false
	}
	payload := make([]byte, min(binary.BigEndian.Uint32(frame[peerHeaderBytes-4:]), maxGreetingBytes))
	var greeting struct{ Node int32 }
	if _, err := io.ReadFull(r, payload); err != nil || json.Unmarshal(payload, &greeting) != nil {
		return nil, 0, false
	}
	return slices.Concat(frame, payload), greeting.Node, true
}

package harness

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"slices"
	"sync"
)

// A peer frame's header ends with the size of its payload.
const (
	peerHeaderBytes  = 14
	maxGreetingBytes = 64 << 10
)

// The ends of a Cut, besides node ids.
const (
	Clients   int32 = -1
	AnyBroker int32 = -2
)

// Cut stops the bytes that go from one end to another. Connections stay open and go silent, as
// on a broken network; what was sent meanwhile arrives late, when the cut heals.
type Cut struct {
	From, To int32
	BothWays bool
	// CallsOnly spares the connections that To opened, as a firewall would.
	CallsOnly bool
	// Lossy ends the connections that waited, instead of delivering their bytes.
	Lossy bool
	// Name tells equal cuts apart, so that they can overlap.
	Name string
}

func (c Cut) stops(from, to, caller int32) bool {
	is := func(end, node int32) bool { return end == node || end == AnyBroker && node != Clients }
	return (is(c.From, from) && is(c.To, to) || c.BothWays && is(c.From, to) && is(c.To, from)) && (!c.CallsOnly || is(c.From, caller))
}

// Switchboard carries the traffic to brokers' ports, and cuts it.
type Switchboard struct {
	mu        sync.Mutex
	healed    *sync.Cond
	cuts      map[Cut]bool
	listeners []net.Listener
}

// NewSwitchboard returns one with no ports and no cuts.
func NewSwitchboard() *Switchboard {
	s := &Switchboard{cuts: map[Cut]bool{}}
	s.healed = sync.NewCond(&s.mu)
	return s
}

// Close heals every cut and takes no more connections.
func (s *Switchboard) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.cuts)
	s.healed.Broadcast()
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
}

// Set makes a cut, or heals it.
func (s *Switchboard) Set(cut Cut, broken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if broken {
		s.cuts[cut] = true
	} else {
		delete(s.cuts, cut)
	}
	s.healed.Broadcast()
}

// awaitLink waits while a cut is in the way, and reports whether the bytes that waited arrive.
func (s *Switchboard) awaitLink(from, to, caller int32) (arrive bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for arrive = true; ; s.healed.Wait() {
		stopped := false
		for cut := range s.cuts {
			if cut.stops(from, to, caller) {
				stopped, arrive = true, arrive && !cut.Lossy
			}
		}
		if !stopped {
			return arrive
		}
	}
}

// FrontPeerPort makes the other brokers reach b through the switchboard. It is for Options.Customize.
func (s *Switchboard) FrontPeerPort(b *Broker) (err error) {
	b.AdvertisedPeerAddr, err = s.listen(func(caller net.Conn) {
		if greeting, from, ok := readGreeting(caller); ok {
			s.connect(caller, greeting, from, b.ID, b.PeerAddr)
		}
	})
	return err
}

// FrontClientPort is FrontPeerPort for clients.
func (s *Switchboard) FrontClientPort(b *Broker) (err error) {
	b.AdvertisedAddr, err = s.listen(func(caller net.Conn) { s.connect(caller, nil, Clients, b.ID, b.Addr) })
	return err
}

func (s *Switchboard) listen(serve func(net.Conn)) (addr string, _ error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, listener)
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				serve(caller)
				_ = caller.Close()
			}()
		}
	}()
	return listener.Addr().String(), nil
}

func (s *Switchboard) connect(caller net.Conn, greeting []byte, from, to int32, port string) {
	if !s.awaitLink(from, to, from) {
		return
	}
	callee, err := net.Dial("tcp", port)
	if err != nil {
		return
	}
	if _, err := callee.Write(greeting); err == nil {
		go relay(callee, caller, func() bool { return s.awaitLink(from, to, from) })
	}
	relay(caller, callee, func() bool { return s.awaitLink(to, from, from) })
}

func relay(sink, source net.Conn, awaitLink func() bool) {
	defer func() { _, _ = sink.Close(), source.Close() }()
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := source.Read(buffer)
		if !awaitLink() {
			return
		}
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

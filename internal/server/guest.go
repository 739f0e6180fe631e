package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/auth/acl"
)

const (
	// guestListener is that of every guest. No configured listener can have the name.
	guestListener = "://guest"
	// Guests are told that brokers have these addresses, which only connect understands.
	guestHostFormat = "broker-%d.invalid"
	guestPort       = 1
)

var errShuttingDown = errors.New("the broker is stopping")

// A Guest is a client that a broker runs for a user. It has no secret and reaches no listener: its broker
// hands it each connection, and vouches for it to the other brokers over the peer port.
type Guest struct {
	// Principal and Host are what ACLs and quotas take it for.
	Principal string `json:"principal"`
	Host      string `json:"host"`
	// Owns, unless empty, begins the names of the topics, groups and transactional ids that it needs no ACL for.
	Owns string `json:"owns,omitempty"`
}

func (c caller) owns(resource acl.Resource) bool {
	return c.ownedPrefix != "" && resource.Type != acl.ClusterType && strings.HasPrefix(resource.Name, c.ownedPrefix)
}

func guestHost(node int32) string { return fmt.Sprintf(guestHostFormat, node) }

func (s *Server) guestSeed() string { return fmt.Sprintf("%s:%d", guestHost(s.member.ID()), guestPort) }

// ClientOptions make a client in this process a guest.
func (s *Server) ClientOptions(guest Guest) []kgo.Opt {
	return []kgo.Opt{kgo.SeedBrokers(s.guestSeed()), kgo.AlwaysRetryEOF(), kgo.DisableClientMetrics(),
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			near, far := net.Pipe()
			if err := s.connect(ctx, guest, address, far); err != nil {
				return nil, &net.OpError{Op: "dial", Net: network, Err: err}
			}
			return near, nil
		})}
}

// connect has the broker at a guest's address serve socket, and takes socket over unless it fails.
func (s *Server) connect(ctx context.Context, guest Guest, address string, socket net.Conn) error {
	var node int32
	if _, err := fmt.Sscanf(address, guestHostFormat, &node); err != nil {
		return fmt.Errorf("%.100q is not a broker of this cluster", address)
	}
	if node == s.member.ID() {
		serve, err := s.welcome(guest)
		if err == nil {
			serve(socket)
		}
		return err
	}
	tunnel, err := s.guests.Open(ctx, node, guest)
	if err == nil {
		go relay(tunnel, socket)
		go relay(socket, tunnel)
	}
	return err
}

func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from) // Either end learns of a failure from the close.
	_, _ = to.Close(), from.Close()
}

func (s *Server) welcome(guest Guest) (serve func(net.Conn), _ error) {
	if s.isStopping() {
		return nil, errShuttingDown
	}
	return func(socket net.Conn) {
		c := newConnection(s, guestListener, socket)
		c.session.guest = &guest
		// It counts towards max.connections, and not towards the limit of any address.
		c.caller.host = guestListener
		if !s.background(func() { s.admit(c) }) {
			c.abort()
		}
	}, nil
}

// background starts work that Shutdown waits for, unless that has begun.
func (s *Server) background(work func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isStopping() {
		return false
	}
	s.running.Go(work)
	return true
}

package cluster

import (
	"context"
	"encoding/json"
	"net"

	"github.com/sillage-io/sillage/replication/peer"
)

// Tunnels are streams of bytes that the brokers open to each other, over the peer port.
type Tunnels[Request any] struct {
	member *Member
	method peer.Method
}

// NewTunnels starts taking the tunnels of a method. What accept returns takes one over, and must close it.
func NewTunnels[Request any](m *Member, method peer.Method, accept func(Request) (func(net.Conn), error)) Tunnels[Request] {
	if m.network != nil {
		m.network.HandleTunnel(method, func(payload []byte) (func(net.Conn), error) {
			var request Request
			if err := json.Unmarshal(payload, &request); err != nil {
				return nil, err
			}
			return accept(request)
		})
	}
	return Tunnels[Request]{m, method}
}

// Open makes a tunnel to another broker. It is closed if that broker falls silent.
func (t Tunnels[Request]) Open(ctx context.Context, node int32, request Request) (net.Conn, error) {
	broker := t.member.Image().Broker(node)
	if broker == nil || t.member.network == nil {
		return nil, errNoSuchBroker
	}
	payload, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return t.member.network.OpenTunnel(ctx, broker.Identity(), t.method, payload)
}

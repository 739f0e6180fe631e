package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
)

// Call sends a request, made of parts, to exactly the broker named, and returns its answer.
func (n *Network) Call(ctx context.Context, to Identity, method Method, shard uint64, parts ...[]byte) ([]byte, error) {
	n.mu.Lock()
	hostPort, idle := n.addresses[to.Node].hostPort, n.idle[to]
	var c *connection
	if len(idle) > 0 {
		c, n.idle[to] = idle[len(idle)-1], idle[:len(idle)-1]
	}
	n.mu.Unlock()
	if c == nil {
		if hostPort == "" {
			return nil, fmt.Errorf("the address of node %d is not known", to.Node)
		}
		var err error
		if c, _, err = n.dial(ctx, hostPort, &to); err != nil {
			return nil, err
		}
	}
	answer, err := c.exchange(ctx, MaxPayloadBytes, method, shard, parts...)
	n.mu.Lock()
	defer n.mu.Unlock()
	_, open := n.connections[c]
	if err != nil || len(n.idle[to]) >= maxIdlePerPeer || c.marks != n.own.History.Count {
		n.closeLocked(c)
	} else if open {
		n.idle[to] = append(n.idle[to], c)
	}
	if err != nil {
		return nil, err
	}
	return answer.outcome()
}

// CallJSON is Call for a method whose request and answer are JSON.
func CallJSON[Answer any](ctx context.Context, n *Network, to Identity, method Method, shard uint64, request any) (answer Answer, err error) {
	payload, err := json.Marshal(request)
	if err == nil {
		payload, err = n.Call(ctx, to, method, shard, payload)
	}
	if err == nil {
		err = json.Unmarshal(payload, &answer)
	}
	return answer, err
}

// Probe asks whoever is at an address who it is. With a Refusal as the error, the greeting is valid too.
func (n *Network) Probe(ctx context.Context, hostPort string) (Greeting, error) {
	c, remote, err := n.dial(ctx, hostPort, nil)
	if err == nil {
		n.close(c)
	}
	return remote, err
}

// AskToJoin sends a Join request to whoever is at an address, and returns who that is.
func (n *Network) AskToJoin(ctx context.Context, hostPort string, request any) (Greeting, error) {
	payload, err := json.Marshal(request)
	if err != nil {
		return Greeting{}, err
	}
	c, remote, err := n.dial(ctx, hostPort, nil)
	if err != nil {
		return remote, err
	}
	defer n.close(c)
	answer, err := c.exchange(ctx, maxGuestBytes, Join, 0, payload)
	if err == nil {
		_, err = answer.outcome()
	}
	return remote, err
}

func (n *Network) dial(ctx context.Context, hostPort string, to *Identity) (*connection, Greeting, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", hostPort)
	if err != nil {
		return nil, Greeting{}, err
	}
	c, dialledFor := newConnection(socket), Identity{}
	if to != nil {
		dialledFor = *to
	}
	if !n.track(c, dialledFor) {
		return nil, Greeting{}, errors.New("no more peer connections can be made")
	}
	if err = n.secureDialled(ctx, c, hostPort); err == nil {
		err = n.greet(ctx, c, to)
	}
	if err != nil {
		n.close(c)
		return nil, c.remote, err
	}
	return c, c.remote, nil
}

func (n *Network) greet(ctx context.Context, c *connection, to *Identity) error {
	own := n.greeting(to)
	c.marks = own.History.Count
	encoded, _ := json.Marshal(own)
	answer, err := c.exchange(ctx, maxGuestBytes, methodGreet, 0, encoded)
	if err == nil {
		err = json.Unmarshal(answer.payload, &c.remote)
	}
	if err != nil {
		return fmt.Errorf("%s did not answer as a broker's peer port does: %w", c.RemoteAddr(), err)
	}
	if c.remote.Refusal != nil {
		return c.remote.Refusal
	}
	if refusal := n.judge(c.remote); refusal != nil {
		return errors.New(refusal.Message) // A Refusal would say that the fault is this broker's.
	}
	return nil
}

func (c *connection) exchange(ctx context.Context, maxBytes int, method Method, shard uint64, parts ...[]byte) (answer frame, err error) {
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	if err = c.write(method, shard, parts...); err == nil {
		answer, err = readFrame(c.reader, maxBytes)
	}
	if !stop() {
		return frame{}, ctx.Err()
	}
	return answer, err
}

func (f frame) outcome() ([]byte, error) {
	if f.method == answerOK {
		return f.payload, nil
	}
	var refusal Refusal
	if err := json.Unmarshal(f.payload, &refusal); err != nil {
		return nil, err
	}
	if refusal.Reason == "" {
		return nil, errors.New(refusal.Message)
	}
	return nil, &refusal
}

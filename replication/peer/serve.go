package peer

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	acceptRetry = 50 * time.Millisecond
	// idleTimeout ends the connections of a peer that vanished. A live one renews its own sooner.
	idleTimeout = 5 * time.Minute
)

func (n *Network) accept() {
	for {
		socket, err := n.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptRetry)
			continue
		}
		if c := newConnection(socket); n.track(c, Identity{}) {
			n.ungreeted.Enter(socket)
			n.running.Go(func() {
				defer n.close(c)
				n.serve(c)
			})
		}
	}
}

func (n *Network) serve(c *connection) {
	own, ok := n.welcome(c)
	n.ungreeted.Leave(c.Conn)
	if !ok {
		return
	}
	member, maxBytes := own.ClusterID != "" && c.remote.ClusterID != "", maxGuestBytes
	if member {
		maxBytes = MaxPayloadBytes
	}
	for c.SetDeadline(time.Now().Add(idleTimeout)) == nil {
		request, err := readFrame(c.reader, maxBytes)
		if err != nil || (!member && request.method != Join) {
			return
		}
		if handler := n.tunnelHandler(request.method); handler != nil {
			n.serveTunnel(c, handler, request)
			return
		}
		if answer, err := n.answer(c.remote.Identity, request); !c.reply(request, answer, err) {
			return
		}
	}
}

// reply sends an answer, or the error in its place, and reports whether it could.
func (c *connection) reply(request frame, answer []byte, err error) bool {
	status := answerOK
	if err != nil {
		refusal := &Refusal{Message: err.Error()}
		errors.As(err, &refusal)
		status = answerError
		answer, _ = json.Marshal(refusal)
	}
	return c.SetDeadline(time.Now().Add(idleTimeout)) == nil && c.write(status, request.shard, answer) == nil
}

func (n *Network) answer(from Identity, request frame) ([]byte, error) {
	n.mu.Lock()
	handler := n.handlers[request.method]
	n.mu.Unlock()
	if handler == nil {
		return nil, fmt.Errorf("method %d is not served now", request.method)
	}
	return handler(n.ctx, from, request.shard, request.payload)
}

// welcome answers a connection's greeting, and reports whether requests may follow.
func (n *Network) welcome(c *connection) (Greeting, bool) {
	_ = c.SetDeadline(time.Now().Add(greetingTimeout))
	if n.secureAccepted(c) != nil {
		return Greeting{}, false
	}
	request, err := readFrame(c.reader, maxGuestBytes)
	if err != nil || request.method != methodGreet || json.Unmarshal(request.payload, &c.remote) != nil {
		return Greeting{}, false
	}
	own, remote := n.greeting(nil), c.remote
	if remote.To != nil && remote.To.Node == own.Node && own.ClusterID == "" {
		n.mu.Lock()
		n.own.Claimant = remote.Address
		n.mu.Unlock()
	}
	own.Refusal = n.judge(remote)
	if own.Refusal == nil && own.ClusterID != "" && remote.ClusterID != "" && remote.To != nil {
		n.SetAddress(remote.Node, remote.Address, fromGreeting)
	}
	if own.Refusal == nil && remote.To != nil && (*remote.To != own.Identity || own.ClusterID == "") {
		own.Refusal = Refuse(WrongRecipient, "%s is not the broker %s", own.Address, remote.To)
	}
	encoded, _ := json.Marshal(own)
	return own, c.write(answerOK, 0, encoded) == nil && own.Refusal == nil
}

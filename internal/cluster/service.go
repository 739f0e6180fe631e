package cluster

import (
	"context"
	"errors"

	"github.com/sillage-io/sillage/replication/peer"
)

var errNoSuchBroker = errors.New("the broker that was asked is not in the cluster")

// Service is a request that the brokers answer for each other, over the peer port.
// An error crosses it as text only, so an Answer should carry any code that matters.
type Service[Request, Answer any] struct {
	member *Member
	method peer.Method
	answer func(context.Context, Request) Answer
}

// NewService starts answering a method. Requests and answers must survive JSON.
// The context of another broker's request ends only when the member closes.
func NewService[Request, Answer any](m *Member, method peer.Method, answer func(context.Context, Request) Answer) Service[Request, Answer] {
	if m.network != nil {
		peer.HandleJSON(m.network, method, func(ctx context.Context, _ peer.Identity, _ uint64, request Request) (Answer, error) {
			return answer(ctx, request), nil
		})
	}
	return Service[Request, Answer]{m, method, answer}
}

// Call asks a broker, or answers directly if that is this one. After an error the request may still be acted on.
func (s Service[Request, Answer]) Call(ctx context.Context, node int32, request Request) (none Answer, _ error) {
	if node == s.member.ID() {
		return s.answer(ctx, request), nil
	}
	broker := s.member.Image().Broker(node)
	if broker == nil || s.member.network == nil {
		return none, errNoSuchBroker
	}
	return peer.CallJSON[Answer](ctx, s.member.network, broker.Identity(), s.method, 0, request)
}

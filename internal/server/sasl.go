package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/login"
	"github.com/sillage-io/sillage/internal/auth/sasl"
	"github.com/sillage-io/sillage/protocol"
)

// saslAPIs are the rows for a client that is past its login. Before that, a saslAttempt reads the connection.
func (s *Server) saslAPIs() []api {
	return []api{
		{key: kmsg.SASLHandshake, minVersion: 0, maxVersion: 1, serve: renewLogin},
		handle(0, 2, func(context.Context, caller, *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
			return saslRefusal(protocol.Errorf(kerr.IllegalSaslState, "this connection is not logging in by SASL"))
		}),
	}
}

func saslRefusal(err error) *kmsg.SASLAuthenticateResponse {
	return &kmsg.SASLAuthenticateResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
}

// renewLogin lets a client whose login expires repeat it, before or after that time.
func renewLogin(c *connection, header protocol.RequestHeader, body []byte) error {
	if c.session.expires.IsZero() {
		return c.out.send(header.CorrelationID, &kmsg.SASLHandshakeResponse{Version: header.Version, ErrorCode: kerr.IllegalSaslState.Code})
	}
	return c.attemptLogin(func(attempt *saslAttempt) error { return attempt.handshake(header, body) })
}

// A saslAttempt has the connection to itself from the start of a login to its end.
type saslAttempt struct {
	*connection
	login.Attempt
	logged bool
}

// log records the attempt's first refusal.
func (a *saslAttempt) log(reason error) error {
	if !a.logged {
		a.server.refusals.Log(a.Attempt, reason)
	}
	a.logged = true
	return errRefused
}

// refuse gives the answer, if there is one, after the delay that slows guessing.
func (a *saslAttempt) refuse(reason error, answer func() error) error {
	refused := a.log(reason)
	select {
	case <-time.After(a.session.policy.FailureDelay):
	case <-a.ctx.Done():
	}
	if answer != nil {
		_ = answer() // The connection closes either way.
	}
	return refused
}

// refuseMalformed passes on any other error, which is the connection's end.
func (a *saslAttempt) refuseMalformed(err error) error {
	if errors.Is(err, protocol.ErrMalformed) {
		return a.refuse(err, nil)
	}
	return err
}

func (a *saslAttempt) nextRequest() (header protocol.RequestHeader, body []byte, _ error) {
	frame, err := a.frames.NextToken(a.session.policy.MaxRequestBytes)
	if err == nil {
		header, body, err = protocol.ParseRequestHeader(frame)
	}
	return header, body, a.refuseMalformed(err)
}

func (a *saslAttempt) isRequest(header protocol.RequestHeader, key kmsg.Key) bool {
	row := a.server.apis[key]
	return header.Key == key && header.Version >= row.minVersion && header.Version <= row.maxVersion
}

// run is a connection's first login.
func (a *saslAttempt) run() error {
	for {
		header, body, err := a.nextRequest()
		switch {
		case err != nil:
		case a.isRequest(header, kmsg.SASLHandshake):
			return a.handshake(header, body)
		case a.isRequest(header, kmsg.ApiVersions):
			err = a.refuseMalformed(a.server.apis[kmsg.ApiVersions].serve(a.connection, header, body))
		case header.Key == kmsg.ApiVersions:
			err = a.out.send(header.CorrelationID, a.server.unsupportedAPIVersions())
		default:
			err = a.refuse(fmt.Errorf("the client sent %s without logging in by SASL", header.Key.Name()), nil)
		}
		if err != nil {
			return err
		}
	}
}

func (a *saslAttempt) handshake(header protocol.RequestHeader, body []byte) error {
	request, err := decode[*kmsg.SASLHandshakeRequest](header, body)
	if err != nil {
		return a.refuseMalformed(err)
	}
	a.Mechanism = request.Mechanism
	response := &kmsg.SASLHandshakeResponse{Version: header.Version, SupportedMechanisms: a.session.policy.Mechanisms}
	answer := func() error { return a.out.send(header.CorrelationID, response) }
	exchange := a.session.policy.Start(request.Mechanism, a.server.Credential)
	if exchange == nil {
		response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return a.refuse(errors.New("the mechanism is not in sasl.enabled.mechanisms"), answer)
	}
	if err := answer(); err != nil {
		return err
	}
	if header.Version == 0 {
		return a.converse(exchange, a.nextBareMessage)
	}
	return a.converse(exchange, a.nextWrappedMessage)
}

// A saslMessage is one of the client's, with the way to answer it.
type saslMessage struct {
	bytes  []byte
	answer func(*kmsg.SASLAuthenticateResponse) error
}

// nextBareMessage follows SaslHandshake v0, which has no way to say that a login failed.
func (a *saslAttempt) nextBareMessage() (saslMessage, error) {
	token, err := a.frames.NextToken(a.session.policy.MaxRequestBytes)
	return saslMessage{token, func(response *kmsg.SASLAuthenticateResponse) error {
		if response.ErrorCode != 0 {
			return nil
		}
		return a.out.write(protocol.AppendToken(nil, response.SASLAuthBytes))
	}}, a.refuseMalformed(err)
}

func (a *saslAttempt) nextWrappedMessage() (saslMessage, error) {
	header, body, err := a.nextRequest()
	if err != nil {
		return saslMessage{}, err
	}
	if !a.isRequest(header, kmsg.SASLAuthenticate) {
		return saslMessage{}, a.refuse(fmt.Errorf("the client sent %s in the middle of its login", header.Key.Name()), nil)
	}
	request, err := decode[*kmsg.SASLAuthenticateRequest](header, body)
	return saslMessage{request.SASLAuthBytes, func(response *kmsg.SASLAuthenticateResponse) error {
		response.Version = header.Version
		return a.out.send(header.CorrelationID, response)
	}}, a.refuseMalformed(err)
}

func (a *saslAttempt) converse(exchange sasl.Exchange, next func() (saslMessage, error)) error {
	for {
		message, err := next()
		if err != nil {
			return err
		}
		step, err := exchange.Next(a.ctx, message.bytes)
		a.User = step.User
		if err == nil && step.Done {
			err = a.checkSameLogin()
		}
		if err != nil {
			// The client is not told which part was wrong.
			refusal := protocol.Errorf(kerr.SaslAuthenticationFailed, "Authentication failed: invalid credentials for SASL mechanism %s", a.Mechanism)
			return a.refuse(err, func() error { return message.answer(saslRefusal(refusal)) })
		}
		response := &kmsg.SASLAuthenticateResponse{SASLAuthBytes: step.Reply}
		if step.Refusal != nil {
			_ = a.refuse(step.Refusal, nil) // The exchange goes on until the client has acknowledged it.
		} else if step.Done {
			response.SessionLifetimeMillis = a.beginSession(step).Milliseconds()
		}
		if err := message.answer(response); err != nil || step.Done {
			return err
		}
	}
}

// checkSameLogin keeps a renewal from changing whom the connection, and all that it has set up, belongs to.
func (a *saslAttempt) checkSameLogin() error {
	if before := a.session.mechanism; before != "" && (before != a.Mechanism || a.caller.principal != login.Principal(a.User)) {
		return fmt.Errorf("the connection belongs to %.200s by %s, and a renewal cannot change that", a.caller.principal, before)
	}
	return nil
}

func (a *saslAttempt) beginSession(proof sasl.Step) (lifetime time.Duration) {
	a.caller.principal, a.session.mechanism, a.session.expires = login.Principal(proof.User), a.Mechanism, time.Time{}
	if lifetime = a.session.policy.SessionLifetime(a.Mechanism, proof); lifetime > 0 {
		a.session.expires = time.Now().Add(lifetime)
	}
	return lifetime
}

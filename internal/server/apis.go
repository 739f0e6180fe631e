package server

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/login"
	"github.com/sillage-io/sillage/internal/server/memory"
	"github.com/sillage-io/sillage/protocol"
)

// families lists every API that is served, and so advertised.
func (s *Server) families() [][]api {
	return [][]api{
		s.versionAPIs(),
		s.saslAPIs(),
		s.userAPIs(),
		s.topicAPIs(),
		s.configAPIs(),
		s.clusterAPIs(),
		s.reassignmentAPIs(),
		s.electionAPIs(),
		s.quorumAPIs(),
		s.unregisterAPIs(),
		s.featureAPIs(),
		s.metadataAPIs(),
		s.topicPartitionAPIs(),
		s.logDirAPIs(),
		s.produceAPIs(),
		s.fetchAPIs(),
		s.offsetAPIs(),
		s.findCoordinatorAPIs(),
		s.groupMembershipAPIs(),
		s.groupOffsetAPIs(),
		s.groupAdminAPIs(),
		s.consumerGroupAPIs(),
		s.transactionAPIs(),
		s.shareAPIs(),
		s.aclAPIs(),
		s.quotaAPIs(),
	}
}

// A caller is who sent a request.
type caller struct {
	// memory is that of the connection.
	memory *memory.Account
	// listener is the name of the listener that the client connected to.
	listener string
	clientID string
	// api is that of the request being served.
	api kmsg.Key
	// host is the client's IP address, without a port.
	host string
	// principal is who the client has proved to be, such as User:alice, or anonymous.
	principal string
	// ownedPrefix is a guest's Owns.
	ownedPrefix string
	// connected ends when the connection has closed.
	connected context.Context
}

// anonymous is the principal of a client that has not had to log in.
const anonymous = login.Anonymous

// An api is one row of the API table.
type api struct {
	key                    kmsg.Key
	minVersion, maxVersion int16
	// serve answers one request, in the connection's goroutine. An error closes the connection.
	serve func(c *connection, header protocol.RequestHeader, body []byte) error
	// pipelined lets a request start before the connection's earlier ones are answered.
	pipelined bool
	// borrowsFrame promises that nothing refers to the body once serve returns.
	borrowsFrame bool
	latency      func() prometheus.Observer
}

// handle makes a table row of a blocking handler, which runs once every earlier
// request of its connection is answered. The handler may keep any part of the
// request, and need not set the response's version. Its context ends when the
// client has gone or the server is shutting down.
func handle[Request kmsg.Request, Response kmsg.Response](
	minVersion, maxVersion int16, handler func(context.Context, caller, Request) Response,
) api {
	var kind Request
	serve := func(c *connection, header protocol.RequestHeader, body []byte) error {
		request, err := decode[Request](header, body)
		if err == nil {
			err = c.holdMore(c.server.expectedReplyBytes(request))
		}
		if err != nil {
			return err
		}
		response := func() Response {
			c.watchForHangUp()
			defer c.stopWatching()
			return handler(c.ctx, c.caller, request)
		}()
		response.SetVersion(header.Version)
		if throttled, ok := any(response).(kmsg.ThrottleResponse); ok {
			millis, _ := throttled.Throttle()
			c.mute(millis)
		}
		return c.out.send(header.CorrelationID, response)
	}
	return api{key: kmsg.Key(kind.Key()), minVersion: minVersion, maxVersion: maxVersion, serve: serve}
}

func decode[Request kmsg.Request](header protocol.RequestHeader, body []byte) (Request, error) {
	request := header.Key.Request()
	request.SetVersion(header.Version)
	return request.(Request), protocol.DecodeRequest(request, body)
}

type apiTable map[kmsg.Key]api

func newAPITable(families [][]api) apiTable {
	table := make(apiTable)
	for _, row := range slices.Concat(families...) {
		if _, taken := table[row.key]; taken {
			panic("two handlers for " + row.key.Name())
		}
		table[row.key] = row
	}
	return table
}

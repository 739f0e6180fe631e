package access

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// conn is a bare connection, which neither retries nor chooses versions.
type conn struct {
	t      *testing.T
	socket net.Conn
	// user is empty without a login.
	user string
}

func dial(t *testing.T, addr string) *conn {
	t.Helper()
	c, err := tryDial(t, addr)
	must(t, err)
	return c
}

func tryDial(t *testing.T, addr string) (*conn, error) {
	socket, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = socket.Close() })
	return &conn{t: t, socket: socket}, nil
}

func (c *conn) principal() string { return "User:" + c.user }

// logIn connects as a user that nobody has used yet.
func (g *guarded) logIn(t *testing.T) *conn {
	t.Helper()
	return g.logInAs(t, fmt.Sprint("u", g.lastUser.Add(1)))
}

func (g *guarded) logInAs(t *testing.T, user string) *conn {
	t.Helper()
	c := dial(t, g.users)
	c.user = user
	wantCodes(t, "the handshake", c.send(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}, 1))
	wantCodes(t, "the login of "+user, c.send(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + user + "\x00" + password)}, 2))
	return c
}

func (c *conn) try(request kmsg.Request, version int16) (kmsg.Response, error) {
	request.SetVersion(version)
	if err := c.socket.SetDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	if _, err := c.socket.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("access-test")).AppendRequest(nil, request, 1)); err != nil {
		return nil, err
	}
	var header struct{ Size, CorrelationID uint32 }
	if err := binary.Read(c.socket, binary.BigEndian, &header); err != nil {
		return nil, err
	}
	body := make([]byte, header.Size-4)
	if _, err := io.ReadFull(c.socket, body); err != nil {
		return nil, err
	}
	response := request.ResponseKind()
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	if err := response.ReadFrom(body); err != nil {
		return nil, err
	}
	if !bytes.Equal(response.AppendTo(nil), body) {
		return nil, fmt.Errorf("the answer has stray bytes, or a null that is not allowed: %x", body)
	}
	return response, nil
}

func (c *conn) send(request kmsg.Request, version int16) kmsg.Response {
	c.t.Helper()
	response, err := c.try(request, version)
	if err != nil {
		c.t.Fatalf("%s v%d: %v", kmsg.NameForKey(request.Key()), version, err)
	}
	return response
}

// call sends a request at its newest version.
func call[Response kmsg.Response](c *conn, request kmsg.Request) Response {
	c.t.Helper()
	return c.send(request, slices.Max(advertised(c.t)[kmsg.Key(request.Key())])).(Response)
}

// succeed is call, repeated while the answer has an error that passes.
func succeed[Response kmsg.Response](c *conn, request kmsg.Request) (response Response) {
	c.t.Helper()
	eventually(c.t, func() error {
		response = call[Response](c, request)
		return passingError(response)
	})
	wantCodes(c.t, kmsg.NameForKey(request.Key()), response)
	return response
}

func passingError(response kmsg.Response, expected ...*kerr.Error) error {
	for _, code := range codesIn(response) {
		if (code.Retriable || code == kerr.ConcurrentTransactions) && !slices.Contains(expected, code) {
			return fmt.Errorf("%s: %w", kmsg.NameForKey(response.Key()), code)
		}
	}
	return nil
}

var versions struct {
	once  sync.Once
	byAPI map[kmsg.Key][]int16
}

// advertised returns the versions of each API that the broker serves, oldest first.
func advertised(t *testing.T) map[kmsg.Key][]int16 {
	versions.once.Do(func() {
		versions.byAPI = map[kmsg.Key][]int16{}
		for _, api := range dial(t, sharedBroker(t).users).send(kmsg.NewPtrApiVersionsRequest(), 0).(*kmsg.ApiVersionsResponse).ApiKeys {
			key := kmsg.Key(api.ApiKey)
			if key == kmsg.Produce {
				api.MinVersion = 3 // The older ones are advertised, but not served.
			}
			for version := api.MinVersion; version <= api.MaxVersion; version++ {
				versions.byAPI[key] = append(versions.byAPI[key], version)
			}
		}
	})
	return versions.byAPI
}

// codesIn returns each error code, once, that is anywhere in a response or a part of one.
func codesIn(response any) (codes []*kerr.Error) {
	var walk func(reflect.Value)
	walk = func(value reflect.Value) {
		switch value = reflect.Indirect(value); value.Kind() {
		case reflect.Slice:
			for i := range value.Len() {
				walk(value.Index(i))
			}
		case reflect.Struct:
			for field, part := range value.Fields() {
				if field.Name != "ErrorCode" {
					walk(part)
				} else if code := kerr.TypedErrorForCode(int16(part.Int())); code != nil && !slices.Contains(codes, code) {
					codes = append(codes, code)
				}
			}
		default:
		}
	}
	walk(reflect.ValueOf(response))
	return codes
}

// wantCodes expects exactly these error codes, in any order.
func wantCodes(t *testing.T, what string, response any, want ...*kerr.Error) {
	t.Helper()
	names := func(codes []*kerr.Error) (names []string) {
		for _, code := range codes {
			names = append(names, code.Message)
		}
		slices.Sort(names)
		return names
	}
	equal(t, what, names(codesIn(response)), names(want))
}

type encodable interface{ AppendTo([]byte) []byte }

func mentions(message encodable, text string) bool {
	return bytes.Contains(message.AppendTo(nil), []byte(text))
}

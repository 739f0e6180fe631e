package cli_test

import (
	"io"
	"net"
	"testing"

	"github.com/sillage-io/sillage/tests/harness"
)

// A port that Docker publishes accepts connections, and closes them while its broker is down.
func TestACommandOutlivesConnectionsThatCloseUnanswered(t *testing.T) {
	published, err := net.Listen("tcp", "127.0.0.1:0")
	cli{T: t}.check(err)
	defer func() { _ = published.Close() }()
	c, broker := withOwnBroker(t, harness.Options{Args: []string{"--advertise", published.Addr().String()}})
	go func() {
		for count := 1; ; count++ {
			client, err := published.Accept()
			if err != nil {
				return
			}
			// The first connection is the command's check of the address.
			go forward(client, broker.Addr, count == 1 || count > 4)
		}
	}()
	c.contains(c.feed("a\n", "produce", "trips").exits(0), "Stored 1 record")
	c.consumes("a", "trips", "--until", "end")
}

func forward(client net.Conn, addr string, up bool) {
	defer func() { _ = client.Close() }()
	if !up {
		_, _ = client.Read(make([]byte, 1024)) // With a request unread, closing would reset the connection.
		return
	}
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(server, client)
}

package peer

import (
	"bufio"
	"context"
	"fmt"
	"net"
)

// recordBytes is the most that one TLS record holds.
const recordBytes = 16 << 10

// Security proves each end of a new connection to the other, and returns the stream to use over it.
type Security interface {
	Accept(socket net.Conn) (net.Conn, error)
	Dial(ctx context.Context, socket net.Conn, host string) (net.Conn, error)
}

func (n *Network) secureAccepted(c *connection) error {
	if n.security == nil {
		return nil
	}
	stream, err := n.security.Accept(c.Conn)
	if err == nil {
		c.useStream(stream)
	}
	return err
}

func (n *Network) secureDialled(ctx context.Context, c *connection, hostPort string) error {
	if n.security == nil {
		return nil
	}
	host, _, _ := net.SplitHostPort(hostPort) // It has just been dialled.
	stream, err := n.security.Dial(ctx, c.Conn, host)
	if err != nil {
		return fmt.Errorf("TLS with %s failed: %w", hostPort, err)
	}
	c.useStream(stream)
	return nil
}

// useStream leaves deadlines and Close with the socket, where they never wait.
func (c *connection) useStream(stream net.Conn) {
	c.reader.Reset(stream)
	c.secured = bufio.NewWriterSize(stream, recordBytes)
}

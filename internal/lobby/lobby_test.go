package lobby

import (
	"net"
	"testing"
)

type conn struct {
	net.Conn
	closed bool
}

func (c *conn) Close() error {
	c.closed = true
	return nil
}

func TestOnlyTheOldestThatIsStillInMakesRoom(t *testing.T) {
	l, conns := Lobby{Size: 2}, make([]conn, 4)
	for i := range conns {
		l.Enter(&conns[i])
		l.Leave(&conns[0])
	}
	for i, c := range conns {
		if c.closed != (i == 1) {
			t.Errorf("connection %d: closed is %v", i, c.closed)
		}
	}
}

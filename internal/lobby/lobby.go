// Package lobby bounds the connections that anyone may open. It is not offered to other programs.
package lobby

import (
	"net"
	"slices"
	"sync"
)

// A Lobby holds up to Size connections. It makes room by closing the oldest, so
// that those who only sit in it cannot keep out one that has business.
type Lobby struct {
	Size int

	mu      sync.Mutex
	present []net.Conn // oldest first
}

// Enter adds a connection.
func (l *Lobby) Enter(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.present = append(l.present, conn); len(l.present) > l.Size {
		_ = l.present[0].Close()
		l.present = slices.Delete(l.present, 0, 1)
	}
}

// Leave takes a connection out, if it is still in, and does not close it.
func (l *Lobby) Leave(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := slices.Index(l.present, conn); at >= 0 {
		l.present = slices.Delete(l.present, at, at+1)
	}
}

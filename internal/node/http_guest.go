package node

import (
	"context"
	"net"
	"net/http"

	"github.com/sillage-io/sillage/internal/server"
)

// serveGuest serves one connection as a user whom the broker vouches for. It works with the HTTP port off.
func (h *httpServer) serveGuest(guest server.Guest, socket net.Conn) {
	single := &http.Server{
		ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, IdleTimeout: httpIdleTimeout, MaxHeaderBytes: maxHTTPHeaderBytes, ErrorLog: h.ErrorLog,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !h.isOpen.Load() {
				answerProbe(w, errStarting)
				return
			}
			r = r.WithContext(context.WithValue(r.Context(), principalKey{}, guest.Principal))
			r.RemoteAddr = net.JoinHostPort(guest.Host, "0")
			h.guarded.ServeHTTP(w, r)
		}),
	}
	_ = single.Serve(&oneConnection{socket: socket}) // It returns at once, and the connection is served on.
}

type oneConnection struct {
	socket   net.Conn
	accepted bool
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if l.accepted {
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.socket, nil
}

func (l *oneConnection) Close() error   { return nil }
func (l *oneConnection) Addr() net.Addr { return l.socket.LocalAddr() }

package node

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// ports are a node's sockets. They are bound before the data folder is
// touched, so that a start that cannot serve changes nothing.
type ports struct {
	clients []boundListener
	http    net.Listener // nil when off
}

// A boundListener's addresses have their real ports.
type boundListener struct {
	listener
	socket net.Listener
}

func bindPorts(config *Config) (*ports, error) {
	p := &ports{}
	for _, l := range config.listeners {
		socket, err := listen(l.bind, "Kafka clients", l.option)
		if err != nil {
			p.close()
			return nil, err
		}
		l.bind.port = socket.Addr().(*net.TCPAddr).AddrPort().Port()
		if l.advertised.port == 0 {
			l.advertised.port = l.bind.port
		}
		p.clients = append(p.clients, boundListener{l, socket})
	}
	if config.http != nil {
		socket, err := listen(*config.http, "HTTP", "--http")
		if err != nil {
			p.close()
			return nil, err
		}
		p.http = socket
	}
	return p, nil
}

func listen(at address, purpose, option string) (net.Listener, error) {
	socket, err := net.Listen("tcp", at.String())
	if err == nil {
		return socket, nil
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		err = operation.Err
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return nil, fmt.Errorf("cannot listen for %s on %s: %w; choose another address with %s", purpose, at, err, option)
}

func (p *ports) close() {
	for _, client := range p.clients {
		_ = client.socket.Close()
	}
	if p.http != nil {
		_ = p.http.Close()
	}
}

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
	peer    *boundListener // nil without a peer port
	http    net.Listener   // nil when off
}

// A boundListener's addresses have their real ports.
type boundListener struct {
	listener
	socket net.Listener
}

func bindPorts(config *Config) (_ *ports, err error) {
	p := &ports{}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	for _, l := range config.listeners {
		bound, err := l.open("Kafka clients")
		if err != nil {
			return nil, err
		}
		p.clients = append(p.clients, *bound)
	}
	if config.peer != nil {
		if p.peer, err = config.peer.open("other brokers"); err != nil {
			return nil, err
		}
	}
	if config.http != nil {
		if p.http, err = listen(*config.http, "HTTP", "--http"); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (l listener) open(purpose string) (*boundListener, error) {
	socket, err := listen(l.bind, purpose, l.option)
	if err != nil {
		return nil, err
	}
	l.bind.port = socket.Addr().(*net.TCPAddr).AddrPort().Port()
	if l.advertised.port == 0 {
		l.advertised.port = l.bind.port
	}
	return &boundListener{l, socket}, nil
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
	if p.peer != nil {
		_ = p.peer.socket.Close()
	}
	if p.http != nil {
		_ = p.http.Close()
	}
}

package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// A worker dials by making a pair of sockets, and passing one to its broker over the link that it inherited, with the
// address that it wants. The broker answers with a byte on that socket, which says whether it is served. Holding the
// link is the worker's only proof of who it is: there is no port, file or secret that another process could use.
const (
	linkDescriptor  = 3 // the first of exec.Cmd.ExtraFiles
	maxAddressBytes = 256
	maxDialsAtOnce  = 64
	dialTimeout     = 10 * time.Second

	refused, served byte = 0, 1
)

// RegistryAddress is where a worker finds the schema registry of its broker.
const RegistryAddress = "registry.invalid:80"

func newLink() (near *net.UnixConn, far *os.File, _ error) { return socketPair(syscall.SOCK_DGRAM) }

func socketPair(kind int) (near *net.UnixConn, far *os.File, _ error) {
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, kind, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	far = os.NewFile(uintptr(pair[1]), "socket")
	if near, err = adopt(pair[0]); err != nil {
		return nil, nil, errors.Join(err, far.Close())
	}
	return near, far, nil
}

// adopt closes the descriptor, whether or not it returns a connection.
func adopt(descriptor int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(descriptor), "socket")
	defer func() { _ = file.Close() }()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, isUnix := conn.(*net.UnixConn)
	if !isUnix {
		return nil, errors.Join(errors.New("it is not a Unix socket"), conn.Close())
	}
	return socket, nil
}

// Dial connects a worker to one of its cluster's brokers, or to RegistryAddress.
func (p *Parent) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	near, err := p.dial(ctx, address)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: named(address), Err: err}
	}
	return near, nil
}

func (p *Parent) dial(ctx context.Context, address string) (net.Conn, error) {
	near, far, err := socketPair(syscall.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	_, _, err = p.link.WriteMsgUnix([]byte(address), syscall.UnixRights(int(far.Fd())), nil)
	defer func() { _ = far.Close() }() // Not sooner: macOS may discard a socket that only a message holds.
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = near.Close() })
	answer := make([]byte, 1)
	if err == nil {
		_, err = io.ReadFull(near, answer)
	}
	if err == nil && answer[0] != served {
		err = os.NewSyscallError("connect", syscall.ECONNREFUSED)
	}
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		_ = near.Close()
		return nil, err
	}
	return near, nil
}

// serveDials returns once link is closed.
func (p *process) serveDials(ctx context.Context, link *net.UnixConn) {
	var dialling errgroup.Group
	dialling.SetLimit(maxDialsAtOnce)
	defer func() { _ = dialling.Wait() }()
	message, rights := make([]byte, maxAddressBytes), make([]byte, syscall.CmsgSpace(4))
	for {
		size, rightsSize, _, _, err := link.ReadMsgUnix(message, rights)
		if err != nil {
			return
		}
		socket, err := received(rights[:rightsSize])
		if err != nil {
			p.logger.Debug("cannot take a job's connection", "error", err)
			continue
		}
		address := string(message[:size])
		dialling.Go(func() error {
			p.serveDial(ctx, address, jobSocket{socket, named(p.label)})
			return nil
		})
	}
}

func (p *process) serveDial(ctx context.Context, address string, socket net.Conn) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	// No server speaks first, so the answer is not overtaken. It fails to be written only if the worker has given up.
	if err := p.connect(ctx, address, socket); err != nil {
		p.logger.Debug("cannot connect a job", "to", address, "error", err)
		_, _ = socket.Write([]byte{refused})
		_ = socket.Close()
	} else if _, err := socket.Write([]byte{served}); err != nil {
		_ = socket.Close()
	}
}

func received(rights []byte) (*net.UnixConn, error) {
	messages, err := syscall.ParseSocketControlMessage(rights)
	if err != nil || len(messages) != 1 {
		return nil, errors.New("no socket came with the address; the broker may be at its limit on open files")
	}
	descriptors, _ := syscall.ParseUnixRights(&messages[0])
	if len(descriptors) != 1 {
		for _, descriptor := range descriptors {
			_ = syscall.Close(descriptor)
		}
		return nil, fmt.Errorf("%d sockets came with the address", len(descriptors))
	}
	return adopt(descriptors[0])
}

// A jobSocket names its job in the broker's log.
type jobSocket struct {
	*net.UnixConn
	name named
}

func (s jobSocket) RemoteAddr() net.Addr { return s.name }

type named string

func (named) Network() string  { return "unix" }
func (n named) String() string { return string(n) }

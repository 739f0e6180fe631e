package storage

import (
	"errors"
	"io"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxSendfileBytes = 1 << 30
	copyBufferBytes  = 64 << 10
)

var copyBuffers = sync.Pool{New: func() any { return new([copyBufferBytes]byte) }}

func (f osFile) SendTo(w io.Writer, offset, length int64) error {
	if conn, ok := w.(syscall.Conn); ok {
		sent, err := f.sendfile(conn, offset, length)
		if !sendfileRefused(err) {
			return err
		}
		offset, length = offset+sent, length-sent
	}
	buffer := copyBuffers.Get().(*[copyBufferBytes]byte)
	defer copyBuffers.Put(buffer)
	// Hiding w's ReadFrom makes the copy use our buffer.
	copied, err := io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(f, offset, length), buffer[:])
	if err == nil && copied < length {
		return io.ErrUnexpectedEOF
	}
	return err
}

// sendfile passes explicit offsets, so that concurrent fetches can share one descriptor, and
// waits for the socket in Go's poller, so that write deadlines hold.
func (f osFile) sendfile(conn syscall.Conn, offset, length int64) (sent int64, err error) {
	socket, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	fill := func(socketFD, fileFD int) error {
		for sent < length {
			position := offset + sent
			n, err := unix.Sendfile(socketFD, fileFD, &position, int(min(length-sent, maxSendfileBytes)))
			sent += int64(max(n, 0)) // macOS reports progress together with EAGAIN
			if err != nil {
				return err
			}
			if n == 0 {
				return io.ErrUnexpectedEOF
			}
		}
		return nil
	}
	waitErr := socket.Write(func(socketFD uintptr) (done bool) {
		err = f.call("sendfile", func(fileFD int) error { return fill(int(socketFD), fileFD) })
		return !errors.Is(err, unix.EAGAIN)
	})
	if waitErr != nil {
		return sent, waitErr
	}
	return sent, err
}

// sendfileRefused reports whether this kind of file or writer cannot take sendfile at all.
func sendfileRefused(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTSOCK)
}

package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"syscall"
)

// The range is below the ephemeral ports of Linux and macOS, so neither an
// outgoing connection nor a listener on port 0 takes a port during a restart.
const (
	firstPort = 20000
	portCount = 12000
)

var reservations struct {
	sync.Mutex
	held []net.PacketConn
}

// FreeAddr returns a loopback HOST:PORT that nothing listens on, and that no
// other user of this package, in any process, gets until this process ends.
// The lock is the UDP port of the same number.
func FreeAddr() (string, error) {
	addrs, err := ConsecutiveAddrs(1)
	if err != nil {
		return "", err
	}
	return addrs[0], nil
}

// ConsecutiveAddrs is FreeAddr for several ports in a row.
func ConsecutiveAddrs(count int) ([]string, error) {
	var addrs []string
	start := rand.IntN(portCount)
	for i := range portCount {
		port := firstPort + (start+i)%portCount
		if port == firstPort {
			addrs = nil
		}
		if addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(port)); !reserve(addr) {
			addrs = nil
		} else if addrs = append(addrs, addr); len(addrs) == count {
			return addrs, nil
		}
	}
	return nil, fmt.Errorf("too few free loopback ports from %d to %d", firstPort, firstPort+portCount-1)
}

func reserve(addr string) bool {
	lock, err := net.ListenPacket("udp", addr)
	if err != nil {
		return false
	}
	if !bindable(addr) {
		_ = lock.Close()
		return false
	}
	reservations.Lock()
	defer reservations.Unlock()
	reservations.held = append(reservations.held, lock)
	return true
}

// bindable holds the fork lock, because a child forked meanwhile would keep a
// copy of the socket, and so the port, for a moment.
func bindable(addr string) bool {
	tcp, err := net.ResolveTCPAddr("tcp4", addr)
	if err != nil {
		return false
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer func() { _ = syscall.Close(fd) }()
	return syscall.Bind(fd, &syscall.SockaddrInet4{Port: tcp.Port, Addr: [4]byte(tcp.IP.To4())}) == nil
}

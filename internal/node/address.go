package node

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// An address may have an empty host (every interface) and port 0 (any free one).
type address struct {
	host string
	port uint16
}

var hostName = regexp.MustCompile(`^[\w.-]{0,253}$`)

func parseAddress(text string) (address, error) {
	host, portText, err := net.SplitHostPort(text)
	if _, notIP := netip.ParseAddr(host); err != nil || notIP != nil && !hostName.MatchString(host) {
		return address{}, fmt.Errorf("%.300q is not HOST:PORT", text)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return address{}, fmt.Errorf("the port in %.300q is not a number from 0 to 65535", text)
	}
	return address{host, uint16(port)}, nil
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(int(a.port))) }

// isWildcard reports whether the host stands for every interface.
func (a address) isWildcard() bool {
	ip, err := netip.ParseAddr(a.host)
	return a.host == "" || err == nil && ip.IsUnspecified()
}

// isLoopback reports whether only this machine can connect. It asks no name server.
func (a address) isLoopback() bool {
	ip, _ := netip.ParseAddr(a.host)
	return ip.IsLoopback() || strings.EqualFold(a.host, "localhost")
}

// checkReachable refuses an address that can be listened on, but not dialled.
func checkReachable(at address) error {
	if at.isWildcard() || at.port == 0 {
		return fmt.Errorf("%s is not an address that a broker can be reached at", at)
	}
	return nil
}

// withHostName puts the machine's name in place of a wildcard.
func withHostName(at address, purpose string) (address, error) {
	if !at.isWildcard() {
		return at, nil
	}
	host, err := os.Hostname()
	if err != nil {
		return address{}, fmt.Errorf("no host name to advertise for %s: %w", purpose, err)
	}
	return address{host, at.port}, nil
}

// An endpoint is an item of listeners or advertised.listeners.
type endpoint struct {
	name string
	address
}

func (e endpoint) String() string { return e.name + "://" + e.address.String() }

// overlaps reports whether the two cannot both be bound.
func (e endpoint) overlaps(other endpoint) bool {
	return e.port == other.port && e.port != 0 && (e.host == other.host || e.host == "" || other.host == "")
}

var listenerName = regexp.MustCompile(`^[\w.-]{1,100}$`)

// parseEndpoints reads a list of NAME://HOST:PORT. Names ignore case.
func parseEndpoints(list input) ([]endpoint, error) {
	var endpoints []endpoint
	for _, item := range list.items() {
		if item == "" {
			continue
		}
		name, rest, named := strings.Cut(item, "://")
		if !named || !listenerName.MatchString(name) {
			return nil, list.wrongf("%.300q in %s is not NAME://HOST:PORT, such as PLAINTEXT://%s", item, list.name, DefaultListen)
		}
		at, err := parseAddress(rest)
		if err != nil {
			return nil, list.wrongf("in %s, %w", list.name, err)
		}
		name = strings.ToUpper(name)
		if _, repeated := findEndpoint(endpoints, name); repeated {
			return nil, list.wrongf("%s has two listeners named %s", list.name, name)
		}
		endpoints = append(endpoints, endpoint{name, at})
	}
	return endpoints, nil
}

func findEndpoint(endpoints []endpoint, name string) (endpoint, bool) {
	for _, candidate := range endpoints {
		if candidate.name == name {
			return candidate, true
		}
	}
	return endpoint{}, false
}

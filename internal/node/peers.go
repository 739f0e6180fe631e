package node

import (
	"cmp"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// peerListener names the peer port where no controller listener does.
const peerListener = "PEER"

// readPeers settles the peer port and the brokers that this one looks for. It needs the client listeners.
func (c *Config) readPeers(in *inputs) error {
	if in.localCluster.given() {
		return c.readLocalCluster(in)
	}
	roles := in.settings["process.roles"]
	if roles.value != "" && !slices.Contains(roles.items(), "broker") {
		return roles.wrongf("process.roles asks for a controller without a broker, but every node is both; " +
			"use broker,controller, or drop this node and list brokers in controller.quorum.voters")
	}
	peers := strongest(in.peers, in.settings["controller.quorum.voters"])
	join := strongest(in.join, in.settings["controller.quorum.bootstrap.servers"])
	var err error
	if c.peers, err = parsePeers(peers, c.nodeID); err != nil {
		return err
	}
	if c.join, err = parseJoin(join); err != nil {
		return err
	}
	if err := c.readPeerPort(in); err != nil {
		return err
	}
	if join != in.join {
		c.reviewBootstrapServers(join, peers, roles.value == "" || slices.Contains(roles.items(), "controller"))
	}
	if c.peer != nil {
		return c.advertisePeerPort(in)
	}
	seeds := peers
	if len(c.join) > 0 {
		seeds = join
	}
	switch {
	case len(c.join) == 0 && len(c.peers) == 0 && in.peerAdvertise.given():
		return in.peerAdvertise.wrongf("there is no peer port to advertise; add --peer-listen HOST:PORT")
	case len(c.join) == 0 && len(c.peers) == 0:
		return nil
	case seeds == in.join:
		return seeds.wrongf("the other brokers need an address to reach this one at; add --peer-listen HOST:PORT")
	case seeds == in.peers:
		return seeds.wrongf("this broker, node %d, is not listed; give its --node-id, or add --peer-listen HOST:PORT to join through those that are", c.nodeID)
	}
	// A Kafka broker that is no controller has no controller listener, and meets the others on its inter-broker one.
	named := strings.ToUpper(in.settings["inter.broker.listener.name"].value)
	between := c.listeners[max(0, slices.IndexFunc(c.listeners, func(l listener) bool { return l.name == named }))]
	c.peer = &listener{peerListener, address{host: between.bind.host}, address{host: between.advertised.host}, "--peer-listen"}
	c.warn(seeds, "with no controller listener, any free port serves the other brokers; choose one with --peer-listen")
	return c.advertisePeerPort(in)
}

func parsePeers(list input, self int32) (map[int32]address, error) {
	peers := map[int32]address{}
	for _, item := range list.items() {
		idText, addressText, hasAddress := strings.Cut(item, "@")
		id, err := strconv.ParseUint(idText, 10, 31)
		if err != nil || !hasAddress {
			return nil, list.wrongf("%.300q is not ID@HOST:PORT", item)
		}
		at, err := parseAddress(addressText)
		if isAlone := len(list.items()) == 1 && int32(id) == self; err == nil && !isAlone {
			err = checkReachable(at)
		}
		if err != nil {
			return nil, list.wrong(err)
		}
		for other, taken := range peers {
			if other == int32(id) {
				return nil, list.wrongf("node %d is listed twice", id)
			} else if taken == at {
				return nil, list.wrongf("nodes %d and %d are both at %s", other, id, at)
			}
		}
		peers[int32(id)] = at
	}
	return peers, nil
}

func parseJoin(list input) ([]address, error) {
	var seeds []address
	for _, item := range list.items() {
		at, err := parseAddress(item)
		if err = cmp.Or(err, checkReachable(at)); err != nil {
			return nil, list.wrong(err)
		}
		seeds = append(seeds, at)
	}
	return seeds, nil
}

// controllerEndpoint returns the listener of a list that Kafka's controllers would talk on.
func controllerEndpoint(in *inputs, list input) (endpoint, bool) {
	endpoints, _ := parseEndpoints(list) // readListeners has reported any error
	for _, name := range in.settings["controller.listener.names"].items() {
		if found, ok := findEndpoint(endpoints, strings.ToUpper(name)); ok {
			return found, true
		}
	}
	return endpoint{}, false
}

func (c *Config) readPeerPort(in *inputs) error {
	list := in.settings["listeners"]
	controller, hasController := controllerEndpoint(in, list)
	own, listed := c.peers[c.nodeID]
	switch {
	case in.peerListen.given() && (!hasController || in.peerListen.rank > list.rank):
		at, err := parseAddress(in.peerListen.value)
		if err != nil {
			return in.peerListen.wrong(err)
		}
		c.peer = &listener{name: peerListener, bind: at, option: in.peerListen.name}
	case hasController:
		c.peer = &listener{name: controller.name, bind: controller.address, option: list.name}
	case listed:
		c.peer = &listener{name: peerListener, bind: own, option: "--peer-listen"}
	default:
		return nil
	}
	// The others dial this node's entry in the peers, whatever its listener advertises.
	c.peer.advertised = c.peer.bind
	if advertised, found := controllerEndpoint(in, in.settings["advertised.listeners"]); listed {
		c.peer.advertised = own
	} else if found && advertised.name == c.peer.name {
		c.peer.advertised = advertised.address
	}
	return nil
}

func (c *Config) advertisePeerPort(in *inputs) (err error) {
	if in.peerAdvertise.given() {
		c.peer.advertised, err = parseAddress(in.peerAdvertise.value)
		if err = cmp.Or(err, checkAdvertised(c.peer.advertised)); err != nil {
			return in.peerAdvertise.wrong(err)
		}
	}
	c.peer.advertised, err = withHostName(c.peer.advertised, "the peer port (use --peer-advertise)")
	return err
}

// reviewBootstrapServers keeps Kafka's controller.quorum.bootstrap.servers only where it asks to join.
func (c *Config) reviewBootstrapServers(servers, peers input, isController bool) {
	namesSelf := isController && slices.ContainsFunc(c.join, c.isOwnPeerAddress)
	switch {
	case len(c.join) > 0 && len(c.peers) > 0:
		c.warn(servers, "setting is overridden by %s", peers.name)
		c.join = nil
	case namesSelf && len(c.join) == 1:
		c.join = nil
	case namesSelf:
		c.warn(servers, "setting only joins a cluster that exists; to found one, list its brokers in controller.quorum.voters")
	}
}

// isOwnPeerAddress goes by the names that this broker is known under. It asks no name server.
func (c *Config) isOwnPeerAddress(at address) bool {
	machine, _ := os.Hostname()
	hosts := []string{machine}
	for _, l := range c.listeners {
		hosts = append(hosts, l.bind.host, l.advertised.host)
	}
	if c.peer != nil {
		if at.port != c.peer.bind.port && at.port != c.peer.advertised.port {
			return false
		}
		hosts = append(hosts, c.peer.bind.host, c.peer.advertised.host)
	}
	ip, _ := netip.ParseAddr(at.host)
	return at.host == "localhost" || ip == netip.IPv6Loopback() || at.host == loopback || slices.Contains(hosts, at.host)
}

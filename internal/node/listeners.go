package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A listener is a port that clients, or other brokers, connect to.
type listener struct {
	name       string
	bind       address
	advertised address // port 0: the one that was bound
	option     string  // the flag, variable or setting that moves it
}

const kafkaPort = 9092

func isControllerListener(in *inputs, name string) bool {
	return slices.ContainsFunc(in.settings["controller.listener.names"].items(), func(controller string) bool {
		return strings.EqualFold(controller, name)
	})
}

// clientEndpoints parses a list and leaves out the controller's listeners.
func clientEndpoints(in *inputs, list input) ([]endpoint, error) {
	endpoints, err := parseEndpoints(list)
	return slices.DeleteFunc(endpoints, func(e endpoint) bool { return isControllerListener(in, e.name) }), err
}

func (c *Config) readListeners(in *inputs) error {
	list, advertisedList := in.settings["listeners"], in.settings["advertised.listeners"]
	binds, err := clientEndpoints(in, list)
	if err != nil {
		return err
	}
	advertised, err := clientEndpoints(in, advertisedList)
	if err != nil {
		return err
	}
	if len(list.items()) == 0 {
		list = input{name: "--listen"}
		binds = impliedListeners(advertised, advertisedList.rank)
	} else if len(binds) == 0 {
		return list.wrongf("listeners has none for clients: all are in controller.listener.names")
	}
	if names := in.settings["controller.listener.names"]; names.value != "" && len(binds) > 1 && len(binds) == len(list.items()) {
		c.warn(names, "setting names none of the listeners, so all are served to clients")
	}
	for _, entry := range advertised {
		if _, found := findEndpoint(binds, entry.name); !found {
			return advertisedList.wrongf("advertised.listeners has %s, but listeners does not", entry.name)
		}
		if err := checkAdvertised(entry.address); err != nil {
			return advertisedList.wrong(err)
		}
	}
	if in.listen.rank > list.rank {
		if binds, err = c.moveFirstListener(in, binds, advertised); err != nil {
			return err
		}
		list = in.listen
	}
	if in.advertise.rank > advertisedList.rank {
		at, err := parseAddress(in.advertise.value)
		if err = cmp.Or(err, checkAdvertised(at)); err != nil {
			return in.advertise.wrong(err)
		}
		advertised = slices.Insert(advertised, 0, endpoint{binds[0].name, at})
	}
	for i, bind := range binds {
		if same := slices.IndexFunc(binds[:i], bind.overlaps); same >= 0 {
			return list.wrongf("listeners %s and %s both use port %d", binds[same].name, bind.name, bind.port)
		}
		at, err := advertisedAddress(bind, advertised)
		if err != nil {
			return err
		}
		c.listeners = append(c.listeners, listener{bind.name, bind.address, at, list.name})
	}
	return nil
}

// impliedListeners are those of a configuration that has no listeners setting.
// Only one made for Kafka, with addresses to advertise, reaches past loopback.
func impliedListeners(advertised []endpoint, from rank) []endpoint {
	switch {
	case len(advertised) > 0 && from == fromKafkaVariable: // as the Docker image does
		binds := slices.Clone(advertised)
		for i := range binds {
			binds[i].host = "0.0.0.0"
		}
		return binds
	case len(advertised) > 0 && from == fromFile: // Kafka's default
		return []endpoint{{plaintext, address{"", kafkaPort}}}
	}
	return []endpoint{{plaintext, address{loopback, kafkaPort}}}
}

// moveFirstListener applies --listen, and returns the one listener that is left.
func (c *Config) moveFirstListener(in *inputs, binds, advertised []endpoint) ([]endpoint, error) {
	at, err := parseAddress(in.listen.value)
	if err != nil {
		return nil, in.listen.wrong(err)
	}
	first := binds[0]
	if len(binds) > 1 {
		c.warn(input{name: "listeners", source: in.listen.source}, "only the first listener, %s, is served", first.name)
	}
	// Clients must not be sent to the port that the listener has left. An advertised
	// port that was already another one belongs to a proxy or a container's host, and stays.
	if in.settings["listeners"].value != "" && in.settings["advertised.listeners"].rank < in.listen.rank {
		for i, entry := range advertised {
			if entry.name == first.name && entry.port == first.port {
				advertised[i].port = at.port
			}
		}
	}
	return []endpoint{{first.name, at}}, nil
}

func checkAdvertised(at address) error {
	if at.host != "" && at.isWildcard() {
		return fmt.Errorf("cannot advertise %s: others need a host that they can connect to", at)
	}
	return nil
}

func advertisedAddress(bind endpoint, advertised []endpoint) (address, error) {
	at, found := findEndpoint(advertised, bind.name)
	if !found {
		at = bind
	}
	return withHostName(at.address, "listener "+bind.name+" (use --advertise)")
}

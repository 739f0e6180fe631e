package harness

import (
	"maps"
	"slices"
)

// addListeners reserves a port for each of Options.Listeners, and returns the settings that
// add them to a PLAINTEXT listener at Addr.
func (b *Broker) addListeners(protocols map[string]string) (map[string]string, error) {
	bound, advertised, mapped := "PLAINTEXT://"+b.Addr, "PLAINTEXT://"+b.clientAddress(), "PLAINTEXT:PLAINTEXT"
	b.Listeners = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(protocols)) {
		addr, err := FreeAddr()
		if err != nil {
			return nil, err
		}
		b.Listeners[name] = addr
		bound, advertised, mapped = bound+","+name+"://"+addr, advertised+","+name+"://"+addr, mapped+","+name+":"+protocols[name]
	}
	return map[string]string{"listeners": bound, "advertised.listeners": advertised, "listener.security.protocol.map": mapped}, nil
}

package node

import (
	"fmt"
	"slices"
	"strings"
)

const plaintext = "PLAINTEXT"

var securityProtocols = []string{plaintext, "SSL", "SASL_PLAINTEXT", "SASL_SSL"}

// refuseUnmetSecurity stops a start that would leave open what Kafka, given the
// same settings, would protect. Settings that Kafka would not act on either,
// such as a key store that no listener uses, only get a warning.
func refuseUnmetSecurity(in *inputs) error {
	if between := in.settings["security.inter.broker.protocol"]; between.value != "" && !strings.EqualFold(between.value, plaintext) {
		return unmetSecurity(between, fmt.Sprintf("security.inter.broker.protocol asks for %.40s", between.value))
	}
	protocolMap := in.settings["listener.security.protocol.map"]
	protocols, err := parseProtocolMap(protocolMap)
	if err != nil {
		return err
	}
	for _, list := range []input{in.settings["listeners"], in.settings["advertised.listeners"]} {
		endpoints, err := parseEndpoints(list)
		if err != nil {
			return err
		}
		for _, used := range endpoints {
			switch protocol, mapped := protocols[used.name]; {
			case !mapped && !isControllerListener(in, used.name):
				return list.wrongf("listener %s has no protocol; add %[1]s:PLAINTEXT to listener.security.protocol.map", used.name)
			case mapped && protocol != plaintext:
				return unmetSecurity(list, fmt.Sprintf("listener %s in %s asks for %s", used.name, list.name, protocol))
			}
		}
	}
	// The listener that exists when none is named.
	if len(in.settings["listeners"].items()) == 0 && protocols[plaintext] != plaintext {
		return unmetSecurity(protocolMap, "listener.security.protocol.map asks for "+protocols[plaintext])
	}
	return nil
}

func unmetSecurity(setting input, request string) error {
	return fmt.Errorf("%s: %s, which this broker does not provide; it will not start with less security than was asked for", setting.source, request)
}

// parseProtocolMap reads NAME:PROTOCOL pairs. A protocol's own name needs none.
func parseProtocolMap(list input) (map[string]string, error) {
	protocols := map[string]string{}
	for _, protocol := range securityProtocols {
		protocols[protocol] = protocol
	}
	seen := map[string]bool{"": true}
	for _, item := range list.items() {
		name, protocol, _ := strings.Cut(strings.ToUpper(item), ":")
		name, protocol = strings.TrimSpace(name), strings.TrimSpace(protocol)
		switch {
		case item == "":
			continue
		case !slices.Contains(securityProtocols, protocol):
			return nil, list.wrongf("%.100q in %s is not NAME:PROTOCOL, with one of %s", item, list.name, strings.Join(securityProtocols, ", "))
		case seen[name]:
			return nil, list.wrongf("%.100q in %s needs a listener name of its own", item, list.name)
		}
		protocols[name], seen[name] = protocol, true
	}
	return protocols, nil
}

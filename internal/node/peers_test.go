package node

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestPeers(t *testing.T) {
	host, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	const combined = "node.id=2\nlisteners=PLAINTEXT://:1,CONTROLLER://:3\ncontroller.listener.names=CONTROLLER\n"
	const voters, servers = "controller.quorum.voters=", "controller.quorum.bootstrap.servers="
	for name, test := range map[string]struct {
		scenario
		want string // the peer port as bound and advertised, the count of peers, and those to join
	}{
		"alone":             {scenario{}, "none"},
		"own entry":         {scenario{flags: Options{NodeID: "2", Peers: "1@a:3, 2@b:3"}}, "b:3 b:3 2 []"},
		"wider than entry":  {scenario{flags: Options{Peers: "1@a:3,2@b:3", PeerListen: ":4"}}, ":4 a:3 2 []"},
		"open to joiners":   {scenario{env: []string{"SILLAGE_PEER_LISTEN=0.0.0.0:3"}}, "0.0.0.0:3 HOST:3 0 []"},
		"join":              {scenario{flags: Options{Join: "a:3,b:3", PeerListen: ":3", PeerAdvertise: "d:4"}}, ":3 d:4 0 [a:3 b:3]"},
		"voter":             {scenario{file: combined + voters + "1@a:3,2@b:3"}, ":3 b:3 2 []"},
		"only voter":        {scenario{file: combined + voters + "2@0.0.0.0:3"}, ":3 HOST:3 1 []"},
		"flag beats voters": {scenario{file: combined + voters + "2@b:3", flags: Options{Peers: "1@a:4,2@c:4", PeerListen: "c:4"}}, "c:4 c:4 2 []"},
		"broker only": {scenario{file: "node.id=4\nlisteners=OUT://o:1,IN://:2\nadvertised.listeners=IN://d:2\ninter.broker.listener.name=in\n" +
			"listener.security.protocol.map=IN:PLAINTEXT,OUT:PLAINTEXT\n" + voters + "1@a:3"}, ":0 d:0 1 []"},
		"servers name another":    {scenario{file: combined + "advertised.listeners=CONTROLLER://b:3\n" + servers + "a:3"}, ":3 b:3 0 [a:3]"},
		"servers name this node":  {scenario{file: combined + "advertised.listeners=PLAINTEXT://b:1\n" + servers + "b:3"}, ":3 HOST:3 0 []"},
		"servers name a sibling":  {scenario{file: combined + servers + "localhost:4"}, ":3 HOST:3 0 [localhost:4]"},
		"servers beside voters":   {scenario{file: combined + servers + "a:3,b:3\n" + voters + "1@a:3,2@b:3"}, ":3 b:3 2 []"},
		"servers for a broker":    {scenario{file: "process.roles=broker\n" + servers + "localhost:3"}, "127.0.0.1:0 127.0.0.1:0 0 [localhost:3]"},
		"servers but no listener": {scenario{file: servers + "localhost:3"}, "none"},
	} {
		t.Run(name, func(t *testing.T) {
			c, got := test.mustConfigure(t), "none"
			if c.peer != nil {
				got = fmt.Sprint(c.peer.bind, c.peer.advertised, len(c.peers), c.join)
			}
			if want := strings.ReplaceAll(test.want, "HOST", host); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestMistakesInClusterFlags(t *testing.T) {
	for want, flags := range map[string]Options{
		`--node-id: invalid value "one"`:          {NodeID: "one"},
		`"a:3" is not ID@HOST:PORT`:               {Peers: "a:3"},
		`"-1@a:3" is not ID@HOST:PORT`:            {Peers: "-1@a:3"},
		"node 1 is listed twice":                  {Peers: "1@a:3,1@b:3"},
		"nodes 1 and 2 are both at a:3":           {Peers: "1@a:3,2@a:3"},
		"0.0.0.0:3 is not an address that a":      {Peers: "1@a:3,2@0.0.0.0:3"},
		"node 1, is not listed":                   {Peers: "2@a:3"},
		"a:0 is not an address that a":            {Join: "a:0", PeerListen: ":3"},
		"reach this one at; add --peer-listen":    {Join: "a:3"},
		"no peer port to advertise":               {PeerAdvertise: "a:3"},
		"cannot advertise 0.0.0.0:3":              {PeerListen: ":3", PeerAdvertise: "0.0.0.0:3"},
		`"10" is not a number of brokers from 1`:  {LocalCluster: "10"},
		"node ids and peer ports; remove --peers": {LocalCluster: "3", Peers: "1@a:3"},
		"there are not 3 ports from 65534 up":     {LocalCluster: "3", Listen: "a:65534"},
	} {
		if _, err := Configure(flags, nil); !errors.As(err, new(FlagError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mistake in a flag with %q", err, want)
		}
	}
}

func TestOwnIdentityBeatsKafkasSettings(t *testing.T) {
	c := scenario{
		env:   []string{"KAFKA_NODE_ID=2", "SILLAGE_NODE_ID=3", "SILLAGE_SET=node.id=4", "SILLAGE_RACK=weaker"},
		flags: set("broker.rack=east"),
	}.mustConfigure(t)
	if c.nodeID != 3 || c.rack != "east" {
		t.Errorf("got node %d in rack %q, want 3 in east", c.nodeID, c.rack)
	}
}

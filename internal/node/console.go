package node

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"strconv"

	"github.com/sillage-io/sillage/internal/auth/login"
	"github.com/sillage-io/sillage/internal/console"
	"github.com/sillage-io/sillage/internal/server"
	"github.com/sillage-io/sillage/internal/sql/host"
)

func (n *Node) mountConsole() {
	pages := console.New(console.Config{Broker: n.member.ID(), GuestOf: n.consoleGuest, Addresses: n.addressesOf})
	guarded := func(w http.ResponseWriter, r *http.Request) {
		switch isAnonymous := principalOf(r) == login.Anonymous; {
		case !n.member.Settings().ConsoleEnabled:
			http.Error(w, "the console is turned off by console.enable", http.StatusNotFound)
		case isAnonymous && n.http.guards.requireLogin(): // A port left open for metrics must not open the records too.
			askForLogin(w, r)
		case isAnonymous && !n.http.isOwnName(r.Host):
			refuseName(w, r)
		default:
			pages.ServeHTTP(w, r)
		}
	}
	n.http.guarded.HandleFunc("/{$}", guarded)
	n.http.guarded.HandleFunc(console.Root, guarded)
}

func (n *Node) consoleGuest(r *http.Request) console.Guest {
	guest := server.Guest{Principal: principalOf(r)}
	guest.Host, _, _ = net.SplitHostPort(r.RemoteAddr)
	return console.Guest{
		Principal: guest.Principal,
		Kafka:     n.server.ClientOptions(guest),
		Registry: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			n.http.serveGuest(guest, far)
			return near, nil
		}},
		Query: func(ctx context.Context, query host.Query, take func(json.RawMessage) error) error {
			return n.server.RunQuery(ctx, guest, query, take)
		},
	}
}

func (n *Node) addressesOf(id int32) []string {
	addresses := []string{}
	if broker := n.member.Image().Broker(id); broker != nil {
		for _, endpoint := range broker.Endpoints {
			addresses = append(addresses, net.JoinHostPort(endpoint.Host, strconv.Itoa(int(endpoint.Port))))
		}
	}
	return addresses
}

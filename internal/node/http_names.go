package node

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A site can point its own name at a broker, and its pages then count as the broker's to a visitor's browser. Such a page
// has none of the visitor's logins, so only a request with no login has to call the broker by a name that the broker knows.

// ownNames are those that the configuration gives this broker, and those that the operator allows.
func (n *Node) ownNames(config *Config) func() []string {
	names := []string{"localhost"}
	for _, at := range config.addresses() {
		names = append(names, at.host)
	}
	return func() []string { return slices.Concat(names, n.member.Settings().HTTPAllowedHosts) }
}

func nameIn(header string) string {
	return strings.TrimSuffix((&url.URL{Host: header}).Hostname(), ".")
}

func (h *httpServer) isOwnName(header string) bool {
	name := nameIn(header)
	if _, err := netip.ParseAddr(name); err == nil {
		return true
	}
	return name != "" && slices.ContainsFunc(h.names(), func(own string) bool { return own == "*" || strings.EqualFold(own, name) })
}

// isFromBrowser spares other clients the check: a scraper or a serializer may know the broker by any name.
func isFromBrowser(r *http.Request) bool {
	return r.Header.Get("Origin") != "" || strings.HasPrefix(r.UserAgent(), "Mozilla/")
}

func refuseName(w http.ResponseWriter, r *http.Request) {
	message := fmt.Sprintf("this broker does not know itself as %.100q: use its IP address or localhost, or add the name to http.allowed.hosts", nameIn(r.Host))
	refuseHTTP(w, r, message, http.StatusForbidden)
}

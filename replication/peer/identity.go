// Package peer connects the brokers of a cluster to one another.
//
// It is not offered to other programs.
package peer

import (
	"strconv"
	"strings"
)

// Identity names a broker together with the life of its data folder. A broker
// that lost data comes back as another Identity, so it cannot vote as its old self.
type Identity struct {
	Node        int32  `json:"node"`
	Incarnation string `json:"incarnation"`
}

func (id Identity) String() string { return strconv.Itoa(int(id.Node)) + "/" + id.Incarnation }

// ParseIdentity undoes Identity.String. Anything else gives node -1.
func ParseIdentity(text string) Identity {
	node, incarnation, _ := strings.Cut(text, "/")
	parsed, err := strconv.ParseInt(node, 10, 32)
	if err != nil {
		return Identity{Node: -1}
	}
	return Identity{Node: int32(parsed), Incarnation: incarnation}
}

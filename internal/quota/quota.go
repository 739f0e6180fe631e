// Package quota is Kafka's client quotas: whom a quota names, which one applies
// to a client, and how long a client that is over it must pause. It has no sockets or clock.
//
// It is not offered to other programs.
package quota

import (
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
)

// Kind is what a quota limits.
type Kind int

// The quotas that are enforced.
const (
	ProducedBytes Kind = iota
	FetchedBytes
	Mutations
	kinds
)

var keys = [kinds]string{"producer_byte_rate", "consumer_byte_rate", "controller_mutation_rate"}

// String is Kafka's key for the quota.
func (k Kind) String() string { return keys[k] }

// ParseKind returns the quota that has a key.
func ParseKind(key string) (Kind, error) {
	if at := slices.Index(keys[:], key); at >= 0 {
		return Kind(at), nil
	}
	return 0, fmt.Errorf("this broker enforces no quota %.100q, only %s", key, strings.Join(keys[:], ", "))
}

// Check says why a rate cannot be a quota of this kind, if it cannot.
func (k Kind) Check(rate float64) error {
	switch {
	case !(rate > 0):
		return fmt.Errorf("%s must be greater than 0", k)
	case math.IsInf(rate, 0) || k != Mutations && rate > math.MaxInt64:
		return fmt.Errorf("%s is too large", k)
	case k != Mutations && (rate < 1 || math.Mod(rate, 1) > 1e-6):
		return fmt.Errorf("%s must be a whole number", k)
	}
	return nil
}

// Rates are one entity's quotas by Kind, each for a second on one broker. Zero is none.
type Rates [kinds]float64

// A Name is the user or the client id in an entity. The zero Name is absent.
type Name struct {
	Present bool
	// Text is empty for the default, which stands for each name that has no quota of its own.
	Text string
}

// Entity is whom a quota is set for.
type Entity struct{ User, ClientID Name }

// String is unique to the entity.
func (e Entity) String() string { return e.User.encode() + "/" + e.ClientID.encode() }

func (n Name) encode() string {
	if !n.Present {
		return ""
	}
	return "=" + url.QueryEscape(n.Text)
}

// MarshalText lets an entity be a key in JSON.
func (e Entity) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (e *Entity) UnmarshalText(text []byte) error {
	user, clientID, _ := strings.Cut(string(text), "/")
	decode := func(encoded string) (name Name) {
		encoded, name.Present = strings.CutPrefix(encoded, "=")
		name.Text, _ = url.QueryUnescape(encoded) // The comparison below finds a fault.
		return name
	}
	if *e = (Entity{decode(user), decode(clientID)}); e.String() != string(text) {
		return fmt.Errorf("%.100q is no entity of a quota", text)
	}
	return nil
}

// Table holds the quotas that are set.
type Table map[Entity]*Rates

// A Client is who sent a request.
type Client struct{ User, ID string }

// An Allowance is the quota that applies to a client. The zero Allowance is none.
type Allowance struct {
	Kind Kind
	Rate float64
	// rule is the entity that it was set for; sharers are the clients that use it up together.
	rule, sharers Entity
}

// Find returns the quota of the most specific entity that has one, in Kafka's order.
func (t Table) Find(kind Kind, client Client) Allowance {
	if len(t) == 0 {
		return Allowance{}
	}
	for _, user := range [...]Name{{true, client.User}, {true, ""}, {}} {
		for _, id := range [...]Name{{true, client.ID}, {true, ""}, {}} {
			rule := Entity{user, id}
			if rates := t[rule]; rates != nil && rates[kind] > 0 {
				return Allowance{kind, rates[kind], rule, Entity{user.resolve(client.User), id.resolve(client.ID)}}
			}
		}
	}
	return Allowance{}
}

func (n Name) resolve(actual string) Name {
	if n.Present {
		n.Text = actual
	}
	return n
}

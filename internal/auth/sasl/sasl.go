// Package sasl is the broker's side of the SASL mechanisms, and the salted
// credentials that it keeps. It has no sockets, and is not offered to other programs.
package sasl

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"
)

// The names of the mechanisms.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
	OAuthBearer = "OAUTHBEARER"
)

// A Step is the broker's answer to one message of a client.
type Step struct {
	Reply []byte
	// User is who the client says it is, as far as that is known. It is set with an error too, for the log.
	User string
	// Done says that the client has proved it.
	Done bool
	// Expires, unless zero, is when the proof runs out.
	Expires time.Time
	// Refusal is the error that the next step will end with. Not every client stays for it.
	Refusal error
}

// An Exchange is one attempt to log in. It ends with an error or with Done.
// Its errors are for the broker's log: they hold no secret, but tell more than a client may learn.
type Exchange interface {
	Next(ctx context.Context, message []byte) (Step, error)
}

var (
	errUnknownUser   = errors.New("there is no such user")
	errWrongPassword = errors.New("the password is wrong")
	errOtherIdentity = errors.New("the client asked to act as another user")
)

// saslName is a name in which commas and equals signs are escaped.
const saslName = `(?:[^\x00=,]|=2C|=3D)+`

var (
	unescapeName = strings.NewReplacer("=2C", ",", "=3D", "=").Replace
	// gs2Header opens SCRAM and OAUTHBEARER. Channel binding is not offered, so a client cannot demand it.
	gs2Header = regexp.MustCompile(`^[ny],(?:a=(` + saslName + `))?,`)
)

func cutGS2Header(message []byte) (actAs, rest string, ok bool) {
	header := gs2Header.FindSubmatch(message)
	if header == nil {
		return "", "", false
	}
	return unescapeName(string(header[1])), string(message[len(header[0]):]), true
}

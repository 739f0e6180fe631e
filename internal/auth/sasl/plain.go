package sasl

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"strings"
)

// Passwords says why a password is not a user's, or returns nil. It is also the PLAIN exchange, which needs no state.
type Passwords func(user, password string) error

// FixedPasswords checks against a list of users, of whose passwords it keeps only salted hashes.
func FixedPasswords(passwords map[string]string) Passwords {
	salt, hashed := []byte(rand.Text()), map[string][]byte{}
	for user, password := range passwords {
		hashed[user] = SHA256.mac(salt, user+"\x00"+password)
	}
	return func(user, password string) error {
		offered := SHA256.mac(salt, user+"\x00"+password)
		if want, known := hashed[user]; !known {
			return errUnknownUser
		} else if !hmac.Equal(offered, want) {
			return errWrongPassword
		}
		return nil
	}
}

// Next takes the one message of RFC 4616.
func (check Passwords) Next(_ context.Context, message []byte) (Step, error) {
	fields := strings.SplitN(string(message), "\x00", 4)
	if len(fields) != 3 {
		return Step{}, errors.New("a PLAIN message must have three fields")
	}
	actAs, user, password := fields[0], fields[1], fields[2]
	switch {
	case user == "" || password == "":
		return Step{User: user}, errors.New("the user name or the password is empty")
	case actAs != "" && actAs != user:
		return Step{User: user}, errOtherIdentity
	}
	err := check(user, password)
	return Step{User: user, Done: err == nil}, err
}

package metadata

import (
	"iter"
	"maps"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/auth/sasl"
	"github.com/sillage-io/sillage/protocol"
)

const (
	// maxUsers bounds the users of a cluster.
	maxUsers = 100_000
	// maxUserNameBytes and maxSaltBytes bound one of them.
	maxUserNameBytes = 1024
	maxSaltBytes     = 1024
)

// User is someone who has a password. It exists for as long as it has a credential.
type User struct {
	Credentials map[sasl.Hash]sasl.Credential `json:"credentials"`
	// Super marks a bootstrap user, whom no ACL limits.
	Super bool `json:"super,omitempty"`
}

// User returns a user, or the zero User.
func (im *Image) User(name string) User {
	user, _ := im.users.Get([]byte(name))
	return user
}

// UserNames yields the users' names in order.
func (im *Image) UserNames() iter.Seq[string] {
	return func(yield func(string) bool) {
		im.users.Root().Walk(func(name []byte, _ User) bool { return !yield(string(name)) })
	}
}

func (im *Image) setUsers(changed map[string]*User) {
	for name, user := range changed {
		if user == nil {
			im.users, _, _ = im.users.Delete([]byte(name))
		} else {
			im.users, _, _ = im.users.Insert([]byte(name), *user)
		}
	}
}

// CheckUserName says why no user can have a name, if none can.
func CheckUserName(name string) error {
	if name == "" || len(name) > maxUserNameBytes || !utf8.ValidString(name) {
		return protocol.Errorf(kerr.UnacceptableCredential, "a user name is from 1 to %d bytes of UTF-8", maxUserNameBytes)
	}
	return nil
}

func checkCredentialKey(name string, hash sasl.Hash) error {
	err := CheckUserName(name)
	if err == nil && hash.Mechanism() == "" {
		return protocol.Errorf(kerr.UnsupportedSaslMechanism, "%d is not the number of a SCRAM mechanism", hash)
	}
	return err
}

// SetCredential gives a user a password for one mechanism.
func (d *Draft) SetCredential(name string, hash sasl.Hash, credential sasl.Credential) error {
	user := d.image.User(name)
	switch err := checkCredentialKey(name, hash); {
	case err != nil:
		return err
	case credential.Iterations < sasl.MinIterations || credential.Iterations > sasl.MaxIterations:
		return protocol.Errorf(kerr.UnacceptableCredential, "the iterations must be from %d to %d", sasl.MinIterations, sasl.MaxIterations)
	case len(credential.Salt) > maxSaltBytes:
		return protocol.Errorf(kerr.UnacceptableCredential, "the salt is longer than %d bytes", maxSaltBytes)
	case user.Credentials == nil && d.image.users.Len() >= maxUsers:
		return protocol.Errorf(kerr.PolicyViolation, "a cluster can have at most %d users", maxUsers)
	}
	credentials := map[sasl.Hash]sasl.Credential{}
	maps.Copy(credentials, user.Credentials)
	credentials[hash] = credential
	d.set(change{Users: map[string]*User{name: {credentials, user.Super}}})
	return nil
}

// DeleteCredential takes away a user's password for one mechanism, and with the last of them the user.
func (d *Draft) DeleteCredential(name string, hash sasl.Hash) error {
	if err := checkCredentialKey(name, hash); err != nil {
		return err
	}
	user := new(d.image.User(name))
	if _, has := user.Credentials[hash]; !has {
		return protocol.Errorf(kerr.ResourceNotFound, "the user has no %s credential", hash.Mechanism())
	}
	user.Credentials = maps.Clone(user.Credentials)
	if delete(user.Credentials, hash); len(user.Credentials) == 0 {
		user = nil
	}
	d.set(change{Users: map[string]*User{name: user}})
	return nil
}

// BootstrapUser makes a super user with the given credentials, unless the name is that of one already.
func (d *Draft) BootstrapUser(name string, credentials map[sasl.Hash]sasl.Credential) {
	if !d.image.User(name).Super {
		d.set(change{Users: map[string]*User{name: {credentials, true}}})
	}
}

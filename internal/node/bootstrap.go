package node

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/sillage-io/sillage/internal/auth/login"
	"github.com/sillage-io/sillage/internal/auth/sasl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

const (
	bootstrapTimeout = time.Minute
	maxSecretBytes   = 64 << 10
)

// A bootstrapUser is a cluster's first super user.
type bootstrapUser struct {
	name        string
	credentials map[sasl.Hash]sasl.Credential
}

func readBootstrapUser(in *inputs) (_ *bootstrapUser, err error) {
	user, file, password := in.bootstrapUser, in.bootstrapPasswordFile, in.bootstrapPassword
	switch {
	case !user.given() && !file.given():
		return nil, nil
	case !user.given():
		return nil, file.wrongf("a password needs a user; add --bootstrap-user NAME")
	case login.Principal(user.value) == login.Anonymous:
		return nil, user.wrongf("that is the name of every client that has not logged in")
	case metadata.CheckUserName(user.value) != nil:
		return nil, user.wrongf("%s", *protocol.ErrorMessage(metadata.CheckUserName(user.value)))
	case file.given():
		if password, err = ReadSecret(file.value); err != nil {
			return nil, fmt.Errorf("%s: %w", file.source, err)
		}
	case password == "":
		return nil, user.wrongf("the user needs a password; add --bootstrap-password-file FILE")
	}
	made := &bootstrapUser{user.value, map[sasl.Hash]sasl.Credential{}}
	for _, hash := range sasl.Hashes {
		made.credentials[hash] = hash.NewCredential(password)
	}
	return made, nil
}

// ReadSecret returns the one line of a file, however an editor has saved it. Spaces are part of it.
func ReadSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	return SecretFrom(file, path)
}

// SecretFrom is ReadSecret for any source, which errors call by name.
func SecretFrom(source io.Reader, name string) (string, error) {
	content, err := io.ReadAll(io.LimitReader(source, maxSecretBytes+1))
	if err != nil {
		return "", err
	}
	text, err := decodeText(content)
	switch text = strings.Trim(text, "\n"); {
	case len(content) > maxSecretBytes:
		return "", fmt.Errorf("%s is longer than %d bytes", name, maxSecretBytes)
	case err != nil:
		return "", fmt.Errorf("%s: %w", name, err)
	case text == "":
		return "", fmt.Errorf("%s is empty", name)
	case strings.Contains(text, "\n"):
		return "", fmt.Errorf("%s has more than one line", name)
	}
	return text, nil
}

// bootstrap leaves a user that it has made before as it is, so that a restart never undoes a change of password.
func (n *Node) bootstrap(ctx context.Context, user *bootstrapUser) error {
	if user == nil || n.member.Image().User(user.name).Super {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, bootstrapTimeout)
	defer cancel()
	made := false
	if err := n.member.Update(limited, func(draft *metadata.Draft) error {
		draft.BootstrapUser(user.name, user.credentials)
		made = !draft.Empty()
		return nil
	}); err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("cannot make the bootstrap user: %v", err))
	}
	if made {
		n.logger.Info("made the bootstrap user", "user", user.name)
	}
	return nil
}

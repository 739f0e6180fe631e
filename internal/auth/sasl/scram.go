package sasl

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	scramNonce      = `[\x21-\x2B\x2D-\x7E]+`
	scramExtensions = `(?:,[A-Za-z]+=[^\x00,]+)*`
)

var (
	scramFirst = regexp.MustCompile(`^n=(` + saslName + `),r=(` + scramNonce + `)(` + scramExtensions + `)$`)
	scramFinal = regexp.MustCompile(`^(c=[A-Za-z0-9+/=]+,r=(` + scramNonce + `)` + scramExtensions + `),p=([A-Za-z0-9+/=]+)$`)

	errNotScram = errors.New("the message is not the next one of SCRAM")
)

// scram is the exchange of RFC 5802.
type scram struct {
	hash   Hash
	stored Credentials

	user               string
	credential         Credential
	clientNonce, nonce string
	transcript         string // empty before the first message
}

// NewScram starts a SCRAM exchange.
func NewScram(hash Hash, stored Credentials) Exchange { return &scram{hash: hash, stored: stored} }

func (s *scram) Next(_ context.Context, message []byte) (Step, error) {
	if s.transcript == "" {
		challenge, err := s.challenge(message)
		return Step{Reply: challenge, User: s.user}, err
	}
	signature, err := s.verify(message)
	return Step{Reply: signature, User: s.user, Done: err == nil}, err
}

func (s *scram) challenge(message []byte) ([]byte, error) {
	actAs, bare, _ := cutGS2Header(message)
	fields := scramFirst.FindStringSubmatch(bare)
	if fields == nil {
		return nil, errNotScram
	}
	s.user, s.clientNonce = unescapeName(fields[1]), fields[2]
	var known bool
	switch s.credential, known = s.stored(s.user, s.hash); {
	case strings.Contains(fields[3]+",", ",tokenauth=true,"):
		return nil, errors.New("delegation tokens are not provided")
	case !known:
		return nil, errors.New("there is no such user, or it has no password for this mechanism")
	case actAs != "" && actAs != s.user:
		return nil, errOtherIdentity
	}
	s.nonce = s.clientNonce + rand.Text()
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, base64.StdEncoding.EncodeToString(s.credential.Salt), s.credential.Iterations)
	s.transcript = bare + "," + challenge
	return []byte(challenge), nil
}

func (s *scram) verify(message []byte) ([]byte, error) {
	fields := scramFinal.FindStringSubmatch(string(message))
	if fields == nil {
		return nil, errNotScram
	}
	// librdkafka before 2.6.1 sends its own part twice. The proof covers ours all the same.
	if nonce := fields[2]; nonce != s.nonce && nonce != s.clientNonce+s.nonce {
		return nil, errors.New("the nonce is not the one that the broker sent")
	}
	transcript := s.transcript + "," + fields[1]
	clientKey := s.hash.mac(s.credential.StoredKey, transcript)
	proof, err := base64.StdEncoding.DecodeString(fields[3])
	if err != nil || len(proof) != len(clientKey) {
		return nil, errNotScram
	}
	subtle.XORBytes(clientKey, clientKey, proof)
	if !hmac.Equal(s.hash.sum(clientKey), s.credential.StoredKey) {
		return nil, errWrongPassword
	}
	return base64.StdEncoding.AppendEncode([]byte("v="), s.hash.mac(s.credential.ServerKey, transcript)), nil
}

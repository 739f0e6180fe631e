package sasl

import (
	"context"
	"errors"
	"strings"
	"time"
)

// Tokens returns whom a bearer token stands for and until when, or why it is not valid.
type Tokens func(ctx context.Context, token string) (user string, expires time.Time, err error)

// invalidToken is the challenge after which a client acknowledges that it was refused.
const invalidToken = `{"status":"invalid_token"}`

// oauthBearer is the exchange of RFC 7628.
type oauthBearer struct {
	validate Tokens
	refusal  error
}

// NewOAuthBearer starts an OAUTHBEARER exchange.
func NewOAuthBearer(validate Tokens) Exchange { return &oauthBearer{validate: validate} }

func (o *oauthBearer) Next(ctx context.Context, message []byte) (Step, error) {
	if o.refusal != nil {
		return Step{}, o.refusal
	}
	actAs, rest, _ := cutGS2Header(message)
	token, found := bearerToken(rest)
	if !found {
		return Step{}, errors.New("the message is not OAUTHBEARER's, with a bearer token")
	}
	user, expires, err := o.validate(ctx, token)
	switch {
	case err != nil:
		o.refusal = err
		return Step{Reply: []byte(invalidToken), User: user, Refusal: err}, nil
	case actAs != "" && actAs != user:
		return Step{User: user}, errOtherIdentity
	}
	return Step{User: user, Done: true, Expires: expires}, nil
}

// bearerToken passes over the extensions, as Kafka does by default.
func bearerToken(pairs string) (token string, found bool) {
	const separator = "\x01"
	if !strings.HasPrefix(pairs, separator) || !strings.HasSuffix(pairs, separator+separator) {
		return "", false
	}
	for pair := range strings.SplitSeq(pairs, separator) {
		if value, isAuth := strings.CutPrefix(pair, "auth="); isAuth {
			return CutBearer(value)
		}
	}
	return "", false
}

// CutBearer returns the token of "Bearer TOKEN".
func CutBearer(authorization string) (token string, found bool) {
	scheme, token, _ := strings.Cut(authorization, " ")
	token = strings.TrimSpace(token)
	return token, strings.EqualFold(scheme, "Bearer") && token != ""
}

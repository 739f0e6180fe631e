package sasl

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"testing"
	"time"
)

// The example of RFC 7677, section 3.
const (
	exampleFirst = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO"
	exampleNonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	exampleFinal = "c=biws,r=" + exampleNonce + ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
)

var exampleUsers = func() Credentials {
	salt, _ := base64.StdEncoding.DecodeString("W22ZaJ0SNY7soEsUEjb6gQ==")
	credential := SHA256.Credential(SHA256.saltPassword("pencil", salt, 4096), salt, 4096)
	return func(user string, hash Hash) (Credential, bool) { return credential, user == "user" && hash == SHA256 }
}()

func TestScramAgreesWithItsRFC(t *testing.T) {
	s := &scram{hash: SHA256, stored: exampleUsers}
	if step, err := s.Next(t.Context(), []byte(exampleFirst)); err != nil || step.Done {
		t.Fatal(step, err)
	}
	s.transcript, s.nonce = strings.Replace(s.transcript, s.nonce, exampleNonce, 1), exampleNonce
	step, err := s.Next(t.Context(), []byte(exampleFinal))
	if err != nil || !step.Done || step.User != "user" || string(step.Reply) != "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=" {
		t.Errorf("got %+v, %v", step, err)
	}
}

func TestFirstScramMessages(t *testing.T) {
	for message, accepted := range map[string]bool{
		"y,,n=user,r=a": true, "n,a=user,n=user,r=a,trace=on": true,
		"p=tls-unique,,n=user,r=a": false, "n,a=other,n=user,r=a": false, "n,,m=x,n=user,r=a": false,
		"n,,n=user,r=a,tokenauth=true": false, "n,,n=user,r=": false, "n=user,r=a": false,
	} {
		if _, err := NewScram(SHA256, exampleUsers).Next(t.Context(), []byte(message)); (err == nil) != accepted {
			t.Errorf("%s: %v", message, err)
		}
	}
}

func TestPlainTakesStoredUsers(t *testing.T) {
	check := exampleUsers.Passwords(SHA512, SHA256)
	if err := check("user", "pencil"); err != nil || !errors.Is(check("user", "pen"), errWrongPassword) || !errors.Is(check("other", "pencil"), errUnknownUser) {
		t.Error(err, check("user", "pen"), check("other", "pencil"))
	}
}

// No message gets in without the secret, nor does a replay, nor does a secret reach an error.
func FuzzExchanges(f *testing.F) {
	f.Add(exampleFirst, exampleFinal)
	f.Add("user\x00user\x00hunter2", "")
	f.Add("n,a=user,\x01k=v\x01auth=Bearer hunter2\x01\x01", "\x01")
	f.Add("n,,\x01auth=Bearer wrong\x01\x01", "n,,\x01auth=Bearer hunter2\x01\x01")
	passwords := FixedPasswords(map[string]string{"user": "hunter2"})
	tokens := func(_ context.Context, token string) (string, time.Time, error) {
		return "user", time.Time{}, passwords("user", token)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		for _, exchange := range []Exchange{NewScram(SHA256, exampleUsers), passwords, NewOAuthBearer(tokens)} {
			step, err := exchange.Next(t.Context(), []byte(first))
			if err == nil && !step.Done {
				step, err = exchange.Next(t.Context(), []byte(second))
			}
			if step.Done == (err != nil) || step.Done && (step.User != "user" || !strings.Contains(first, "hunter2")) ||
				err != nil && strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%T: got %+v, %v", exchange, step, err)
			}
		}
	})
}

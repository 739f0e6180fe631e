package wire

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	scramSHA256, scramSHA512 int8 = 1, 2
	scramIterations               = 4096
)

type (
	upsertion      = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	credentialName = kmsg.AlterUserSCRAMCredentialsRequestDeletion
	credentialInfo = kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo
)

func scramLogin(mechanism int8, user, password string) sasl.Mechanism {
	if mechanism == scramSHA512 {
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	}
	return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
}

func salted(user string, mechanism int8, password string, iterations int32) upsertion {
	hash, salt := sha256.New, []byte("pepper")
	if mechanism == scramSHA512 {
		hash = sha512.New
	}
	key, _ := pbkdf2.Key(hash, password, salt, int(iterations), hash().Size())
	return upsertion{Name: user, Mechanism: mechanism, Iterations: iterations, Salt: salt, SaltedPassword: key}
}

func alterCredentials(t *testing.T, deletions []credentialName, upsertions ...upsertion) map[string]string {
	t.Helper()
	request := &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletions, Upsertions: upsertions}
	outcomes := map[string]string{}
	for _, result := range call[*kmsg.AlterUserSCRAMCredentialsResponse](t, seed(t), request).Results {
		outcomes[result.User] += codeName(result.ErrorCode)
	}
	return outcomes
}

func describeCredentials(t *testing.T, users ...string) []kmsg.DescribeUserSCRAMCredentialsResponseResult {
	t.Helper()
	request := &kmsg.DescribeUserSCRAMCredentialsRequest{}
	for _, user := range users {
		request.Users = append(request.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: user})
	}
	response := call[*kmsg.DescribeUserSCRAMCredentialsResponse](t, seed(t), request)
	mustSucceed(t, "describe credentials", response.ErrorCode)
	return response.Results
}

func awaitCredentials(t *testing.T, user string, want ...credentialInfo) {
	t.Helper()
	eventually(t, "the credentials of "+user, want, func() []credentialInfo {
		infos := only(t, describeCredentials(t, user)).CredentialInfos
		return slices.SortedFunc(slices.Values(infos), func(a, b credentialInfo) int { return int(a.Mechanism - b.Mechanism) })
	})
}

func TestCredentialsAreSetListedAndDeleted(t *testing.T) {
	t.Parallel()
	user := uniqueName(t)
	done := map[string]string{user: codeName(0)}
	wantCode(t, "an unknown user", only(t, describeCredentials(t, user)).ErrorCode, kerr.ResourceNotFound)
	equal(t, "set", alterCredentials(t, nil, salted(user, scramSHA256, "a", 4096)), done)
	equal(t, "add", alterCredentials(t, nil, salted(user, scramSHA512, "b", 16384)), done)
	equal(t, "change", alterCredentials(t, nil, salted(user, scramSHA256, "c", 5000)), done)
	awaitCredentials(t, user, credentialInfo{Mechanism: scramSHA256, Iterations: 5000}, credentialInfo{Mechanism: scramSHA512, Iterations: 16384})
	wantCode(t, "a user named twice", only(t, describeCredentials(t, user, user)).ErrorCode, kerr.DuplicateResource)
	isListed := func() bool {
		return slices.ContainsFunc(describeCredentials(t), func(r kmsg.DescribeUserSCRAMCredentialsResponseResult) bool { return r.User == user })
	}
	equal(t, "listed", isListed(), true)

	equal(t, "delete one", alterCredentials(t, []credentialName{{Name: user, Mechanism: scramSHA256}}), done)
	awaitCredentials(t, user, credentialInfo{Mechanism: scramSHA512, Iterations: 16384})
	equal(t, "delete the last", alterCredentials(t, []credentialName{{Name: user, Mechanism: scramSHA512}}), done)
	eventually(t, "listed", false, isListed)
}

func TestEachUsersCredentialIsJudgedAlone(t *testing.T) {
	t.Parallel()
	p := uniqueName(t)
	got := alterCredentials(t, []credentialName{{Name: p + "absent", Mechanism: scramSHA256}},
		salted(p+"good", scramSHA256, "a", 4096), salted("", scramSHA256, "a", 4096), salted(p+"mechanism", 3, "a", 4096),
		salted(p+"few", scramSHA256, "a", 4095), salted(p+"many", scramSHA256, "a", 16385),
		salted(p+"twice", scramSHA256, "a", 4096), salted(p+"twice", scramSHA512, "a", 4096))
	equal(t, "outcomes", got, map[string]string{
		p + "good": codeName(0), p + "absent": kerr.ResourceNotFound.Message, p + "mechanism": kerr.UnsupportedSaslMechanism.Message,
		"": kerr.UnacceptableCredential.Message, p + "few": kerr.UnacceptableCredential.Message, p + "many": kerr.UnacceptableCredential.Message,
		p + "twice": kerr.DuplicateResource.Message,
	})
	awaitCredentials(t, p+"good", credentialInfo{Mechanism: scramSHA256, Iterations: 4096})
	wantCode(t, "a user that was refused", only(t, describeCredentials(t, p+"twice")).ErrorCode, kerr.ResourceNotFound)
}

// awaitLogin allows for Kafka, which takes up a credential some time after it has described it.
func (b *guardedBroker) awaitLogin(t *testing.T, mechanism sasl.Mechanism, want *kerr.Error) (c *conn) {
	t.Helper()
	eventually(t, "the login", codeName(codeOf(want)), func() string {
		c = dial(t, b.Listeners["SASL"])
		return codeName(c.tryLogin(t, 2, mechanism).ErrorCode)
	})
	return c
}

// newScramUser's name has the two characters that SCRAM escapes.
func (b *guardedBroker) newScramUser(t *testing.T, mechanism int8, password string) string {
	t.Helper()
	user := uniqueName(t) + ",a=b"
	alterCredentials(t, nil, salted(user, mechanism, password, scramIterations))
	b.awaitLogin(t, scramLogin(mechanism, user, password), nil)
	return user
}

func (b *guardedBroker) testScram(t *testing.T) {
	eachCase(t, map[string]int8{"256": scramSHA256, "512": scramSHA512}, func(t *testing.T, mechanism int8) {
		const password = "mot de passe à ½"
		user := b.newScramUser(t, mechanism, password)
		c := b.awaitLogin(t, scramLogin(mechanism, user, password), nil)
		b.wantRefused(t, scramLogin(mechanism, user, "wrong"))
		b.wantRefused(t, scramLogin(mechanism, "nobody", password))
		b.wantRefused(t, scramLogin(scramSHA256+scramSHA512-mechanism, user, password))

		alterCredentials(t, nil, salted(user, mechanism, "changed", scramIterations))
		b.awaitLogin(t, scramLogin(mechanism, user, "changed"), nil)
		b.wantRefused(t, scramLogin(mechanism, user, password))
		alterCredentials(t, []credentialName{{Name: user, Mechanism: mechanism}})
		b.awaitLogin(t, scramLogin(mechanism, user, "changed"), kerr.SaslAuthenticationFailed)
		c.wantUser(t, user) // A connection outlives its credential.
	})
}

func (b *guardedBroker) testScramNonces(t *testing.T) {
	user := b.newScramUser(t, scramSHA256, "secret")
	mac := func(key []byte, message string) []byte {
		digest := hmac.New(sha256.New, key)
		digest.Write([]byte(message))
		return digest.Sum(nil)
	}
	logIn := func(edit func(nonce string) string) int16 {
		c, first := dial(t, b.Listeners["SASL"]), "n="+strings.NewReplacer(",", "=2C", "=", "=3D").Replace(user)+",r=mine"
		mustSucceed(t, "the handshake", c.handshake(t, 1, "SCRAM-SHA-256").ErrorCode)
		challenge := string(c.authenticate(t, 2, []byte("n,,"+first)).SASLAuthBytes)
		nonce, _, _ := strings.Cut(strings.TrimPrefix(challenge, "r="), ",")
		final := "c=biws,r=" + edit(nonce)
		proof := mac(salted(user, scramSHA256, "secret", scramIterations).SaltedPassword, "Client Key")
		storedKey := sha256.Sum256(proof)
		subtle.XORBytes(proof, proof, mac(storedKey[:], first+","+challenge+","+final))
		return c.authenticate(t, 2, []byte(final+",p="+base64.StdEncoding.EncodeToString(proof))).ErrorCode
	}
	wantCode(t, "the broker's nonce", logIn(func(nonce string) string { return nonce }), nil)
	wantCode(t, "another nonce", logIn(func(string) string { return "mine" }), kerr.SaslAuthenticationFailed)
	wantCode(t, "old librdkafka's nonce", logIn(func(nonce string) string { return "mine" + nonce }), repeatedNonce.choose(t, nil, kerr.SaslAuthenticationFailed))
}

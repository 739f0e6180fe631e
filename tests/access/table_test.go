package access

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
)

// A row is one way to use an API, and the least ACLs that it takes.
type row struct {
	api kmsg.Key
	// variant tells apart the rows of one API.
	variant string
	// since and before bound the versions that the row is about, unless they are 0.
	since, before int16
	// needs are in the order that they are checked.
	needs []need
	// or lists other sets of ACLs that suffice.
	or      [][]need
	prepare func(*scene)
	// leadIn runs on a user's connection before each request.
	leadIn  func(*scene, *conn)
	request func(*scene) kmsg.Request

	// refusal is the error for any missing need, if it is not that of the need's resource.
	refusal *kerr.Error
	// lists is set when the answer just leaves out the resource, and has no error.
	lists func(*scene) acl.Resource
	// ends is the error of an authorized request that is meant to do nothing.
	ends *kerr.Error
	// done reports whether the request has taken effect.
	done func(*scene) bool
	// kafkaRevealsID marks a refusal in which Kafka, and only Kafka, gives the id of the topic.
	kafkaRevealsID bool
	// beforeLogin marks the APIs that a client needs in order to log in.
	beforeLogin bool
}

func table() []row {
	return slices.Concat(recordRows(), topicRows(), configRows(), groupRows(), clusterRows(), securityRows(),
		transactionRows(), consumerGroupRows(), shareGroupRows())
}

func TestEveryAdvertisedVersionHasARow(t *testing.T) {
	onlyOnSillage(t)
	page, err := os.ReadFile("../../docs/acls.md")
	must(t, err)
	spelling := strings.NewReplacer("partitionassignments", "partitionreassignments")
	for api, versions := range advertised(t) {
		for _, version := range versions {
			if !slices.ContainsFunc(table(), func(r row) bool { return r.api == api && slices.Contains(r.versions(t), version) }) {
				t.Errorf("%s v%d is advertised, but the table in tests/access has no row for it", api.Name(), version)
			}
		}
		if !strings.Contains(strings.ToLower(string(page)), "`"+spelling.Replace(strings.ToLower(api.Name()))+"`") {
			t.Errorf("docs/acls.md does not say what %s needs", api.Name())
		}
	}
}

func (r row) versions(t *testing.T) []int16 {
	return slices.DeleteFunc(slices.Clone(advertised(t)[r.api]), func(v int16) bool { return v < r.since || r.before != 0 && v >= r.before })
}

func (r row) send(s *scene, user *conn, version int16) kmsg.Response {
	s.t.Helper()
	if r.leadIn != nil {
		r.leadIn(s, user)
	}
	return user.send(r.request(s), version)
}

func TestEveryAPI(t *testing.T) {
	t.Parallel()
	for _, r := range table() {
		t.Run(strings.TrimSpace(r.api.Name()+" "+r.variant), func(t *testing.T) {
			t.Parallel()
			if len(r.versions(t)) == 0 {
				t.Fatal("the broker does not advertise it")
			}
			s := newScene(t, sharedBroker(t))
			if r.prepare != nil {
				r.prepare(s)
			}
			r.checkUnauthenticated(s)
			r.checkUnauthorized(s)
			if r.done != nil && r.done(s) {
				t.Fatal("a refused request took effect")
			}
			r.checkAuthorized(s)
		})
	}
}

func (r row) checkUnauthenticated(s *scene) {
	for _, version := range r.versions(s.t) {
		c := dial(s.t, s.broker.users)
		response, err := c.try(r.request(s), version)
		switch {
		case r.beforeLogin:
			must(s.t, err)
			wantCodes(s.t, fmt.Sprintf("v%d before a login", version), response)
		case err == nil:
			// Kafka answers some with this error before it closes the connection.
			wantCodes(s.t, fmt.Sprintf("v%d without a login", version), response, kerr.IllegalSaslState)
		case !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET):
			s.t.Errorf("v%d without a login: the connection should close, but: %v", version, err)
		}
		must(s.t, c.socket.Close())
	}
}

// checkUnauthorized tries a user with no ACLs and, for each need, a user with only the others and one with all else.
func (r row) checkUnauthorized(s *scene) {
	everything := []need{{acl.All, topic}, {acl.All, newTopic}, {acl.All, group}, {acl.All, transactionalID}, {acl.All, cluster}}
	var substitutes []need
	for _, other := range slices.Concat(r.or...) {
		if !slices.ContainsFunc(r.needs, func(n need) bool { return s.describe(n) == s.describe(other) }) {
			substitutes = append(substitutes, other)
		}
	}
	if len(r.needs) > 1 {
		r.wantRefused(s, s.userWith(), r.needs[0], "with no ACLs")
	}
	for i, missing := range r.needs {
		others := slices.Concat(r.needs[:i], r.needs[i+1:])
		user := s.userWith(others...)
		r.wantRefused(s, user, missing, "without "+s.describe(missing))
		if !slices.ContainsFunc(others, func(n need) bool { return n.on(s) == topic(s) }) {
			r.wantTopicUnrevealed(s, user)
		}
		user = s.broker.logIn(s.t)
		s.grant(slices.Concat(s.acls(user, acl.Allow, everything...), s.acls(user, acl.Deny, substitutes...), s.acls(user, acl.Deny, missing))...)
		r.wantRefused(s, user, missing, "denied only "+s.describe(missing))
	}
}

func (r row) wantRefused(s *scene, user *conn, missing need, how string) {
	for _, version := range r.versions(s.t) {
		what, response := fmt.Sprintf("v%d %s", version, how), r.send(s, user, version)
		if r.lists != nil {
			equal(s.t, what+": listed", mentions(response, r.lists(s).Name), false)
		} else {
			wantCodes(s.t, what, response, cmp.Or(r.refusal, denialOf(missing.on(s))))
		}
	}
}

// wantTopicUnrevealed checks that a refusal adds nothing to what the request said of the topic, and is the same for one that does not exist.
func (r row) wantTopicUnrevealed(s *scene, user *conn) {
	if onKafka && r.kafkaRevealsID {
		return
	}
	elsewhere, id := *s, string(s.topicID[:])
	elsewhere.topic += "-missing"
	for _, version := range r.versions(s.t) {
		request, response := r.request(s), r.send(s, user, version)
		request.SetVersion(version)
		for _, secret := range []string{s.topic, id} {
			if mentions(response, secret) && !mentions(request, secret) {
				s.t.Errorf("v%d: the refusal reveals %q", version, secret)
			}
		}
		if mentions(request, s.topic) && !mentions(request, id) {
			wantCodes(s.t, fmt.Sprintf("v%d on a missing topic", version), r.send(&elsewhere, user, version), codesIn(response)...)
		}
	}
}

// checkAuthorized expects the newest version to work. The others then find its work done, so they must only get past the ACLs.
func (r row) checkAuthorized(s *scene) {
	user, versions := s.userWith(r.needs...), r.versions(s.t)
	var ends []*kerr.Error
	if r.ends != nil {
		ends = append(ends, r.ends)
	}
	var response kmsg.Response
	eventually(s.t, func() error {
		response = r.send(s, user, slices.Max(versions))
		return passingError(response, ends...)
	})
	wantCodes(s.t, "with the least ACLs", response, ends...)
	if r.done != nil {
		s.await("the authorized request", func() bool { return r.done(s) })
	}
	users := []*conn{user}
	for _, needs := range r.or {
		users = append(users, s.userWith(needs...))
	}
	for i, user := range users {
		for _, version := range versions {
			response := r.send(s, user, version)
			denied := slices.ContainsFunc(codesIn(response), func(code *kerr.Error) bool { return strings.HasSuffix(code.Message, "AUTHORIZATION_FAILED") })
			if denied || r.lists != nil && !mentions(response, r.lists(s).Name) {
				s.t.Errorf("v%d with set %d of the ACLs that suffice: got %+v", version, i+1, response)
			}
		}
	}
}

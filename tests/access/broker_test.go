package access

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/tests/harness"
)

func TestManyACLsSurviveAKillAndAStop(t *testing.T) {
	onlyOnSillage(t)
	t.Parallel()
	broker := ownBroker(t, nil)
	s := newScene(t, broker)
	kept, revoked := s.userWith(need{acl.Read, topic}), s.userWith(need{acl.Read, topic})
	const perRequest = 10_000
	many := make([]acl.Binding, 2*perRequest)
	for i := range many {
		many[i] = s.acls(&conn{user: "many"}, acl.Allow, need{acl.Read, topic})[0]
		many[i].Name += strconv.Itoa(i)
	}
	wantCodes(t, "too many at once", call[kmsg.Response](s.admin, createACLs(many[:perRequest+1]...)), kerr.InvalidRequest)
	s.grant(many[:perRequest]...)
	s.grant(many[perRequest:]...)
	theirs := exactly(many[0])
	theirs.ResourceName = nil
	wantCodes(t, "deleting too many", call[kmsg.Response](s.admin, &kmsg.DeleteACLsRequest{Filters: []filter{theirs}}), kerr.InvalidRequest)
	s.revoke(s.acls(revoked, acl.Allow, need{acl.Read, topic})[0])

	for _, end := range []func() error{broker.Kill, broker.Stop} {
		must(t, end())
		must(t, broker.Restart())
		equal(t, "the user who lost its ACL may read", s.mayRead(broker.logInAs(t, revoked.user)), false)
		succeed[kmsg.Response](broker.logInAs(t, kept.user), s.fetch())
		equal(t, "the others", len(succeed[*kmsg.DescribeACLsResponse](dial(t, broker.Addr), describeACLs(theirs)).Resources), len(many))
	}
}

func TestNoBrokerAnswersFromOldACLs(t *testing.T) {
	onlyOnSillage(t)
	t.Parallel()
	brokers, err := harness.StartCluster(3, harness.Options{Settings: map[string]string{
		"authorizer.class.name": settings.StandardAuthorizer, "allow.everyone.if.no.acl.found": "true",
	}})
	must(t, err)
	t.Cleanup(func() { _ = brokers.Close() })
	s := &scene{t: t, admin: dial(t, brokers.Brokers[0].Addr), topic: "orders"}
	denial := s.acls(&conn{user: "ANONYMOUS"}, acl.Deny, need{acl.All, topic})[0]
	for range 3 {
		s.grant(denial)
		for _, b := range brokers.Brokers {
			wantCodes(t, "once denied", call[kmsg.Response](dial(t, b.Addr), metadata(s.topic)), kerr.TopicAuthorizationFailed)
		}
		s.revoke(denial)
		for _, b := range brokers.Brokers {
			wantCodes(t, "once allowed", call[kmsg.Response](dial(t, b.Addr), metadata(s.topic)), kerr.UnknownTopicOrPartition)
		}
	}

	absent := brokers.Brokers[2]
	must(t, absent.Stop())
	s.grant(denial)
	must(t, absent.Launch())
	var early *conn
	eventually(t, func() (err error) { // The port is open before the broker has its metadata.
		early, err = tryDial(t, absent.Addr)
		return err
	})
	wantCodes(t, "its first answer", call[kmsg.Response](early, metadata(s.topic)), kerr.TopicAuthorizationFailed)
}

func TestDenialsAreLoggedAtABoundedRate(t *testing.T) {
	onlyOnSillage(t)
	t.Parallel()
	s := newScene(t, ownBroker(t, nil))
	user := s.userWith()
	succeed[kmsg.Response](user, metadata())
	call[kmsg.Response](user, kmsg.NewPtrListGroupsRequest())
	equal(t, "lines after filtered lists", strings.Count(s.broker.Log(), "denied a request"), 0)

	began := time.Now()
	call[kmsg.Response](user, s.fetch())
	call[kmsg.Response](user, metadata("two\nlines"))
	for _, want := range []string{
		fmt.Sprintf("principal=%s host=127.0.0.1 api=Fetch operation=read resource=topic name=%s\n", user.principal(), s.topic), `name="two\nlines"`,
	} {
		equal(t, "the log has "+want, strings.Contains(s.broker.Log(), want), true)
	}
	flood, denials := metadata(), 2
	for ; denials < 5000; denials++ {
		flood.Topics = append(flood.Topics, metadata(fmt.Sprint("t", denials)).Topics...)
	}
	call[kmsg.Response](user, flood)
	eventually(t, func() error {
		call[kmsg.Response](user, metadata("last"))
		if denials++; !strings.Contains(s.broker.Log(), "name=last") {
			return fmt.Errorf("nothing is logged after %d denials", denials)
		}
		return nil
	})
	log := s.broker.Log()
	accounted := strings.Count(log, "denied a request")
	if most := 100 + 10*(time.Since(began).Seconds()+1); float64(accounted) > most {
		t.Errorf("%d lines, want at most %.0f", accounted, most)
	}
	for _, match := range regexp.MustCompile(`unlogged=(\d+)`).FindAllStringSubmatch(log, -1) {
		count, _ := strconv.Atoi(match[1])
		accounted += count
	}
	equal(t, "denials logged or counted", accounted, denials)
}

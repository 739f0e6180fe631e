package access

import (
	"errors"
	"io"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol"
)

func TestADeniedTopicLeavesTheRestOfARequest(t *testing.T) {
	s := parallelScene(t)
	closed := newScene(t, s.broker)
	closed.group = s.group
	withCoordinator(s)
	user := s.userWith(need{acl.All, topic}, need{acl.Read, group})

	produce := closed.produce()
	produce.Topics = append(produce.Topics, s.produce().Topics...)
	wantCodes(t, "Produce", call[kmsg.Response](user, produce), kerr.TopicAuthorizationFailed)
	equal(t, "the ends", []int64{closed.offsetAt(latest), s.offsetAt(latest)}, []int64{1, 2})

	fetch := closed.fetch()
	fetch.Topics = append(fetch.Topics, s.fetch().Topics...)
	fetched := call[*kmsg.FetchResponse](user, fetch)
	wantCodes(t, "Fetch", fetched, kerr.TopicAuthorizationFailed)
	for _, answer := range fetched.Topics {
		p, open := answer.Partitions[0], answer.TopicID == s.topicID
		equal(t, "records and a high watermark", []bool{len(p.RecordBatches) > 0, p.HighWatermark >= 0}, []bool{open, open})
	}

	commit := closed.commit()
	commit.Topics = append(commit.Topics, s.commit().Topics...)
	succeed[kmsg.Response](user, s.fetchOffsets()) // until the coordinator has loaded
	wantCodes(t, "OffsetCommit", call[kmsg.Response](user, commit), kerr.TopicAuthorizationFailed)
	equal(t, "the commits", []bool{closed.hasCommitted(), s.hasCommitted()}, []bool{false, true})

	succeed[kmsg.Response](s.admin, closed.commit())
	withheld := call[*kmsg.OffsetFetchResponse](user, closed.fetchOffsets())
	equal(t, "a withheld offset", withheld.Groups[0].Topics[0].Partitions[0].Offset, -1)
}

func TestADeniedWriteWithoutAcksClosesTheConnection(t *testing.T) {
	s := parallelScene(t)
	request := s.produce()
	request.Acks = 0
	if _, err := s.userWith().try(request, 9); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want the connection closed", err)
	}
	equal(t, "the end", s.offsetAt(latest), 1)
}

func TestCreateTopicsShowsConfigsOnlyToThoseWhoMayDescribeThem(t *testing.T) {
	s := parallelScene(t)
	request := createTopics(s.newTopic)
	request.ValidateOnly = true
	shown := succeed[*kmsg.CreateTopicsResponse](s.userWith(need{acl.Create, cluster}, need{acl.DescribeConfigs, newTopic}), request).Topics[0]
	equal(t, "with the ACL", []any{shown.ConfigErrorCode, len(shown.Configs) > 0, shown.NumPartitions}, []any{0, true, 1})
	hidden := succeed[*kmsg.CreateTopicsResponse](s.userWith(need{acl.Create, cluster}), request).Topics[0]
	equal(t, "without", []any{hidden.ConfigErrorCode, len(hidden.Configs), hidden.NumPartitions}, []any{kerr.TopicAuthorizationFailed.Code, 0, -1})
}

func TestThoseWhoMayDescribeATopicLearnMoreFromADeletion(t *testing.T) {
	s := parallelScene(t)
	user := s.userWith(need{acl.Describe, topic}, need{acl.Describe, newTopic})
	remove := func(topic kmsg.DeleteTopicsRequestTopic) kmsg.Response {
		return call[kmsg.Response](user, &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteTopicsRequestTopic{topic}})
	}
	wantCodes(t, "a missing topic", remove(kmsg.DeleteTopicsRequestTopic{Topic: &s.newTopic}), kerr.UnknownTopicOrPartition)
	wantCodes(t, "by name", remove(kmsg.DeleteTopicsRequestTopic{Topic: &s.topic}), kerr.TopicAuthorizationFailed)
	byID := remove(kmsg.DeleteTopicsRequestTopic{TopicID: s.topicID})
	wantCodes(t, "by id", byID, kerr.TopicAuthorizationFailed)
	equal(t, "the answer names it", mentions(byID, s.topic), true)
}

// openSession reads the topic to its end, and returns the session's next request.
func (s *scene) openSession(user *conn) *kmsg.FetchRequest {
	request := s.fetch()
	request.SessionEpoch, request.Topics[0].Partitions[0].FetchOffset = 0, 1
	request.SessionID = succeed[*kmsg.FetchResponse](user, request).SessionID
	request.SessionEpoch, request.Topics = 1, nil
	return request
}

func TestAFetchSessionFollowsTheACLs(t *testing.T) {
	s := parallelScene(t)
	user := s.userWith(need{acl.Read, topic})
	read, request := s.acls(user, acl.Allow, need{acl.Read, topic})[0], s.openSession(user)
	next := func(what string, wantRecords bool, want ...*kerr.Error) {
		t.Helper()
		response := call[*kmsg.FetchResponse](user, request)
		request.SessionEpoch++
		wantCodes(t, what, response, want...)
		equal(t, what+": records", len(response.Topics) > 0 && len(response.Topics[0].Partitions[0].RecordBatches) > 0, wantRecords)
	}
	next("while allowed", false)
	s.revoke(read)
	next("on a quiet topic", false, kerr.TopicAuthorizationFailed)
	succeed[kmsg.Response](s.admin, s.produce())
	next("after a write", false, kerr.TopicAuthorizationFailed)
	s.grant(read)
	next("when allowed again", true)
}

func TestAFetchSessionIsItsOwnersAlone(t *testing.T) {
	onlyOnSillage(t)
	s := parallelScene(t)
	owner, other := s.userWith(need{acl.Read, topic}), s.userWith()
	request := s.openSession(owner)
	wantCodes(t, "resumed by another", call[kmsg.Response](other, request), kerr.FetchSessionIDNotFound)
	closing := *request
	closing.SessionEpoch = -1
	call[kmsg.Response](other, &closing)
	wantCodes(t, "resumed by its owner", call[kmsg.Response](s.broker.logInAs(t, owner.user), request))
}

func TestAWaitingFetchGetsNothingWrittenAfterARevocation(t *testing.T) {
	onlyOnSillage(t)
	s := parallelScene(t)
	user := s.userWith(need{acl.Read, topic})
	request := s.fetch()
	request.MinBytes, request.MaxWaitMillis, request.Topics[0].Partitions[0].FetchOffset = 1, timeoutMillis, 1
	answered := make(chan kmsg.Response)
	go func() {
		response, _ := user.try(request, 12) // A failure shows as an answer without the code.
		answered <- response
	}()
	s.revoke(s.acls(user, acl.Allow, need{acl.Read, topic})[0])
	succeed[kmsg.Response](s.admin, s.produce())
	wantCodes(t, "the fetch", <-answered, kerr.TopicAuthorizationFailed)
}

func TestAPatternMatchesOnlyTopicsThatMayBeDescribed(t *testing.T) {
	s := parallelScene(t)
	withCoordinator(s)
	hidden := succeed[*kmsg.CreateTopicsResponse](s.admin, createTopics(s.newTopic)).Topics[0].TopicID
	s.await("the topic", func() bool { return s.partitionsOf(s.newTopic) == 1 })
	user, request := s.userWith(need{acl.Read, group}, need{acl.Describe, topic}), s.joinAsConsumer()
	request.SubscribedTopicNames, request.SubscribedTopicRegex = nil, new(s.topic+"|"+s.newTopic)
	eventually(t, func() error {
		response := succeed[*kmsg.ConsumerGroupHeartbeatResponse](user, request)
		equal(t, "the hidden topic is assigned", mentions(response, string(hidden[:])), false)
		if request.MemberEpoch = response.MemberEpoch; !mentions(response, string(s.topicID[:])) {
			return errors.New("the other is not assigned")
		}
		return nil
	})
}

func TestARestoreNeedsMoreThanAWrite(t *testing.T) {
	onlyOnSillage(t)
	s := parallelScene(t)
	request := s.produce()
	protocol.Batch(request.Topics[0].Partitions[0].Records).SetBaseOffset(1)
	request.UnknownTags.Set(protocol.RestoreTag, []byte{protocol.RestoreVersion})
	wantCodes(t, "with Write", call[kmsg.Response](s.userWith(need{acl.Write, topic}), request), kerr.TopicAuthorizationFailed)
	wantCodes(t, "with Alter", call[kmsg.Response](s.userWith(need{acl.Alter, topic}), request), kerr.TopicAuthorizationFailed)
	wantCodes(t, "with both", call[kmsg.Response](s.userWith(need{acl.Write, topic}, need{acl.Alter, topic}), request))
}

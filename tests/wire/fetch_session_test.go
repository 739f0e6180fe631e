package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	firstSessionVersion = 7
	openEpoch           = 0
	closeEpoch          = -1
)

// session is the client's side of a fetch session.
type session struct {
	addr      string
	version   int16
	id, epoch int32
}

// openSession starts a session on partitions with one leader, each at offset 0.
func openSession(t *testing.T, version int16, partitions ...partition) *session {
	t.Helper()
	s := &session{addr: partitions[0].leader, version: version, epoch: openEpoch}
	var positions []kmsg.FetchRequestTopic
	for _, p := range partitions {
		positions = append(positions, p.at(0))
	}
	response := s.send(t, s.next(positions...))
	equal(t, "partitions in the first answer", len(fetchedIn(t, response)), len(partitions))
	if s.id = response.SessionID; s.id == 0 {
		t.Fatal("the broker opened no session")
	}
	t.Cleanup(func() { s.sendAt(t, closeEpoch) })
	return s
}

func (s *session) next(changed ...kmsg.FetchRequestTopic) *kmsg.FetchRequest {
	request := fetchRequest(s.version, changed...)
	request.SessionID, request.SessionEpoch = s.id, s.epoch
	s.epoch++
	return request
}

func (s *session) send(t *testing.T, request *kmsg.FetchRequest) *kmsg.FetchResponse {
	t.Helper()
	return call[*kmsg.FetchResponse](t, s.addr, request)
}

func (s *session) sendAt(t *testing.T, epoch int32, positions ...kmsg.FetchRequestTopic) *kmsg.FetchResponse {
	t.Helper()
	request := fetchRequest(s.version, positions...)
	request.SessionID, request.SessionEpoch = s.id, epoch
	return s.send(t, request)
}

func (s *session) want(t *testing.T, what string, request *kmsg.FetchRequest, want map[int32]string) {
	t.Helper()
	response := s.send(t, request)
	equal(t, what, valuesByPartition(t, response), want)
	equal(t, what+": session", response.SessionID, s.id)
}

func TestFetchSessionSendsOnlyChanges(t *testing.T) {
	eachVersionFrom(t, kmsg.Fetch, firstSessionVersion, func(t *testing.T, version int16) {
		ps := newNeighbours(t, 3)
		a, b, c := ps[0], ps[1], ps[2]
		s := openSession(t, version, a, b)
		s.want(t, "nothing new", s.next(), map[int32]string{})

		b.append(t, values("b0"))
		s.want(t, "a new record", s.next(), map[int32]string{b.index: "b0"})
		s.want(t, "the same again until the offset moves", s.next(), map[int32]string{b.index: "b0"})
		s.want(t, "after the offset moved", s.next(b.at(1)), map[int32]string{})

		b.trim(t, 1)
		s.want(t, "a new log start", s.next(), map[int32]string{b.index: ""})
		s.want(t, "an added partition", s.next(c.at(0)), map[int32]string{c.index: ""})

		a.append(t, values("a0"))
		c.append(t, values("c0"))
		forget := s.next()
		forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: a.topic, TopicID: a.topicID, Partitions: []int32{a.index}}}
		s.want(t, "a forgotten partition", forget, map[int32]string{c.index: "c0"})
	})
}

func TestFetchSessionLongPollsItsPartitions(t *testing.T) {
	t.Parallel()
	ps := newNeighbours(t, 2)
	s := openSession(t, newest(kmsg.Fetch), ps...)
	request := s.next()
	request.MinBytes, request.MaxWaitMillis = 1, foreverMs
	poll := send[*kmsg.FetchResponse](t, dial(t, s.addr), request)
	poll.conn.wantHeld(t)
	ps[1].append(t, values("news"))
	equal(t, "values", valuesByPartition(t, poll.await(t)), map[int32]string{ps[1].index: "news"})
}

func TestFetchSessionTakesTurnsUnderASizeLimit(t *testing.T) {
	t.Parallel()
	ps := newNeighbours(t, 3)
	s := openSession(t, 12, ps...)
	for _, p := range ps {
		p.append(t, values("x"))
	}
	s.send(t, s.next()) // takes the new high watermarks out of later answers
	served := map[int32]bool{}
	for range ps {
		request := s.next()
		request.MaxBytes = 1
		served[only(t, fetchedIn(t, s.send(t, request))).Partition] = true
	}
	equal(t, "partitions served", len(served), len(ps))
}

func TestFetchSessionRepeatsErrors(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	s := openSession(t, 12, p)
	for _, request := range []*kmsg.FetchRequest{s.next(p.at(5)), s.next()} {
		wantFailed(t, "past the end", only(t, fetchedIn(t, s.send(t, request))), kerr.OffsetOutOfRange)
	}
	s.want(t, "once the error is gone", s.next(p.at(0)), map[int32]string{0: ""})
}

func TestFetchSessionChecksItsIDAndEpoch(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	wantError := func(what string, response *kmsg.FetchResponse, want *kerr.Error) {
		t.Helper()
		wantCode(t, what, response.ErrorCode, want)
		equal(t, what+": session", response.SessionID, 0)
		equal(t, what+": topics", len(response.Topics), 0)
	}
	s := openSession(t, 12, p)
	s.want(t, "epoch 1", s.next(), map[int32]string{})
	wantError("an old epoch", s.sendAt(t, 1, p.at(0)), kerr.InvalidFetchSessionEpoch)
	wantError("a future epoch", s.sendAt(t, 9), kerr.InvalidFetchSessionEpoch)
	s.want(t, "epoch 2", s.next(), map[int32]string{})

	byID := s.next()
	byID.Version = 13
	wantError("topic ids in a session of names", s.send(t, byID), kerr.FetchSessionTopicIDError)

	closed := s.sendAt(t, closeEpoch, p.at(0))
	equal(t, "a closing fetch is a full one", valuesByPartition(t, closed), map[int32]string{0: ""})
	equal(t, "session after closing", closed.SessionID, 0)
	wantError("a closed session", s.sendAt(t, 3), kerr.FetchSessionIDNotFound)
}

func TestFetchSessionIsReplacedByAFullFetch(t *testing.T) {
	t.Parallel()
	ps := newNeighbours(t, 2)
	s := openSession(t, 12, ps[0])
	s.id = s.sendAt(t, openEpoch, ps[1].at(0)).SessionID
	for _, p := range ps {
		p.append(t, values("x"))
	}
	s.want(t, "only the new session's partitions", s.next(), map[int32]string{ps[1].index: "x"})
}

func TestFetchSessionEndsWithItsLastPartition(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	s := openSession(t, 12, p)
	forget := s.next()
	forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: p.topic, Partitions: []int32{0}}}
	response := s.send(t, forget)
	wantCode(t, "forgetting", response.ErrorCode, nil)
	equal(t, "session", response.SessionID, 0)
	wantCode(t, "the next fetch", s.send(t, s.next()).ErrorCode, kerr.FetchSessionIDNotFound)
}

func TestFetchSessionDoesNotFollowARecreatedTopic(t *testing.T) {
	t.Parallel()
	old := newPartition(t)
	s := openSession(t, 13, old)
	recreate(t, old).append(t, values("of the new topic"))
	result := only(t, fetchedIn(t, s.send(t, s.next())))
	equal(t, "records", result.RecordBatches, []byte{})
	if code := result.ErrorCode; code != kerr.InconsistentTopicID.Code { // either makes the client refresh
		wantCode(t, "fetch", code, kerr.UnknownTopicID)
	}
}

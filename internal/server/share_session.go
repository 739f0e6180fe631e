package server

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication"
)

const (
	openShareEpoch  = 0
	closeShareEpoch = -1

	maxShareMemberIDLength = 36
	// maxSharedPartitions bounds the partitions of all of a broker's share sessions.
	maxSharedPartitions = 1 << 20
)

// shareMember names a session.
type shareMember struct{ group, id string }

type shareSessions struct {
	partitions atomic.Int64

	// mu is taken after a session's.
	mu       sync.Mutex
	byMember map[shareMember]*shareSession
}

// A shareSession is the partitions that a member of a share group reads from this broker. It ends
// with the connection that opened it, though requests may come on others too.
type shareSession struct {
	member shareMember
	all    *shareSessions
	// wake fires when a parked fetch should look again.
	wake replication.Signal

	mu     sync.Mutex
	closed bool
	epoch  int32 // of the next request
	// fetches counts them, so that one which its client has given up on acquires nothing.
	fetches int
	// connection ends with the connection that opened the session, and unbind stops watching it.
	connection context.Context
	unbind     func() bool
	fetched    []partition.ID
	// holds also has the partitions that are no longer fetched, while the member has locks there.
	holds map[partition.ID]*shareHold
}

// admitShareMember checks who a request says it is from.
func (s *Server) admitShareMember(from caller, groupID, memberID *string) (shareMember, error) {
	if groupID == nil {
		return shareMember{}, protocol.Errorf(kerr.InvalidRequest, "The group id is null.")
	}
	if err := s.admitToShareGroup(from, acl.Read, *groupID); err != nil {
		return shareMember{}, err
	}
	if memberID == nil || *memberID == "" || utf8.RuneCountInString(*memberID) > maxShareMemberIDLength {
		return shareMember{}, protocol.Errorf(kerr.InvalidRequest, "The member id must have 1 to %d characters.", maxShareMemberIDLength)
	}
	return shareMember{*groupID, *memberID}, nil
}

// open returns a member's session, locked and with no partitions. As in Kafka, the member keeps
// the locks that it had in an earlier one.
func (all *shareSessions) open(connection context.Context, member shareMember, limit int) (*shareSession, error) {
	for {
		all.mu.Lock()
		session := all.byMember[member]
		if session == nil && len(all.byMember) < limit {
			session = &shareSession{member: member, all: all, holds: map[partition.ID]*shareHold{}}
			all.byMember[member] = session
		}
		all.mu.Unlock()
		if session == nil {
			return nil, protocol.Errorf(kerr.ShareSessionLimitReached, "The broker has the %d sessions that group.share.max.share.sessions allows.", limit)
		}
		if session.mu.Lock(); !session.closed {
			session.bind(connection)
			session.epoch = openShareEpoch + 1
			session.setFetched(nil)
			return session, nil
		}
		session.mu.Unlock()
	}
}

func (s *shareSession) bind(connection context.Context) {
	if s.unbind != nil {
		s.unbind()
	}
	s.connection = connection
	s.unbind = context.AfterFunc(connection, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.connection == connection {
			s.close()
		}
	})
}

// resume returns a member's session, locked, for its next request or its last.
func (all *shareSessions) resume(member shareMember, epoch int32) (*shareSession, error) {
	if epoch == openShareEpoch {
		return nil, protocol.Errorf(kerr.InvalidShareSessionEpoch, "Only ShareFetch opens a session.")
	}
	all.mu.Lock()
	session := all.byMember[member]
	all.mu.Unlock()
	if session == nil {
		return nil, kerr.ShareSessionNotFound
	}
	var err error
	switch session.mu.Lock(); {
	case session.closed:
		err = kerr.ShareSessionNotFound
	case epoch == session.epoch:
		session.epoch = epoch%math.MaxInt32 + 1
	case epoch != closeShareEpoch:
		err = protocol.Errorf(kerr.InvalidShareSessionEpoch, "The session's next epoch is %d, not %d.", session.epoch, epoch)
	}
	if err != nil {
		session.mu.Unlock()
		return nil, err
	}
	return session, nil
}

// closeAll ends every session, for a broker that is stopping.
func (all *shareSessions) closeAll() {
	all.mu.Lock()
	sessions := make([]*shareSession, 0, len(all.byMember))
	for _, session := range all.byMember {
		sessions = append(sessions, session)
	}
	all.mu.Unlock()
	for _, session := range sessions {
		session.mu.Lock()
		session.close()
		session.mu.Unlock()
	}
}

// update adds and forgets partitions as a request says.
func (s *shareSession) update(request *kmsg.ShareFetchRequest) error {
	fetched := make(map[partition.ID]bool, len(s.fetched))
	for _, id := range s.fetched {
		fetched[id] = true
	}
	ids := s.fetched
	for _, topic := range request.Topics {
		for _, asked := range topic.Partitions {
			if id := (partition.ID{Topic: topic.TopicID, Index: asked.Partition}); !fetched[id] {
				fetched[id], ids = true, append(ids, id)
				if hold := s.holds[id]; hold != nil {
					hold.ready = hold.partition.check()
				}
			}
		}
	}
	if request.ShareSessionEpoch != openShareEpoch {
		for _, topic := range request.ForgottenTopicsData {
			for _, index := range topic.Partitions {
				delete(fetched, partition.ID{Topic: topic.TopicID, Index: index})
			}
		}
	}
	grows := len(fetched) > len(s.fetched)
	if s.setFetched(slices.DeleteFunc(ids, func(id partition.ID) bool { return !fetched[id] })) > maxSharedPartitions && grows {
		s.close()
		return protocol.Errorf(kerr.ShareSessionLimitReached, "The broker's share sessions would have more than %d partitions.", maxSharedPartitions)
	}
	for id, hold := range s.holds {
		if !fetched[id] && !hold.hasLocks(s.member.id) {
			s.release(id)
		}
	}
	return nil
}

// setFetched returns how many partitions all sessions now have.
func (s *shareSession) setFetched(ids []partition.ID) int64 {
	change := len(ids) - len(s.fetched)
	s.fetched = ids
	return s.all.partitions.Add(int64(change))
}

func (s *shareSession) release(id partition.ID) {
	if hold := s.holds[id]; hold != nil {
		hold.release(s.member.id)
		delete(s.holds, id)
	}
}

// close makes the member's records available to others.
func (s *shareSession) close() {
	if s.closed {
		return
	}
	s.closed = true
	if s.unbind != nil {
		s.unbind()
	}
	s.setFetched(nil)
	for id := range s.holds {
		s.release(id)
	}
	s.wake.Fire()
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	delete(s.all.byMember, s.member)
}

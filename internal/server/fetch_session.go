package server

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

const (
	// maxCachedFetchPartitions bounds all sessions together. Past it, fetches work without one.
	maxCachedFetchPartitions = 500_000
	fetchSessionIdleTime     = 2 * time.Minute

	openingSessionEpoch = 0
	closingSessionEpoch = -1
)

// A fetchSession remembers what a consumer reads, so that its requests and our
// replies name only what changed. A fetch without one gets a session with id 0.
type fetchSession struct {
	*fetchSet
	id           int32
	nextEpoch    int32
	usesTopicIDs bool
	inUse        bool
	// owner is the only principal that may resume or close the session.
	owner string
	// aclGeneration is that of the ACLs when every partition was last checked.
	aclGeneration uint64
	// counted is this session's share of fetchSessions.partitions.
	counted int
	expiry  *time.Timer
}

// fetchSessions is the cache of sessions. Its mutex also guards each session's
// own fields; the fetchSet belongs to the request that has the session in use.
type fetchSessions struct {
	mu         sync.Mutex
	byID       map[int32]*fetchSession
	partitions int
}

// acquire returns the request's session, updated by it, which must be released.
// At most slots sessions are cached.
func (c *fetchSessions) acquire(request *kmsg.FetchRequest, owner string, slots int) (*fetchSession, error) {
	if isIncremental(request) {
		session, err := c.resume(request, owner)
		if err != nil {
			return nil, err
		}
		session.update(request)
		if len(session.partitions) == 0 {
			c.remove(session.id, owner)
			session.id = 0
		}
		return session, nil
	}
	if request.SessionID != 0 {
		c.remove(request.SessionID, owner)
	}
	session := &fetchSession{fetchSet: newFetchSet(), nextEpoch: 1, usesTopicIDs: usesTopicIDs(request), inUse: true, owner: owner}
	session.update(request)
	if request.SessionEpoch == openingSessionEpoch && len(session.partitions) > 0 {
		c.add(session, slots)
	}
	return session, nil
}

func isIncremental(request *kmsg.FetchRequest) bool {
	return request.SessionEpoch != openingSessionEpoch && request.SessionEpoch != closingSessionEpoch
}

func usesTopicIDs(request *kmsg.FetchRequest) bool {
	return request.Version >= protocol.FirstVersionWithTopicIDs
}

func (c *fetchSessions) resume(request *kmsg.FetchRequest, owner string) (*fetchSession, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	session := c.byID[request.SessionID]
	switch {
	case session == nil || session.owner != owner:
		return nil, kerr.FetchSessionIDNotFound
	case session.inUse || session.nextEpoch != request.SessionEpoch:
		return nil, kerr.InvalidFetchSessionEpoch
	case session.usesTopicIDs != usesTopicIDs(request):
		return nil, kerr.FetchSessionTopicIDError
	}
	session.inUse = true
	session.nextEpoch = session.nextEpoch%math.MaxInt32 + 1
	return session, nil
}

func (c *fetchSessions) add(session *fetchSession, slots int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.byID) >= slots || c.partitions+session.weight() > maxCachedFetchPartitions {
		return
	}
	var id int32
	for id == 0 || c.byID[id] != nil {
		id = rand.Int32()
	}
	if c.byID == nil {
		c.byID = make(map[int32]*fetchSession)
	}
	c.byID[id], session.id = session, id
	c.recount(session)
	session.expiry = time.AfterFunc(fetchSessionIdleTime, func() { c.remove(id, session.owner) })
}

func (c *fetchSessions) recount(session *fetchSession) {
	c.partitions += session.weight() - session.counted
	session.counted = session.weight()
}

func (c *fetchSessions) release(session *fetchSession) {
	c.mu.Lock()
	session.inUse = false
	if c.byID[session.id] == session {
		c.recount(session)
		session.expiry.Reset(fetchSessionIdleTime)
		if c.partitions > maxCachedFetchPartitions {
			c.unlink(session)
		}
	}
	cached := c.byID[session.id] == session
	c.mu.Unlock()
	if !cached {
		session.close()
	}
}

// remove drops a session. If it is in use, release closes it.
func (c *fetchSessions) remove(id int32, owner string) {
	c.mu.Lock()
	session := c.byID[id]
	found := session != nil && session.owner == owner
	if found {
		c.unlink(session)
	}
	idle := found && !session.inUse
	c.mu.Unlock()
	if idle {
		session.close()
	}
}

func (c *fetchSessions) unlink(session *fetchSession) {
	delete(c.byID, session.id)
	c.partitions -= session.counted
	session.expiry.Stop()
}

// close drops every session, once no request is running.
func (c *fetchSessions) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, session := range c.byID {
		c.unlink(session)
		session.close()
	}
}

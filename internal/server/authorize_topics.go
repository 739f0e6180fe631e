package server

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol"
)

// authorizeTopic is authorize for a topic that a request gives by name or by id.
// For a name, the answer is the same whether or not the topic exists.
func (s *Server) authorizeTopic(from caller, operation acl.Operation, ref topicRef) error {
	if s.isUnrestricted(from) {
		return nil
	}
	if ref.byID {
		topic := s.member.Image().TopicByID(ref.id)
		if topic == nil {
			return kerr.UnknownTopicID
		}
		ref.name = topic.Name
	}
	return s.authorize(from, operation, acl.Topic(ref.name))
}

// mayCreate takes the right to create any topic, or that to create this one.
func (s *Server) mayCreate(from caller, name string) bool {
	return s.permits(from, acl.Create, acl.Cluster()) || s.permits(from, acl.Create, acl.Topic(name))
}

func (s *Server) authorizeCreation(from caller, name string) error {
	if s.mayCreate(from, name) {
		return nil
	}
	return s.deny(from, acl.Create, acl.Topic(name))
}

// authorizeTransactionalWrites returns an error that refuses the whole of a request.
func (s *Server) authorizeTransactionalWrites(from caller, request *kmsg.ProduceRequest) error {
	if request.TransactionID == nil || s.permits(from, acl.Write, acl.TransactionalID(*request.TransactionID)) {
		return nil
	}
	for _, topic := range request.Topics {
		for _, sent := range topic.Partitions {
			if batch, err := protocol.SingleBatch(sent.Records, true); err == nil && batch.IsTransactional() {
				return s.deny(from, acl.Write, acl.TransactionalID(*request.TransactionID))
			}
		}
	}
	return nil
}

// authorizeFetch asks more of a client that gives a replica's id, though it is served as any consumer.
func (s *Server) authorizeFetch(from caller, request *kmsg.FetchRequest, ref topicRef) error {
	if s.authorizer == nil || request.ReplicaID < 0 && request.ReplicaState.ID < 0 {
		return s.authorizeTopic(from, acl.Read, ref)
	}
	if s.authorize(from, acl.ClusterAction, acl.Cluster()) != nil {
		return kerr.TopicAuthorizationFailed
	}
	return nil
}

// recheckSession queues all of a session's partitions when the ACLs have changed,
// so that a consumer hears that it has lost a topic even while the topic is quiet.
func (s *Server) recheckSession(session *fetchSession) {
	if s.authorizer == nil {
		return
	}
	if acls := s.member.Image().ACLs(); acls.Generation() != session.aclGeneration {
		session.aclGeneration = acls.Generation()
		for _, target := range session.partitions {
			target.enqueue()
		}
	}
}

// authorizeEach returns the items that check lets through, in place, and hands the others to refuse.
func authorizeEach[Item any](items []Item, check func(Item) error, refuse func(item Item, errorCode int16)) []Item {
	allowed := items[:0]
	for _, item := range items {
		if err := check(item); err != nil {
			refuse(item, protocol.ErrorCode(err))
		} else {
			allowed = append(allowed, item)
		}
	}
	return allowed
}

// denials checks each item once, ahead of an edit of the metadata, which may run many times.
func denials[Item any](items []Item, check func(Item) error) []error {
	found := make([]error, len(items))
	for i, item := range items {
		found[i] = check(item)
	}
	return found
}

package server

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/wallclock"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/txn"
)

// stuckMarkersWarning is how long markers may fail before that is logged.
const stuckMarkersWarning = 30 * time.Second

// A markerOrder asks for one marker in each of some partitions.
type markerOrder struct {
	Marker protocol.Marker `json:"marker"`
	// Serial is the marker's partition.Write.Guard.
	Serial     int64           `json:"serial"`
	Partitions []txn.Partition `json:"partitions"`
}

// deliverMarkers follows the partitions' leaders until each partition has its marker or is deleted.
// It reports false if ctx ended first.
func (s *Server) deliverMarkers(ctx context.Context, order markerOrder) bool {
	var pause backoff
	for began, warned := time.Now(), false; ; {
		changed := s.member.Changed()
		if order.Partitions = s.tryMarkers(ctx, order); len(order.Partitions) == 0 {
			return true
		}
		if !warned && time.Since(began) > stuckMarkersWarning {
			warned = true
			s.logger.Warn("a transaction cannot end until its partitions take writes", "producer", order.Marker.ProducerID,
				"partitions", len(order.Partitions), "topic", order.Partitions[0].Topic, "partition", order.Partitions[0].Index)
		}
		if !pause.wait(ctx, changed) {
			return false
		}
	}
}

// tryMarkers asks all the leaders at once, and returns the partitions to try again.
func (s *Server) tryMarkers(ctx context.Context, order markerOrder) (again []txn.Partition) {
	view, byLeader := s.member.View(), map[int32][]txn.Partition{}
	var unknown []txn.Partition
	for _, p := range order.Partitions {
		if topic := view.Topic(p.Topic); !hasPartition(topic, p.Index) {
			unknown = append(unknown, p)
		} else if leader := view.Partition(topic, p.Index).Leader; leader == cluster.NoBroker {
			again = append(again, p)
		} else {
			byLeader[leader] = append(byLeader[leader], p)
		}
	}
	var mu sync.Mutex
	var sending sync.WaitGroup
	for leader, partitions := range byLeader {
		sending.Go(func() {
			failed := s.sendMarkers(ctx, leader, markerOrder{order.Marker, order.Serial, partitions})
			mu.Lock()
			defer mu.Unlock()
			again = append(again, failed...)
		})
	}
	sending.Wait()
	return append(again, s.withoutDeleted(ctx, unknown)...)
}

// withoutDeleted tells deleted partitions from those that this broker had not heard of yet.
func (s *Server) withoutDeleted(ctx context.Context, unknown []txn.Partition) []txn.Partition {
	if len(unknown) == 0 {
		return nil
	}
	ctx, cancel := withRequestTimeout(ctx, 0)
	defer cancel()
	image, err := s.member.Sync(ctx)
	if err != nil {
		return unknown
	}
	return slices.DeleteFunc(unknown, func(p txn.Partition) bool { return !hasPartition(image.Topic(p.Topic), p.Index) })
}

func (s *Server) sendMarkers(ctx context.Context, leader int32, order markerOrder) (failed []txn.Partition) {
	codes, err := s.txns.markers.send(ctx, leader, order)
	if err != nil || len(codes) != len(order.Partitions) {
		return order.Partitions
	}
	for i, code := range codes {
		switch p := order.Partitions[i]; code {
		case 0:
		case kerr.TransactionCoordinatorFenced.Code, kerr.InvalidProducerEpoch.Code:
			// A later coordinator has ended the transaction there, and this one can record nothing more.
			s.logger.Info("a partition refused an outdated marker", "producer", order.Marker.ProducerID,
				"topic", p.Topic, "partition", p.Index, "error", kerr.TypedErrorForCode(code).Message)
		default:
			failed = append(failed, p)
		}
	}
	return failed
}

// writeMarkers appends to partitions that this broker leads, and returns an error code for each partition of each order.
func (s *Server) writeMarkers(ctx context.Context, orders []markerOrder) [][]int16 {
	type place struct{ order, partition int }
	var writes []cluster.Write
	var places []place
	codes, nowMs := make([][]int16, len(orders)), wallclock.Now().UnixMilli()
	for i, order := range orders {
		codes[i] = make([]int16, len(order.Partitions))
		batch := protocol.MarkerBatch(order.Marker, nowMs)
		for j, p := range order.Partitions {
			replica, err := s.leadNow(p)
			if codes[i][j] = protocol.ErrorCode(err); err == nil {
				writes = append(writes, cluster.Write{Replica: replica, Batch: batch, Guard: order.Serial, RequireInSync: true})
				places = append(places, place{i, j})
			}
		}
	}
	for i, result := range s.member.Append(ctx, writes).Wait(ctx) {
		at := places[i]
		codes[at.order][at.partition] = protocol.ErrorCode(result.Err)
		if p := orders[at.order].Partitions[at.partition]; p.Topic == offsetsTopic {
			s.groups.Wake(p.Index)
		}
	}
	return codes
}

// leadNow is lead without the wait for a partition that is opening, which would hold up the markers of others.
func (s *Server) leadNow(p txn.Partition) (cluster.Replica, error) {
	topic, err := topicRef{name: p.Topic}.find(s.member.Image())
	if err != nil {
		return cluster.Replica{}, err
	}
	replica, err := s.member.Local(topic, p.Index)
	if err == nil && !replica.Leads {
		err = kerr.NotLeaderForPartition
	}
	return replica, err
}

// writeTxnMarkers serves tools that abort a transaction in one partition. Coordinators use the peer port.
func (s *Server) writeTxnMarkers(ctx context.Context, from caller, req *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	ctx, cancel := withRequestTimeout(ctx, 0)
	defer cancel()
	var denied error
	if !s.permits(from, acl.Alter, acl.Cluster()) {
		denied = s.authorize(from, acl.ClusterAction, acl.Cluster())
	}
	resp := kmsg.NewPtrWriteTxnMarkersResponse()
	var orders []markerOrder
	var errorCodes []*int16 // of each order
	for _, asked := range req.Markers {
		marker := protocol.Marker{ProducerID: asked.ProducerID, ProducerEpoch: asked.ProducerEpoch, Commit: asked.Committed, CoordinatorEpoch: asked.CoordinatorEpoch}
		answer := kmsg.WriteTxnMarkersResponseMarker{ProducerID: asked.ProducerID}
		for _, topic := range asked.Topics {
			answers := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(topic.Partitions))
			for i, index := range topic.Partitions {
				p, err := txn.Partition{Topic: topic.Topic, Index: index}, denied
				if err == nil {
					err = s.checkMarker(marker, txn.Protocol(asked.TransactionVersion), p)
				}
				if answers[i].Partition, answers[i].ErrorCode = index, protocol.ErrorCode(err); err == nil {
					orders, errorCodes = append(orders, markerOrder{marker, partition.NoGuard, []txn.Partition{p}}), append(errorCodes, &answers[i].ErrorCode)
				}
			}
			answer.Topics = append(answer.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic, Partitions: answers})
		}
		resp.Markers = append(resp.Markers, answer)
	}
	for i, codes := range s.writeMarkers(ctx, orders) {
		*errorCodes[i] = codes[0]
	}
	return resp
}

func (s *Server) checkMarker(marker protocol.Marker, version txn.Protocol, p txn.Partition) error {
	replica, err := s.leadNow(p)
	if err != nil {
		return err
	}
	if marker.ProducerID < 0 || marker.ProducerEpoch < 0 {
		return kerr.InvalidRequest
	}
	// A marker of version 2 has the epoch after its transaction's, so this one is for an earlier transaction (KIP-1228).
	if known := replica.Producer(marker.ProducerID); version >= txn.Version2 && known.TransactionStart >= 0 && known.Epoch == marker.ProducerEpoch {
		return kerr.InvalidProducerEpoch
	}
	return nil
}

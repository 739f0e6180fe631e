package server

import (
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// What requests are expected to hold, beyond their frames.
const (
	// bytesPerEntry covers a topic or a partition as decoded, as worked on and as answered.
	bytesPerEntry = 256
	// bytesPerConfigSet covers all the configs of one resource in a reply.
	bytesPerConfigSet = 16 << 10
	// bytesPerListing is a guess for a reply whose size the request does not tell. It limits how many are built at once.
	bytesPerListing = 128 << 10
)

// arrival follows a request that has begun to arrive.
type arrival struct {
	underWay bool
	// deadline is zero until the request has to be waited for.
	deadline time.Time
}

// FrameBegins, FrameEnds and FrameGrows make a connection a protocol.FrameMeter.
func (c *connection) FrameBegins() { c.arrival = arrival{underWay: true} }
func (c *connection) FrameEnds()   { c.arrival = arrival{} }

// FrameGrows also counts the copy that every frame gets: for its handler, or as an entry of the journal.
func (c *connection) FrameGrows(capacity, finalCapacity, size int) error {
	if !c.arrival.deadline.IsZero() {
		defer func(began time.Time) { c.arrival.deadline = c.arrival.deadline.Add(time.Since(began)) }(time.Now())
	}
	return c.memory.Expect(c.ctx, int64(capacity+min(capacity, size)), int64(finalCapacity+size))
}

// readDeadline is when the client will have been quiet, or its request on the way, for too long.
func (c *connection) readDeadline() time.Time {
	idle := deadlineAfter(c.server.config.IdleTimeout)
	if !c.arrival.underWay {
		return idle
	}
	if c.arrival.deadline.IsZero() {
		c.arrival.deadline = deadlineAfter(c.server.member.Settings().RequestArrivalTime)
	}
	if c.arrival.deadline.IsZero() || !idle.IsZero() && idle.Before(c.arrival.deadline) {
		return idle
	}
	return c.arrival.deadline
}

// holdMore waits until the current request may take that many more bytes.
func (c *connection) holdMore(bytes int) error {
	return c.memory.Hold(c.ctx, c.memory.Held()+int64(bytes))
}

func (c *connection) holdDecoded(header protocol.RequestHeader, body []byte) error {
	entries, err := protocol.CountEntries(header.Key, header.Version, body)
	if err != nil {
		return err
	}
	return c.holdMore(entries * bytesPerEntry)
}

// expectedReplyBytes is what a reply may take that is far larger than its request.
func (s *Server) expectedReplyBytes(request kmsg.Request) int {
	image := s.member.Image()
	switch request := request.(type) {
	case *kmsg.MetadataRequest:
		if request.Topics == nil || request.Version == 0 && len(request.Topics) == 0 {
			return image.PartitionCount() * bytesPerEntry
		}
		partitions := 0
		for _, asked := range request.Topics {
			topic := image.TopicByID(asked.TopicID)
			if topic == nil && asked.Topic != nil {
				topic = image.Topic(*asked.Topic)
			}
			if topic != nil {
				partitions += len(topic.Partitions)
			}
		}
		return min(partitions, image.PartitionCount()) * bytesPerEntry
	case *kmsg.DescribeLogDirsRequest:
		return image.PartitionCount() * bytesPerEntry
	case *kmsg.DescribeConfigsRequest:
		return len(request.Resources) * bytesPerConfigSet
	case *kmsg.CreateTopicsRequest:
		return min(len(request.Topics), maxCreatedTopics) * bytesPerConfigSet
	case *kmsg.OffsetFetchRequest:
		return bytesPerListing
	case *kmsg.ListOffsetsRequest:
		return 0
	}
	if name := kmsg.NameForKey(request.Key()); strings.Contains(name, "Describe") || strings.HasPrefix(name, "List") {
		return bytesPerListing
	}
	return 0
}

// releaseParkedJoin stops counting a request whose bytes are its group's by now. Members that
// waited for memory behind those that wait for them would never finish a rebalance.
func (c *connection) releaseParkedJoin() {
	if c.caller.api == kmsg.JoinGroup || c.caller.api == kmsg.SyncGroup {
		c.memory.Finish()
	}
}

func (c *connection) evict() {
	c.server.warnOfLimit("closing a slow connection that holds memory which others need; see queued.max.request.bytes", c)
	c.abort()
}

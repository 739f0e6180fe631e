package workload

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/tests/chaos/history"
)

const pollInterval = 100 * time.Millisecond

// tailed are the topics whose start never moves, so that a stock consumer has no reason to jump.
var tailed = []topic{plain, compacted}

func isolationLevel(readCommitted bool) kgo.IsolationLevel {
	if readCommitted {
		return kgo.ReadCommitted()
	}
	return kgo.ReadUncommitted()
}

func (a *actor) notePoll(poll history.Poll) {
	a.locked(func() { a.history.Polls = append(a.history.Polls, poll) })
}

// tail is a stock consumer without a group, which follows the leaders.
func (a *actor) tail(readCommitted bool) {
	client := a.newClient(a.crew.ctx, kgo.ConsumeTopics(tailed[0].Name, tailed[1].Name), kgo.FetchIsolationLevel(isolationLevel(readCommitted)))
	defer client.Close()
	positions := map[history.Partition]int64{}
	for a.crew.rest(pollInterval) {
		for _, poll := range a.pollsIn(client.PollFetches(a.crew.stopping), readCommitted) {
			poll.From, positions[poll.Partition] = positions[poll.Partition], poll.Next
			a.notePoll(poll)
			a.locked(func() { a.reach(a.name, poll.Partition, poll.Next) })
		}
	}
}

// pollsIn returns what a stock consumer got. Each poll starts at its first record, until the caller knows better.
func (a *actor) pollsIn(fetches kgo.Fetches, readCommitted bool) (polls []history.Poll) {
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		if lost := new(kgo.ErrDataLoss); errors.As(fetched.Err, &lost) {
			a.complain("%v", fetched.Err)
		} else if fetched.Err != nil && fetched.Topic != "" {
			a.setback(fetched.Err)
		}
		if records := fetched.Records; len(records) > 0 {
			polls = append(polls, history.Poll{
				Reader: a.name, Partition: history.Partition{Topic: fetched.Topic, Index: fetched.Partition}, ReadCommitted: readCommitted, At: a.now(),
				From: records[0].Offset, Next: records[len(records)-1].Offset + 1, LogStart: fetched.LogStartOffset, Entries: entriesOf(records),
			})
		}
	})
	return polls
}

// roam reads each partition from any of its replicas, and now and then goes back to what may have been cleaned or copied since.
func (a *actor) roam(readCommitted bool) {
	c := a.newCaller()
	defer c.client.Close()
	positions := map[history.Partition]int64{}
	for turn := 0; a.crew.rest(pollInterval / 2); turn++ {
		p := allPartitions[turn%len(allPartitions)]
		placement, err := c.locate(p)
		if err != nil {
			continue
		}
		replica := pick(a, placement.Replicas)
		if positions[p] > 0 && a.oneIn(3) {
			c.readOn(replica, p, a.random.Int64N(positions[p]), readCommitted)
		}
		for more := true; more; {
			positions[p], more = c.readOn(replica, p, positions[p], readCommitted)
		}
		a.locked(func() { a.reach(a.name, p, positions[p]) })
	}
}

// readOn notes one fetch, and returns where to go on, and whether there is more to read at once.
func (c *caller) readOn(replica int32, p history.Partition, from int64, readCommitted bool) (next int64, more bool) {
	read, err := c.fetch(replica, p, from, readCommitted)
	switch {
	case errors.Is(err, kerr.OffsetOutOfRange) && isTrimmed(p):
		start, _ := c.listOffset(p, earliest)
		return max(from, start), start > from
	case errors.Is(err, kerr.OffsetOutOfRange):
		c.complain("broker %d says that offset %d of %s is out of range, though a reader has come that far", replica, from, p)
	case err == nil && read.Next > from:
		c.notePoll(read.Poll)
		return read.Next, read.Next < read.LastStable
	}
	return from, false
}

// fetch reads once from one replica, markers included.
func (c *caller) fetch(replica int32, p history.Partition, from int64, readCommitted bool) (history.Final, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.Index, from, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.Topic, TopicID: c.topicIDs[p.Topic], Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	if readCommitted {
		request.IsolationLevel = 1
	}
	response, err := once(c, toBroker(replica), request, func(response *kmsg.FetchResponse) int16 {
		if response.ErrorCode != 0 {
			return response.ErrorCode
		}
		return response.Topics[0].Partitions[0].ErrorCode
	})
	if err != nil {
		return history.Final{}, err
	}
	answer := &response.Topics[0].Partitions[0]
	options := kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: isolationLevel(readCommitted), KeepControlRecords: true}
	fetched, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		c.complain("broker %d sent records from offset %d of %s that cannot be read: %v", replica, from, p, fetched.Err)
	}
	return history.Final{LastStable: answer.LastStableOffset, Bytes: len(answer.RecordBatches), Poll: history.Poll{
		Reader: fmt.Sprintf("%s on broker %d", c.name, replica), Partition: p, ReadCommitted: readCommitted, At: c.now(),
		From: from, Next: next, LogStart: answer.LogStartOffset, Entries: entriesOf(fetched.Records),
	}}, fetched.Err
}

// The times that make ListOffsets answer with a partition's bounds.
const latest, earliest = -1, -2

func (c *caller) listOffset(p history.Partition, at int64) (int64, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID = -1
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
		{Partition: p.Index, CurrentLeaderEpoch: -1, Timestamp: at},
	}}}
	response, err := once(c, toLeader(p), request, func(response *kmsg.ListOffsetsResponse) int16 { return response.Topics[0].Partitions[0].ErrorCode })
	if err != nil {
		return 0, err
	}
	return response.Topics[0].Partitions[0].Offset, nil
}

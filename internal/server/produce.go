package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/quota"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/internal/wallclock"
	"github.com/sillage-io/sillage/protocol"
)

const (
	acksNone   = 0
	acksLeader = 1
	acksAll    = -1

	// maxBombsPerRequest bounds the work of a request full of batches that inflate past the limit.
	maxBombsPerRequest = 4
	// maxFaultsPerRequest is how many rejected records a reply names before it stops naming more.
	maxFaultsPerRequest = 10_000
)

func (s *Server) produceAPIs() []api {
	return []api{{key: kmsg.Produce, minVersion: 3, maxVersion: 13, serve: s.produce, pipelined: true, borrowsFrame: true}}
}

// produce validates a request's batches and queues them for the journal. The pipeline does the waiting.
func (s *Server) produce(c *connection, header protocol.RequestHeader, body []byte) error {
	request, err := decode[*kmsg.ProduceRequest](header, body)
	if err != nil {
		return err
	}
	now := wallclock.Now()
	p := &production{
		server: s, started: now,
		correlationID: header.CorrelationID, acks: request.Acks, deadline: now.Add(requestTimeout(request.TimeoutMillis)),
		response: kmsg.ProduceResponse{Version: request.Version, Topics: make([]kmsg.ProduceResponseTopic, len(request.Topics))},
		hints:    leaderHints{member: s.member, listener: c.caller.listener},
	}
	count := 0
	for i := range request.Topics {
		count += len(request.Topics[i].Partitions)
	}
	writes, answers := make([]cluster.Write, 0, count), make([]kmsg.ProduceResponseTopicPartition, count)
	p.accepted = make([]acceptedWrite, 0, count)
	image, bombs, grownBytes := s.member.Image(), 0, 0
	p.response.ThrottleMillis = c.mute(s.spend(quota.ProducedBytes, &c.caller, len(body)))
	denied := s.authorizeTransactionalWrites(c.caller, request)
	for i := range request.Topics {
		asked, answered := &request.Topics[i], &p.response.Topics[i]
		answered.Topic, answered.TopicID = asked.Topic, asked.TopicID
		answered.Partitions, answers = answers[:len(asked.Partitions)], answers[len(asked.Partitions):]
		topic, topicErr := p.topicRef(answered).find(image)
		if s.authorizer != nil {
			topicErr = cmp.Or(denied, s.authorizeTopic(c.caller, acl.Write, p.topicRef(answered)), topicErr)
		}
		for j, sent := range asked.Partitions {
			answer := &answered.Partitions[j]
			answer.Default()
			answer.Partition = sent.Partition
			write, err := cluster.Write{}, topicErr
			if err == nil {
				write, err = s.admitWrite(c.ctx, c.caller, request, topic, sent, now)
			}
			// Compressing anew may make a batch far larger than it came.
			if growth := len(write.Batch) - len(sent.Records); err == nil && growth > 0 {
				if grownBytes += growth; grownBytes > s.config.MaxRequestBytes {
					return fmt.Errorf("%w: compressing its batches anew adds more than socket.request.max.bytes", protocol.ErrMalformed)
				}
				err = c.holdMore(len(write.Batch) + growth)
			}
			if err == nil {
				writes = append(writes, write)
				p.accepted = append(p.accepted, acceptedWrite{
					topic: answered, answer: answer, logAppendTime: write.Replica.Settings.LogAppendTime,
					traffic: s.trafficOf(topic.ID), records: write.Batch.RecordCount(), bytes: int32(len(write.Batch)),
				})
				continue
			}
			p.refuse(answered, answer, err)
			if errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.InvalidTimestamp) {
				answer.LogStartOffset = logStart(write.Replica)
			}
			if errors.Is(err, protocol.ErrInflatesTooFar) {
				if bombs++; bombs > maxBombsPerRequest {
					return fmt.Errorf("%w: more than %d batches inflate past the limit", protocol.ErrMalformed, maxBombsPerRequest)
				}
			}
		}
	}
	if request.TransactionID != nil {
		writes = s.verifyWrites(c, request, p, writes)
	}
	unanswerable := p.unanswerable()
	p.appending = s.member.Append(c.alive, writes)
	c.pipeline.push(p, len(request.Topics)+count)
	return unanswerable
}

func logStart(replica cluster.Replica) int64 {
	if replica.Partition == nil {
		return -1
	}
	start, _ := replica.Bounds()
	return start
}

// admitWrite makes its checks in Kafka's order. On an error, the write has the replica if that was found.
func (s *Server) admitWrite(
	ctx context.Context, from caller, request *kmsg.ProduceRequest, topic *metadata.Topic, sent kmsg.ProduceRequestTopicPartition, now time.Time,
) (write cluster.Write, err error) {
	if !hasPartition(topic, sent.Partition) {
		return write, kerr.UnknownTopicOrPartition
	}
	batch, err := protocol.SingleBatch(sent.Records, request.Version >= 7)
	tag, restoring := restoreTag(request)
	switch {
	case err != nil:
		return write, err
	case batch.IsTransactional() && request.TransactionID == nil:
		return write, protocol.Errorf(kerr.TransactionalIDAuthorizationFailed, "A transactional batch needs a transactional id.")
	case request.Acks != acksNone && request.Acks != acksLeader && request.Acks != acksAll:
		return write, kerr.InvalidRequiredAcks
	case metadata.IsInternal(topic.Name) && (!restoring || topic.Name != schemaTopic):
		return write, protocol.Errorf(kerr.InvalidTopicException, "Clients may not write to the internal topic %s.", topic.Name)
	case ctx.Err() != nil:
		return write, ctx.Err()
	}
	if write.Replica, err = s.member.Lead(ctx, topic, sent.Partition); err != nil {
		return write, err
	}
	write.RequireInSync, write.FromProducer = request.Acks == acksAll, true
	if restoring {
		return s.admitRestored(from, topic.Name, tag, write, batch)
	}
	rules := batchRules(write.Replica.Settings, now)
	write.Batch, err = rules.Admit(batch)
	return write, err
}

func batchRules(topic *settings.Topic, now time.Time) protocol.Rules {
	return protocol.Rules{
		MaxBatchBytes:          int(topic.MaxMessageBytes),
		MaxInflatedRecordBytes: int(topic.MaxDecompressedBytes),
		RequireKeys:            topic.Compact,
		Compression:            topic.Compression,
		LogAppendTime:          topic.LogAppendTime,
		NowMs:                  now.UnixMilli(),
		TimestampBeforeMaxMs:   topic.TimestampBeforeMaxMs,
		TimestampAfterMaxMs:    topic.TimestampAfterMaxMs,
	}
}

// A production is a Produce request whose batches are on their way to disk.
type production struct {
	server        *Server
	started       time.Time
	correlationID int32
	acks          int16
	deadline      time.Time
	appending     *cluster.Appending
	// accepted has an element for each of appending's writes.
	accepted     []acceptedWrite
	response     kmsg.ProduceResponse
	hints        leaderHints
	firstFailure error
	faultsNamed  int
}

type acceptedWrite struct {
	topic          *kmsg.ProduceResponseTopic
	answer         *kmsg.ProduceResponseTopicPartition
	logAppendTime  bool
	traffic        *topicTraffic
	records, bytes int32
}

func (p *production) topicRef(topic *kmsg.ProduceResponseTopic) topicRef {
	return topicRef{name: topic.Topic, id: topic.TopicID, byID: p.response.Version >= protocol.FirstVersionWithTopicIDs}
}

func (p *production) refuse(topic *kmsg.ProduceResponseTopic, answer *kmsg.ProduceResponseTopicPartition, err error) {
	if p.firstFailure == nil {
		p.firstFailure = err
	}
	answer.BaseOffset = -1
	answer.ErrorCode, answer.ErrorMessage = partitionErrorCode(err, p.response.Version >= 4), protocol.ErrorMessage(err)
	p.server.config.Metrics.ProduceErrors.WithLabelValues(kerr.TypedErrorForCode(answer.ErrorCode).Message).Inc()
	if records, ok := errors.AsType[*protocol.RecordsError](err); ok && p.faultsNamed < maxFaultsPerRequest {
		p.faultsNamed += len(records.Faults)
		for _, fault := range records.Faults {
			answer.ErrorRecords = append(answer.ErrorRecords,
				kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: fault.Index, ErrorMessage: &fault.Message})
		}
	}
	if p.response.Version >= 10 {
		answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = p.hints.find(partitionRef{p.topicRef(topic), answer.Partition}, answer.ErrorCode)
	}
}

// unanswerable returns a failure that only closing the connection can report.
func (p *production) unanswerable() error {
	if p.acks == acksNone {
		return p.firstFailure
	}
	return nil
}

func (p *production) ready() bool { return p.appending.Done() }

func (p *production) finish(ctx context.Context, out *output) error {
	if !p.ready() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, p.deadline)
		defer cancel()
	}
	for i, result := range p.appending.Wait(ctx) {
		write := p.accepted[i]
		write.answer.BaseOffset, write.answer.LogStartOffset = result.BaseOffset, result.LogStart
		if result.Err != nil {
			p.refuse(write.topic, write.answer, result.Err)
			continue
		}
		write.traffic.recordsIn.Add(int64(write.records))
		write.traffic.bytesIn.Add(int64(write.bytes))
		if write.logAppendTime {
			write.answer.LogAppendTime = result.MaxTimestamp
		}
	}
	p.server.apis[kmsg.Produce].observe(p.started)
	if p.acks == acksNone {
		return p.unanswerable()
	}
	for _, broker := range p.hints.brokers {
		p.response.Brokers = append(p.response.Brokers, kmsg.ProduceResponseBroker(broker))
	}
	out.add(p.correlationID, &p.response)
	return nil
}

package workload

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sillage-io/sillage/tests/chaos/history"
)

const (
	transactionTimeout = 10 * time.Second
	// shortTimeout is for the transactions that are meant to time out.
	shortTimeout = 700 * time.Millisecond
)

// A plan is how a producer means to end a transaction.
type plan int

const (
	commit plan = iota
	abort
	// commitFenced starts a successor, and then commits as the old producer.
	commitFenced
	// commitLate commits at about the time that the coordinator aborts.
	commitLate
	// abandon leaves the transaction open, and never uses its id again.
	abandon
)

// A transactorKind is a transactional producer that is played request by request.
type transactorKind struct {
	name    string
	classic bool
	pause   time.Duration
	// plans are played in a random order, over and over.
	plans []plan
}

var (
	busyPlans   = []plan{commit, commit, commit, commit, abort, abort, abort, commitFenced}
	sloppyPlans = []plan{commitLate, abandon}
	transactors = []transactorKind{
		{"txn-classic", true, 2 * sendInterval, busyPlans},
		{"txn-v2", false, 2 * sendInterval, busyPlans},
		{"txn-classic-sloppy", true, time.Second, sloppyPlans},
		{"txn-v2-sloppy", false, time.Second, sloppyPlans},
	}
	// tallied is the partition for which each transactor commits its count of transactions, as its own group's offset.
	tallied = plainPartitions[0]
)

func (k transactorKind) versions() *kversion.Versions {
	versions := kversion.Stable()
	if k.classic {
		for key, last := range map[kmsg.Key]int16{kmsg.Produce: 11, kmsg.AddPartitionsToTxn: 3, kmsg.TxnOffsetCommit: 4, kmsg.EndTxn: 4} {
			versions.SetMaxKeyVersion(key.Int16(), last)
		}
	}
	return versions
}

type transactor struct {
	*caller
	classic    bool
	begun, ids int
	identity
}

// An identity is what a producer knows of one transactional id.
type identity struct {
	id      string
	session *session
	timeout time.Duration
	// spoiled means that the session needs a new epoch before its next transaction.
	spoiled bool
	// initStrayed means that an InitProducerId may still arrive, and fence the producer at any time.
	initStrayed bool
	past        []pastTransaction
}

func (k transactorKind) run(a *actor) {
	t := &transactor{caller: a.newCaller(kgo.MaxVersions(k.versions())), classic: k.classic}
	defer t.client.Close()
	t.changeID()
	for order := []int(nil); ; {
		next := commit
		if !a.owes() {
			if len(order) == 0 {
				order = a.random.Perm(len(k.plans))
			}
			next, order = k.plans[order[0]], order[1:]
		}
		if t.transact(next); !a.crew.rest(k.pause) {
			return
		}
	}
}

func (t *transactor) changeID() {
	t.ids++
	t.identity = identity{id: fmt.Sprintf("%s-id%d", t.name, t.ids)}
}

// init takes the next epoch, in the name of current unless that is nil.
func (t *transactor) init(timeout time.Duration, current *session) bool {
	s, r := t.initProducer(toTransactional(t.id), new(t.id), timeout, current)
	t.session, t.timeout, t.spoiled, t.initStrayed = s, timeout, false, t.initStrayed || r.strayed
	return s != nil
}

// passed notes a step's result, and reports whether it succeeded. The classic protocol lets a stray
// request join or end the next transaction, so only a new epoch makes that one's outcome certain.
func (t *transactor) passed(r result) bool {
	t.spoiled = t.spoiled || t.classic && (r.strayed || r.err != nil)
	return r.err == nil
}

func (t *transactor) transact(p plan) {
	timeout, began := transactionTimeout, t.now()
	if p == commitLate || p == abandon {
		timeout = shortTimeout
	}
	if (t.session == nil || t.spoiled || t.timeout != timeout) && !t.init(timeout, t.session) {
		return
	}
	t.begun++
	s := t.session
	noted := history.Transaction{ID: fmt.Sprintf("%s#%d", t.name, t.begun), ProducerID: s.id, ProducerEpoch: s.epoch, Ending: history.Aborted}
	defer t.noteTransaction(&noted)
	batches, complete := t.fill(&noted)
	if !complete && (p != abandon || len(batches) == 0) {
		p = abort
	}
	switch p {
	case abandon:
		noted.Abandoned = true
		t.changeID()
		return
	case commitFenced:
		noted.Fenced = t.init(timeout, nil)
	case commitLate:
		t.crew.rest(shortTimeout + time.Duration(t.random.Int64N(int64(shortTimeout/2))))
	}
	if t.end(s, &noted, p != abort); noted.Ending == history.Committed {
		t.succeeded(began)
	}
	t.past = keepLast(append(t.past, pastTransaction{id: noted.ID, session: s, commit: p != abort, batches: batches}), 4)
}

func (a *actor) noteTransaction(t *history.Transaction) {
	a.locked(func() { a.history.Transactions = append(a.history.Transactions, t) })
}

// spread picks a transaction's partitions. The first keeps its records, so that the outcome can always be read.
func (a *actor) spread() []history.Partition {
	return []history.Partition{pick(a, plainPartitions), pick(a, allPartitions), pick(a, allPartitions)}[:2+a.random.IntN(2)]
}

// fill writes a transaction's records and offset, and reports whether all were acknowledged.
func (t *transactor) fill(noted *history.Transaction) (batches []batch, complete bool) {
	for i, p := range t.spread() {
		if t.classic && !t.passed(t.addPartition(p)) {
			return batches, false
		}
		b := t.newBatch(t.session, p, noted.ID)
		if !t.passed(t.produce(b)) {
			return batches, false
		}
		if batches = append(batches, b); t.oneIn(6) && !t.passed(t.produce(b)) {
			return batches, false
		}
		if i == 0 && t.oneIn(2) {
			t.sendDelayed(noted)
		}
	}
	return batches, t.oneIn(2) || t.commitTally(noted.ID)
}

func (t *transactor) addPartition(p history.Partition) result {
	request := &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: t.id, ProducerID: t.session.id, ProducerEpoch: t.session.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: p.Topic, Partitions: []int32{p.Index}}},
	}
	_, r := insist(t.caller, toTransactional(t.id), request, func(response *kmsg.AddPartitionsToTxnResponse) int16 {
		return response.Topics[0].Partitions[0].ErrorCode
	})
	return r
}

func (t *transactor) commitTally(transaction string) bool {
	s, group := t.session, t.name
	if t.classic {
		request := &kmsg.AddOffsetsToTxnRequest{TransactionalID: t.id, ProducerID: s.id, ProducerEpoch: s.epoch, Group: group}
		if _, r := insist(t.caller, toTransactional(t.id), request, func(response *kmsg.AddOffsetsToTxnResponse) int16 { return response.ErrorCode }); !t.passed(r) {
			return false
		}
	}
	noted := history.Commit{Group: group, Partition: tallied, Offset: int64(t.begun), Transaction: transaction, Span: history.Span{Began: t.now()}}
	request := &kmsg.TxnOffsetCommitRequest{
		TransactionalID: t.id, ProducerID: s.id, ProducerEpoch: s.epoch, Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: tallied.Topic, TopicID: t.topicIDs[tallied.Topic], Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Partition: tallied.Index, Offset: noted.Offset, LeaderEpoch: -1},
		}}},
	}
	_, r := insist(t.caller, toGroup(group), request, func(response *kmsg.TxnOffsetCommitResponse) int16 {
		return response.Topics[0].Partitions[0].ErrorCode
	})
	t.noteCommit(noted, r)
	return t.passed(r)
}

func (s *session) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: *s.transactionalID, ProducerID: s.id, ProducerEpoch: s.epoch, Commit: commit}
}

func endCode(response *kmsg.EndTxnResponse) int16 { return response.ErrorCode }

func (t *transactor) end(s *session, noted *history.Transaction, commit bool) {
	asked := t.now()
	response, r := insist(t.caller, toTransactional(t.id), s.endRequest(commit), endCode)
	if noted.Error = errorText(r.err); commit {
		noted.CommitAsked, noted.Ending = asked, t.endingOf(r)
	}
	switch {
	case s != t.session:
	case !t.passed(r):
		t.spoiled = true
	case !t.classic:
		t.session = newSession(s.transactionalID, response.ProducerID, response.ProducerEpoch)
	}
}

// endingOf judges the answer to a commit. A coordinator must recognise the retry of one that it has made,
// so a refusal is final even after a lost answer, unless an InitProducerId can have come between the two.
func (t *transactor) endingOf(r result) history.Ending {
	switch {
	case r.err == nil:
		return history.Committed
	case isRefusal(r.err) && (!r.strayed || !t.initStrayed || errors.Is(r.err, kerr.InvalidTxnState)):
		return history.Refused
	}
	return history.InDoubt
}

// A pastTransaction is one whose requests the network may deliver late.
type pastTransaction struct {
	id      string
	session *session
	commit  bool
	batches []batch
}

// sendDelayed delivers requests of an earlier transaction into the open one. Both protocols promise to
// refuse those of an earlier epoch: in version 2 that is any, in the classic protocol those before a restart.
func (t *transactor) sendDelayed(open *history.Transaction) {
	earlier := slices.DeleteFunc(slices.Clone(t.past), func(past pastTransaction) bool {
		return past.session.id != open.ProducerID || past.session.epoch >= open.ProducerEpoch
	})
	if len(earlier) == 0 {
		return
	}
	past := pick(t.actor, keepLast(earlier, 2))
	if coordinator, knows := t.coordinatorKnowing(open); knows {
		_, err := once(t.caller, coordinator, past.session.endRequest(past.commit), endCode)
		open.DelayedEnds = append(open.DelayedEnds, history.DelayedEnd{Epoch: past.session.epoch, Commit: past.commit, Outcome: resultOf(err).outcome()})
	}
	if len(past.batches) > 0 && t.oneIn(2) {
		t.produce(pick(t.actor, past.batches))
		return
	}
	p := pick(t.actor, allPartitions)
	unsent := t.newBatch(past.session, p, past.id)
	past.session.sequences[p] -= int32(len(unsent.writes)) // The next one must not be refused for a mere gap.
	t.locked(func() {
		for _, w := range unsent.writes {
			w.Delayed = true
		}
	})
	t.produce(unsent)
}

// coordinatorKnowing finds a broker that has the transaction as open. A deposed one, which
// has never heard of it, may rightly take an earlier EndTxn for a retry.
func (t *transactor) coordinatorKnowing(open *history.Transaction) (route, bool) {
	to := toTransactional(t.id)
	response, err := once(t.caller, to, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{t.id}},
		func(response *kmsg.DescribeTransactionsResponse) int16 {
			return response.TransactionStates[0].ErrorCode
		})
	if err != nil {
		return nil, false
	}
	state := response.TransactionStates[0]
	return toBroker(t.routes[to]), state.State == "Ongoing" && state.ProducerEpoch == open.ProducerEpoch
}

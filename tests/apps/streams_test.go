//go:build apps

package apps

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const streamsApplication = "order-streams"

func TestStreamsIsExactThroughKills(t *testing.T) {
	onOneAndThree(t, func(w *world) {
		w.createTopics(3, "orders", "payments", "counts", "paid")
		classpath := w.compile(w.kafkaClasspath(), "OrderStreams") + ":" + w.kafkaClasspath()
		app := w.startJava("the application", classpath, "OrderStreams", w.propertiesFile(map[string]string{
			"application.id":       streamsApplication,
			"bootstrap.servers":    w.bootstrap(),
			"state.dir":            w.TempDir(),
			"processing.guarantee": "exactly_once_v2",
			// With no cache, each order gives one update of its count, so a repeat or a loss shows.
			"statestore.cache.max.bytes": "0",
			"commit.interval.ms":         "500",
			// A restart then does not wait for the killed member's session to end.
			"group.instance.id": "only",
			// State is restored from changelogs that have been compacted.
			"topic.segment.ms":                "1000",
			"topic.min.cleanable.dirty.ratio": "0.01",
		}))
		shop := openShop(w)
		awaitResults := func() { w.Helper(); awaitCommittedResults(w, shop) }
		awaitResults()

		for _, broker := range w.cluster.Brokers {
			w.crash(broker, awaitResults)
			awaitResults()
		}
		killInTransaction(w, shop, app)
		app.launch()
		awaitResults()

		w.check(shop.close())
		w.eventually("all input is processed", func() error { return w.caughtUp(streamsApplication, "orders", "payments") })
		w.eventually("all counts are out", func() error {
			if got, want := w.committedValues("counts").count(), shop.counts.count(); got < want {
				return fmt.Errorf("%d of %d", got, want)
			}
			return nil
		})
		app.stop()
		w.check(errors.Join(w.committedValues("counts").differenceFrom(shop.counts), w.committedValues("paid").differenceFrom(shop.paid)))
		aborted := len(w.read("paid", kgo.ReadUncommitted())) - shop.paid.count()
		w.Logf("%d counts and %d joins are exact; %d more joins were aborted", shop.counts.count(), shop.paid.count(), aborted)
		if aborted == 0 {
			w.Error("no result was aborted, so the kills proved nothing")
		}
	})
}

// awaitCommittedResults returns when both outputs are committed past where they ended at the call.
func awaitCommittedResults(w *world, shop *shop) {
	w.Helper()
	for _, topic := range []string{"counts", "paid"} {
		before := int64(-1)
		w.eventually("more is committed to "+topic, func() error {
			if before < 0 {
				end, err := w.total(w.admin.ListEndOffsets, topic)
				if err != nil {
					return err
				}
				before = end
				shop.keepTrading()
			}
			// An abort adds only a marker to each partition.
			stable, err := w.total(w.admin.ListCommittedOffsets, topic)
			if err == nil && stable < before+50 {
				err = fmt.Errorf("it is stable up to %d, and ended at %d", stable, before)
			}
			return err
		})
	}
}

// killInTransaction freezes the application until it is caught with results that it has not begun to commit.
func killInTransaction(w *world, shop *shop, app *process) {
	w.Helper()
	w.eventually("the application is caught in a transaction", func() error {
		shop.keepTrading()
		app.signal(syscall.SIGSTOP)
		time.Sleep(100 * time.Millisecond) // for requests under way
		stable, err := w.total(w.admin.ListCommittedOffsets, "paid")
		end, endErr := w.total(w.admin.ListEndOffsets, "paid")
		open, listErr := w.admin.ListTransactions(w.Context(), nil, []string{"Ongoing"})
		if err = errors.Join(err, endErr, listErr); err == nil && (stable == end || len(open) == 0) {
			err = errors.New("no transaction is open")
		}
		if err != nil {
			app.signal(syscall.SIGCONT)
		}
		return err
	})
	app.kill()
}

// A shop produces orders and payments, and works out what the application must make of them.
type shop struct {
	counts, paid valuesByKey
	close        func() error
	ordersDue    atomic.Int64
}

// keepTrading asks for some seconds of orders. They are rationed, or a slow machine would never catch up.
func (s *shop) keepTrading() { s.ordersDue.Store(600) }

func openShop(w *world) *shop {
	ctx, cancel := context.WithCancel(w.Context())
	s, client, done := &shop{counts: valuesByKey{}, paid: valuesByKey{}}, w.newClient(kgo.UnknownTopicRetries(-1)), make(chan error, 1)
	go func() { done <- s.trade(ctx, client) }()
	s.close = func() error {
		cancel()
		select {
		case err := <-done:
			return err
		case <-time.After(patience):
			return errors.New("the last orders were not acknowledged")
		}
	}
	w.Cleanup(client.Close)
	return s
}

func (s *shop) trade(ctx context.Context, client *kgo.Client) (err error) {
	const ordersAtOnce, customers = 10, 7
	opening := time.Now().Add(-time.Hour).Truncate(time.Second)
	for order := 0; ctx.Err() == nil && err == nil; time.Sleep(50 * time.Millisecond) {
		if s.ordersDue.Add(-ordersAtOnce) < 0 {
			continue
		}
		var records []*kgo.Record
		for range ordersAtOnce {
			order++
			id, customer, amount := fmt.Sprint("order", order), fmt.Sprint("customer", order%customers), fmt.Sprint(order*3)
			at := opening.Add(time.Duration(order) * 10 * time.Millisecond)
			records = append(records, &kgo.Record{Topic: "orders", Key: []byte(id), Value: []byte(customer), Timestamp: at})
			window := fmt.Sprintf("%s@%d", customer, at.Truncate(time.Second).UnixMilli())
			s.counts[window] = append(s.counts[window], fmt.Sprint(len(s.counts[window])+1))

			// A third of the payments are outside the join's window.
			delay := time.Duration(order%3) * 700 * time.Millisecond
			records = append(records, &kgo.Record{Topic: "payments", Key: []byte(id), Value: []byte(amount), Timestamp: at.Add(delay)})
			if delay <= time.Second {
				s.paid[id] = []string{customer + ":" + amount}
			}
		}
		err = client.ProduceSync(context.WithoutCancel(ctx), records...).FirstErr()
	}
	return err
}

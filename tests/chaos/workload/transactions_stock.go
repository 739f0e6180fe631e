package workload

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/chaos/history"
)

// transactWithStockClient runs transactions as an application would, and starts a new client after any error.
func (a *actor) transactWithStockClient() {
	for begun := 0; a.crew.rest(backoff); {
		ctx, cancel := context.WithCancel(a.crew.ctx)
		client := a.newClient(ctx, kgo.TransactionalID(a.name), kgo.TransactionTimeout(transactionTimeout))
		var err error
		for err == nil && a.crew.rest(2*sendInterval) {
			begun++
			if err = a.transactOnce(ctx, client, fmt.Sprintf("%s#%d", a.name, begun)); err != nil {
				a.setback(err)
			}
		}
		cancel()
		client.Close()
	}
}

func (a *actor) transactOnce(ctx context.Context, client *kgo.Client, id string) (err error) {
	began := a.now()
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	noted := history.Transaction{ID: id, Ending: history.Aborted}
	defer a.noteTransaction(&noted)
	if noted.ProducerID, noted.ProducerEpoch, err = client.ProducerID(ctx); err != nil {
		return err
	}
	partitions := a.spread()
	answers := make(chan error, len(partitions))
	for _, p := range partitions {
		a.produceWith(ctx, client, p, id, func(_ *history.Write, err error) { answers <- err })
	}
	for range partitions {
		err = cmp.Or(err, <-answers)
	}
	if err != nil {
		return err
	}
	if a.oneIn(3) {
		return client.EndTransaction(ctx, kgo.TryAbort)
	}
	// The client retries unseen, so no error proves that it did not commit.
	noted.Ending, noted.CommitAsked = history.InDoubt, a.now()
	if err = client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		noted.Error = err.Error()
		return err
	}
	noted.Ending = history.Committed
	a.succeeded(began)
	return nil
}

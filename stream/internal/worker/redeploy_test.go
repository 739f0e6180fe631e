package worker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/stream"
)

func TestARedeployKeepsTheStateOfTheStepsThatStay(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	extra, folder := r.job+"-extra", stream.StateDir(t.TempDir())
	withExtra := func() *stream.Pipeline {
		p, words := r.words()
		keyed := stream.KeyBy(words.Filter(func(word string) bool { return word != "" }), "by-word", same)
		count(keyed, "extra").To(extra, stream.String())
		count(keyed, "count").To(r.out, stream.String())
		return p
	}
	for _, p := range []*stream.Pipeline{r.counter(), withExtra(), withExtra(), r.counter(), withExtra()} {
		w := r.start(p, folder)
		r.send(1, "a")
		r.wantCounts()
		w.stop()
	}
	r.want(extra, "a=1", "a=2", "a=1") // removing it forgot its state
}

func TestANewVersionWaitsForTheOldOneToStop(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	old := r.start(r.counter())
	r.send(1, "a")
	r.wantCounts()

	p, words := r.words()
	counts := count(stream.KeyBy(words, "by-word", same), "count")
	counts.To(r.out, stream.String())
	count(stream.KeyBy(counts, "by-count", same), "again").To(r.job+"-again", stream.String())
	next := r.start(p)
	next.awaitState("waiting")
	r.send(1, "a")
	r.wantCounts()
	old.stop()
	r.send(1, "a")
	r.wantCounts()
	r.want(r.job+"-again", "a=3=1")
}

func TestAChangeThatWouldMisreadStateIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	w := r.start(r.counter())
	r.send(1, "a")
	r.wantCounts()
	w.stop()
	for want, build := range map[string]func(stream.Stream[string]) stream.Stream[string]{
		`repartition "by-word": values was "bytes", and is "json"`: func(words stream.Stream[string]) stream.Stream[string] {
			return count(stream.KeyBy(words, "by-word", same, stream.WithCodec(stream.JSON[string]())), "count")
		},
		"has 2 partitions, and cannot change to 3": func(words stream.Stream[string]) stream.Stream[string] {
			return count(stream.KeyBy(words, "by-word", same, stream.Parallelism(3)), "count")
		},
		"had its keys from repartition:by-word, and would have them from repartition:by-other": func(words stream.Stream[string]) stream.Stream[string] {
			return count(stream.KeyBy(words, "by-other", strings.ToUpper), "count")
		},
		"in different stages, and are now in one": func(words stream.Stream[string]) stream.Stream[string] {
			return count(stream.KeyBy(words, "by-word", same, stream.AlreadyPartitioned()), "count")
		},
		"in one stage, and now have a repartition between them": func(words stream.Stream[string]) stream.Stream[string] {
			return count(stream.KeyBy(stream.KeyBy(words, "by-word", same).Stream(), "again", same), "count")
		},
		`table "count" was a process`: func(words stream.Stream[string]) stream.Stream[string] {
			return stream.KeyBy(words, "by-word", same).Table("count").Changes().Stream()
		},
	} {
		p, words := r.words()
		build(words).To(r.out, stream.String())
		err := r.run(p)
		if r.wantError(err, want); !errors.Is(err, stream.ErrIncompatible) {
			t.Errorf("%v is not ErrIncompatible", err)
		}
	}
	r.wantError(r.run(r.counter(), stream.Bounded()), "Bounded was false")

	w = r.start(r.counter())
	r.send(1, "a")
	r.wantCounts()
	w.stop()
	_, err := r.admin.DeleteTopic(t.Context(), r.in)
	r.must(err)
	r.await("the topic is made again", func() bool {
		_, err := r.admin.CreateTopic(t.Context(), 2, -1, nil, r.in)
		return err == nil
	})
	r.client = r.newClient()
	r.send(1, "a")
	r.wantError(r.run(r.counter()), "was deleted and created again")
}

func TestARepartitionGoesOnlyOnceItHasBeenRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	through := func(failure error) *stream.Pipeline {
		p, words := r.words()
		spread := words.Rebalance("spread")
		spread.To(r.out, stream.String())
		spread.ToSink("sink", stream.SinkFunc[string](func(context.Context, []stream.Record[string]) error { return failure }))
		return p
	}
	direct, words := r.words()
	words.To(r.out, stream.String())

	r.send(1, "a")
	r.wantError(r.run(through(errors.New("broken"))), "broken")
	r.wantError(r.run(direct), "repartition:spread is gone, but has records that were not processed")
	w := r.start(through(nil))
	r.want(r.out, "a")
	w.stop()
	r.start(direct)
	r.send(1, "b")
	r.want(r.out, "a", "b")
	want := []string{r.job + ".changelog.1-0", r.job + ".manifest"}
	r.await(fmt.Sprint("the job's topics are ", want), func() bool { return slices.Equal(r.topics(), want) })
}

func TestASourceCanGainPartitionsUnlessThatMovesKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	local := stream.New(r.job + "-local")
	count(stream.KeyBy(stream.From(local, r.in, stream.String()), "by-word", same, stream.AlreadyPartitioned()), "count")
	refused := r.start(local, shortSession)
	r.start(r.counter(), shortSession)
	r.send(2, "a")
	r.wantCounts()

	_, err := r.admin.UpdatePartitions(t.Context(), 3, r.in)
	r.must(err)
	r.wantError(refused.Wait(), "went from 1 to 3 partitions")
	r.partitions, r.client = 3, r.newClient()
	r.send(6, "a")
	r.wantCounts()
}

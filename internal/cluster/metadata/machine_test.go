package metadata

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/storage"
)

func (w *world) dump(image *Image) string {
	groups := map[string]settings.Values{}
	for id := range image.ConfiguredGroups() {
		groups[id] = image.GroupConfigs(id)
	}
	text, err := json.Marshal([]any{image.Cluster, groups, image.Brokers(), image.Shards(), slices.Collect(image.Topics()), sortedACLs(image)})
	w.equal("encoding", err, nil)
	return string(text)
}

func newTable(t *testing.T) storage.Table {
	folder, err := storage.OpenFolder(storage.OS(), t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = folder.Close() })
	return folder.Table("metadata")
}

// editAtRandom ignores refusals, which leave the draft as it was.
func editAtRandom(d *Draft, random *rand.Rand) {
	name, id := fmt.Sprint("t", random.IntN(5)), int32(1+random.IntN(5))
	switch random.IntN(10) {
	case 0:
		_ = d.EditACLs([]acl.Edit{{Binding: topicACL(name, acl.Operation(id+1)), Remove: random.IntN(3) == 0}})
	case 1:
		_, _ = d.CreateTopic(TopicSpec{Name: name, Partitions: id, ReplicationFactor: int16(random.IntN(3))})
	case 2:
		_ = d.DeleteTopic(name)
	case 3:
		_ = d.GrowTopic(name, id+2, nil)
	case 4:
		_ = d.SetTopicConfigs(name, settings.Values{"retention.ms": fmt.Sprint(id)})
		_ = d.SetGroupConfigs(name, []settings.Values{nil, {"share.delivery.count.limit": fmt.Sprint(id)}}[id%2])
		d.SetFeature(name, int16(id))
	case 5:
		_ = d.Reassign(name, 0, []int32{id})
	case 6:
		_ = d.Register(registration(id, name))
	case 7:
		d.SetBrokerConfigs(id, settings.Values{"log.retention.ms": fmt.Sprint(d.ReserveProducerIDs(10))})
	case 8:
		for _, shard := range d.EmptyShards() {
			d.RemoveShard(shard.ID)
		}
	case 9:
		for _, moving := range slices.Collect(d.Image().Moves()) {
			d.FinishMove(moving, id)
		}
	}
}

func TestEntriesAndCheckpointsCarryEveryChange(t *testing.T) {
	w, table, random := newWorld(t, ""), newTable(t), rand.New(rand.NewPCG(1, 2))
	w.table = table
	for step := range 500 {
		base, draft := w.Image(), w.draft()
		before := w.dump(base)
		for range 1 + random.IntN(4) {
			editAtRandom(draft, random)
		}
		w.equal("the image that was drafted from", w.dump(base), before)
		conflict, err := w.Apply(0, draft.Entry())
		w.equal("applying", []any{conflict, err}, []any{nil, nil})
		w.equal("the applied image", w.dump(w.Image()), w.dump(draft.Image()))
		if step%25 != 0 {
			continue
		}
		write, err := w.Capture()
		batch, restarted := table.NewBatch(), NewMachine(table, func() {})
		w.equal("checkpoint", errors.Join(err, write(batch), batch.Commit(), restarted.Load()), nil)
		w.equal("the loaded image", w.dump(restarted.Image()), w.dump(w.Image()))
		for topic := range restarted.Image().Topics() {
			w.equal("found by id", restarted.Image().TopicByID(topic.ID) == topic, true)
		}
	}
}

func TestOnlyOneOfTwoRivalDraftsIsApplied(t *testing.T) {
	w := newWorld(t, "")
	winner, loser := w.draft(), w.draft()
	winner.ReserveProducerIDs(10)
	loser.ReserveProducerIDs(20)
	for i, draft := range []*Draft{winner, loser, winner} {
		result, _ := w.Apply(0, draft.Entry())
		w.equal("result", result, []error{nil, errConflict, errConflict}[i])
	}
	w.equal("ids taken", w.Image().NextProducerID, 10)
	for range rememberedChanges {
		w.equal("the winner's outcome", fmt.Sprint(winner.Outcome(w.Image())), "true true")
		w.equal("the loser's outcome", fmt.Sprint(loser.Outcome(w.Image())), "false true")
		w.do(func(d *Draft) { d.ReserveProducerIDs(1) })
	}
	w.equal("a forgotten outcome", fmt.Sprint(winner.Outcome(w.Image())), "false false")
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	w := newWorld(t, "")
	before, newer := w.Image(), w.draft().Entry()
	newer[0] = formatVersion + 1
	w.table = newTable(t)
	w.equal("storing", w.table.Put("cluster", newer), nil)
	_, applying := w.Apply(0, newer)
	for _, err := range []error{applying, CheckEntry(newer), w.Load()} {
		w.equal(fmt.Sprint(err), errors.Is(err, storage.ErrNewerFormat), true)
	}
	w.equal("the same image", w.Image() == before, true)
}

func FuzzEntry(f *testing.F) {
	conditions := new(world)
	draft, random := NewDraft(emptyImage(), conditions), rand.New(rand.NewPCG(3, 4))
	for range 8 {
		f.Add(draft.Entry())
		for range 3 {
			editAtRandom(draft, random)
		}
	}
	f.Add([]byte("\x01" + `{"cluster":{},"topics":{"a":null,"b":{}},"shards":{"1":{}},"brokers":{"1":null}}`))
	f.Fuzz(func(t *testing.T, entry []byte) {
		machine := NewMachine(storage.Table{}, func() {})
		before := machine.Image()
		conflict, err := machine.Apply(0, entry)
		if checked := CheckEntry(entry); (checked == nil) != (err == nil) {
			t.Fatalf("checking gave %v, and applying %v", checked, err)
		}
		if changed := machine.Image() != before; changed != (conflict == nil && err == nil) {
			t.Fatalf("changed: %v, with %v and %v", changed, conflict, err)
		}
	})
}

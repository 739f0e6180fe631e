package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/tests/harness"
)

// flipText flips a bit in the last place where a file holds text.
func (f folder) flipText(path, text string) {
	f.Helper()
	data, err := os.ReadFile(path)
	f.check(err)
	f.flip(path, strings.LastIndex(string(data), text))
}

func (c cli) refusesToStart(broker *harness.Broker, mentions ...string) {
	c.Helper()
	c.check(broker.Launch())
	if broker.AwaitExit() == nil {
		c.Fatal("the broker stopped without an error")
	}
	c.contains(broker.Log(), mentions...)
}

func TestASingleBrokerWithADamagedJournalOrDatabase(t *testing.T) {
	c, broker := withOwnBroker(t, harness.Options{})
	f := folder{cli{t, ""}, broker.DataDir}
	values := func() string {
		return strings.Join(strings.Fields(c.run("consume", "orders", "--from", "start", "--until", "end")), "")
	}
	c.run("topic", "create", "orders", "-c", "retention.ms=-1")
	c.store("orders", 0, "ab")

	// After a stop, the checkpoint covers the whole journal.
	c.check(broker.Stop())
	c.check(os.Truncate(f.find("shards/1/journal/*.journal"), 5000))
	c.check(broker.Restart())
	c.contains(broker.Log(), "nothing is lost")
	c.equal(values(), "ab")

	c.store("orders", 0, "c")
	c.feed("the last write\n", "produce", "orders").exits(0)
	c.eventually("the record to reach its segment", func() bool {
		data, _ := os.ReadFile(f.find("shards/1/state/*/*.log"))
		return strings.Contains(string(data), "the last write")
	})
	c.check(broker.Kill())
	journal := f.find("shards/1/journal/*.journal")
	if checkpointed := f.rows("end_offset", "--topic", "orders"); checkpointed != "4" { // On a slow machine, a checkpoint may have come.
		f.flipText(journal, "the last write")
		c.refusesToStart(broker, journal, fmt.Sprintf("orders/0 from offset %s on", checkpointed), "broker log repair")
		before := f.fingerprint()
		c.contains(f.log("verify").exits(1), journal, "were synced")
		c.contains(f.log("repair", "--dry-run").exits(1), journal, "at risk: orders/0")
		c.equal(f.fingerprint(), before)
		c.contains(f.log("repair").exits(1), "--accept-data-loss")
		c.contains(f.log("repair", "--accept-data-loss").exits(0), "orders/0 from offset 3 on", "give up offsets 3 to 3")
		aside := folder{f.cli, f.find("damaged/journal-1-*")}
		aside.find("journal/*.journal")
		c.contains(aside.rows("offset,value", "records", "--without-database"), "3,the last write")
		f.log("verify").exits(0)
		c.check(broker.Restart())
		c.equal(values(), "abc")
	} else {
		c.check(broker.Restart())
	}
	c.store("orders", 0, "d")
	want := values()

	c.check(broker.Stop())
	f.flip(filepath.Join(f.dir, "sillage.format"), 20)
	logs, err := filepath.Glob(filepath.Join(f.dir, "pebble/*.log"))
	c.check(err)
	c.check(os.Truncate(slices.Max(logs), 10))
	c.refusesToStart(broker, "sillage.format is not a valid format file")
	c.contains(f.log("repair").exits(1), "write it anew", "has lost its last commits", "--accept-data-loss")
	c.refusesToStart(broker, "has lost its last commits")
	c.contains(f.log("verify").exits(1), "has lost its last commits")
	f.log("repair", "--accept-data-loss").exits(0)
	c.check(broker.Restart())
	c.equal(values(), want)

	c.check(broker.Stop())
	table := f.find("pebble/*.sst")
	f.flip(table, 20)
	c.refusesToStart(broker, filepath.Base(table), "--without-database")
	c.contains(f.log("repair", "--accept-data-loss").exits(1), "it cannot be rebuilt")
	c.contains(f.rows("value", "records", "--without-database"), "a b c", "d")
}

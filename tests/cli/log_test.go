package cli_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// folder runs the offline commands on a broker's data.
type folder struct {
	cli
	dir string
}

func (f folder) log(args ...string) *process {
	return f.feed("", append(append([]string{"log"}, args...), "--data-dir", f.dir)...)
}

// rows returns some fields of a dump's rows, as in "a,b c,d".
func (f folder) rows(fields string, args ...string) string {
	f.Helper()
	var rows []string
	for line := range strings.Lines(f.log(append([]string{"dump", "--format", "json"}, args...)...).exits(0)) {
		var row map[string]any
		f.check(json.Unmarshal([]byte(line), &row))
		var cells []string
		for field := range strings.SplitSeq(fields, ",") {
			cells = append(cells, fmt.Sprint(row[field]))
		}
		rows = append(rows, strings.Join(cells, ","))
	}
	return strings.Join(rows, " ")
}

func (f folder) fingerprint() string {
	sum := sha256.New()
	f.check(filepath.WalkDir(f.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			_, err = fmt.Fprintln(sum, path, info.Size(), info.ModTime().UnixNano())
		}
		return err
	}))
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func (f folder) flip(path string, position int) {
	f.Helper()
	data, err := os.ReadFile(path)
	f.check(err)
	data[position] ^= 1
	f.check(os.WriteFile(path, data, 0o600))
}

func (f folder) find(pattern string) string {
	f.Helper()
	paths, err := filepath.Glob(filepath.Join(f.dir, pattern))
	if f.check(err); len(paths) == 0 {
		f.Fatalf("no file matches %s", pattern)
	}
	return paths[len(paths)-1]
}

func TestLogCommands(t *testing.T) {
	c, broker := withOwnBroker(t, harness.Options{})
	f := folder{cli{t, ""}, broker.DataDir}
	c.run("topic", "create", "orders", "-p", "2", "-c", "retention.ms=-1")
	for _, letters := range []string{"ab", "c", "de"} {
		c.store("orders", 0, letters)
	}
	aborter := c.kafka(kgo.TransactionalID("aborter"))
	c.check(aborter.BeginTransaction())
	c.check(aborter.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Partition: 1, Key: []byte{0xff}, Value: []byte("\x1b[2J")}).FirstErr())
	c.check(aborter.EndTransaction(t.Context(), kgo.TryAbort))
	c.eventually("the marker", func() bool {
		return strings.Count(c.run("topic", "describe", "orders", "--format", "json"), `"end_offset":2`) == 1
	})
	f.log("verify").exits(1, "in use by another broker", "stop that broker first")
	c.check(broker.Stop())

	before := f.fingerprint()
	c.contains(f.log("verify", "--topic", "orders").exits(0), "2 partitions, with 6 sound records in 2 segments", "No damage was found.")
	c.equal(f.rows("partition,state,start_offset,end_offset", "--topic", "orders"), "0,online,0,5 1,online,0,2")
	c.equal(f.rows("offset,value", "records", "--topic", "orders", "--partition", "0", "--from", "1", "--until", "4"), "1,b 2,c 3,d")
	c.equal(f.rows("key,key_encoding", "records", "--topic", "orders", "--partition", "1"), "/w==,base64")
	c.contains(f.log("dump", "records", "--topic", "orders").exits(0), `\x1b[2J`)
	c.equal(f.rows("kind,first_offset", "batches", "--topic", "orders", "--partition", "1"), "transactional,0 abort,1")
	c.equal(f.rows("partition,first_offset,marker_offset", "aborts"), "1,0,1")
	c.equal(f.rows("transaction_start", "producers", "--topic", "orders", "--partition", "1"), "<nil>")
	c.contains(f.rows("shard,partitions", "shards"), "0,0 1,")
	c.contains(f.rows("kind,topic,checkpointed", "journal"), "metadata,<nil>,true", "open,orders,true", "write,orders,true")
	f.log("dump", "--topic", "order").exits(1, `did you mean "orders"?`)
	f.log("dump", "everything").exits(2, "choose one of")
	folder{f.cli, t.TempDir()}.log("verify").exits(1, "holds no broker's data")
	c.equal(f.fingerprint(), before)

	var position int
	_, err := fmt.Sscan(f.rows("position", "batches", "--topic", "orders", "--partition", "0", "--from", "2", "--until", "3"), &position)
	c.check(err)
	segment := f.rows("path", "segments", "--topic", "orders", "--partition", "0")
	f.flip(segment, position+65)
	c.contains(f.log("verify").exits(1, "damaged in 1 place"), segment, fmt.Sprintf("orders/0, offsets 2 to 2, at byte %d: a batch fails its checksum", position))
	c.contains(f.log("verify", "--format", "json").exits(1), `"topic":"orders","partition":0,"first_offset":2,"last_offset":2`)
	c.equal(strings.Count(f.log("dump", "records", "--topic", "orders", "--partition", "0", "--format", "json").exits(1, "offsets 2 to 2"), "\n"), 4)
	f.flip(segment, position+65)

	journal := f.find("shards/1/journal/*.journal")
	f.flip(journal, 4096+40)
	c.contains(f.log("verify").exits(1), journal, "the write at byte 4096 is not whole")
	f.flip(journal, 4096+40)
	c.check(os.Rename(filepath.Join(f.dir, "shards/1"), filepath.Join(f.dir, "aside")))
	c.contains(f.log("verify").exits(1), "is gone", "orders/1, offsets 0 to 1, at byte 0: the file is missing")
	c.check(os.Rename(filepath.Join(f.dir, "aside"), filepath.Join(f.dir, "shards/1")))

	c.check(broker.Restart())
	c.run("topic", "create", "late", "-c", "retention.ms=-1")
	c.store("late", 0, "x")
	c.check(broker.Kill())
	before = f.fingerprint()
	c.contains(f.log("verify").exits(0), "No damage was found.")
	c.contains(f.rows("kind,topic,records", "journal", "--topic", "late"), "write,late,1")
	c.equal(f.fingerprint(), before)

	table := f.find("pebble/*.sst")
	f.flip(table, 20)
	f.log("verify").exits(1, "stored data is damaged", filepath.Base(table))
}

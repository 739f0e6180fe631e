//go:build apps && recipes

package apps

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// postgres is a server of the test's own, from Debian's package.
type postgres struct {
	w         *world
	bin, port string
}

func (w *world) startPostgres() postgres {
	w.Helper()
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(installed) == 0 {
		w.Fatal("this needs Debian's package postgresql")
	}
	addr, err := harness.FreeAddr()
	w.check(err)
	p := postgres{w: w, bin: filepath.Dir(installed[len(installed)-1])}
	_, p.port, _ = net.SplitHostPort(addr)
	// PostgreSQL refuses to run as root, and no other user can reach the test's own folders.
	dir, err := os.MkdirTemp("", "sillage-postgres-")
	w.check(err)
	w.Cleanup(func() { _ = os.RemoveAll(dir) })
	as := []string{"env", "--chdir=" + dir}
	if os.Geteuid() == 0 {
		as = append(as, "setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups")
		w.check(harness.Command(w.Context(), "chown", "postgres", dir).Run())
	}
	initdb := slices.Concat(as[1:], []string{p.bin + "/initdb", "--no-sync", "--auth=trust", "--username=postgres", "data"})
	if output, err := harness.Command(w.Context(), as[0], initdb...).CombinedOutput(); err != nil {
		w.Fatalf("initdb: %v\n%s", err, output)
	}
	w.start("PostgreSQL", append(as, p.bin+"/postgres", "-D", "data", "-h", "127.0.0.1", "-p", p.port, "-k", "", "-c", "wal_level=logical")...)
	w.eventually("PostgreSQL answers", func() error { return p.run("select 1") })
	return p
}

func (p postgres) run(sql string) error {
	output, err := harness.Command(p.w.Context(), p.bin+"/psql", "-h", "127.0.0.1", "-p", p.port, "-U", "postgres", "-c", sql).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

func TestRecipeDebezium(t *testing.T) {
	const topic = "shop.public.stock"
	w := newWorld(t, *onKafka, 3)
	database := w.startPostgres()
	w.check(database.run("create table stock (id int primary key, count int); insert into stock select i, 10 from generate_series(1, 100) i"))
	const converter = "org.apache.kafka.connect.json.JsonConverter"
	worker := w.startWorker(w.recipeJars("debezium"), map[string]string{
		"key.converter": converter, "key.converter.schemas.enable": "false", "value.converter": converter, "value.converter.schemas.enable": "false",
		"exactly.once.source.support": "enabled",
	})
	worker.awaitReady()
	worker.putConnector("shop", map[string]string{
		"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "plugin.name": "pgoutput", "topic.prefix": "shop",
		"database.hostname": "127.0.0.1", "database.port": database.port, "database.user": "postgres", "database.dbname": "postgres",
		"topic.creation.default.partitions": "3", "topic.creation.default.replication.factor": "-1",
	})
	worker.awaitTask("shop")

	want := valuesByKey{}
	expect := func(first, last int, changes ...string) {
		for id := first; id <= last; id++ {
			key := fmt.Sprintf(`{"id":%d}`, id)
			want[key] = append(want[key], changes...)
		}
		w.eventually("the topic is there", func() error { return topicErr(w, topic) })
		w.eventually("the changes arrive, once each", func() error { return changesByRow(w, topic).differenceFrom(want) })
	}
	expect(1, 100, "r 10")
	w.check(database.run("update stock set count = 9 where id <= 50"))
	expect(1, 50, "u 9")
	w.crash(w.cluster.Brokers[0], func() {
		w.check(database.run("insert into stock select i, 1 from generate_series(101, 150) i"))
		expect(101, 150, "c 1")
	})
	w.check(database.run("delete from stock where id <= 10"))
	expect(1, 10, "d 0", "tombstone")
}

func changesByRow(w *world, topic string) valuesByKey {
	changes := valuesByKey{}
	for _, record := range w.read(topic, kgo.ReadCommitted()) {
		change := "tombstone"
		if record.Value != nil {
			var event struct {
				Op    string
				After struct{ Count int }
			}
			w.check(json.Unmarshal(record.Value, &event))
			change = fmt.Sprint(event.Op, " ", event.After.Count)
		}
		changes[string(record.Key)] = append(changes[string(record.Key)], change)
	}
	return changes
}

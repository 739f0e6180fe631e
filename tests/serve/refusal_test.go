package serve_test

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// contents describes every file under a folder.
func contents(t *testing.T, folder string) string {
	t.Helper()
	var all strings.Builder
	must(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == folder {
			return err
		}
		var content []byte
		if !entry.IsDir() {
			content, err = os.ReadFile(path)
		}
		fmt.Fprintf(&all, "%s %q\n", path, content)
		return err
	}))
	return all.String()
}

func TestARefusedConfigurationWritesNothing(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = taken.Close() })
	busy := taken.Addr().String()
	for name, test := range map[string]struct {
		variable string
		args     []string
		exit     int
		want     string
	}{
		"taken Kafka port": {"", []string{"--listen", busy}, 1, busy + ": address already in use; choose another address with --listen"},
		"taken HTTP port":  {"", []string{"--http", busy}, 1, busy + ": address already in use; choose another address with --http"},
		"TLS":              {"KAFKA_LISTENERS=SSL://127.0.0.1:0", nil, 1, "listener SSL: TLS needs a certificate"},
		"Kerberos": {
			"KAFKA_SASL_ENABLED_MECHANISMS=GSSAPI", []string{"--set", "listeners=SASL_PLAINTEXT://127.0.0.1:0"}, 1, `does not provide "GSSAPI"`,
		},
		"authorizer":       {"KAFKA_AUTHORIZER_CLASS_NAME=com.example.Authorizer", nil, 1, "loads no Java classes"},
		"controller only":  {"KAFKA_PROCESS_ROLES=controller", nil, 1, "a controller without a broker"},
		"taken peer port":  {"", []string{"--peer-listen", busy}, 1, busy + ": address already in use; choose another address with --peer-listen"},
		"no peer port":     {"", []string{"--join", busy}, 2, "add --peer-listen"},
		"bad variable":     {"KAFKA_NUM_PARTITIONS=0", nil, 1, `KAFKA_NUM_PARTITIONS: invalid value "0" for num.partitions: it must be at least 1`},
		"missing file":     {"", []string{"--config", "absent.properties"}, 1, "absent.properties: no such file"},
		"bad address":      {"", []string{"--listen", "9092"}, 2, `--listen: "9092" is not HOST:PORT`},
		"bad --set":        {"", []string{"--set", "num.partitions"}, 2, "num.partitions=VALUE"},
		"empty --data-dir": {"", []string{"--data-dir", ""}, 2, "--data-dir is empty"},
		"file as argument": {"", []string{"server.properties"}, 2, "--config server.properties"},
	} {
		t.Run(name, func(t *testing.T) {
			p := launch(t, append(strings.Fields(test.variable), anyPorts...), test.args...)
			p.wantExit(test.exit, test.want)
			equal(t, "the working folder's content", contents(t, p.cmd.Dir), "")
		})
	}
}

func TestAFolderInUseIsRefused(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	first := serve(t, anyPorts, "--data-dir", folder)
	launch(t, anyPorts, "--data-dir", folder).wantExit(1, folder, "in use")
	must(t, produce(t, first.addr(), "unharmed", "x"))
}

func TestAForeignFolderIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	writeFile(t, folder, "meta.properties", "version=1\nnode.id=1\ncluster.id=c2lsbGFnZS10ZXN0LWlkcw\n")
	before := contents(t, folder)
	launch(t, append([]string{"KAFKA_LOG_DIRS=" + folder}, anyPorts...)).wantExit(1, folder, "Kafka")
	equal(t, "the folder's content", contents(t, folder), before)
}

func TestAFolderKeepsItsIdentity(t *testing.T) {
	t.Parallel()
	env := append([]string{"SILLAGE_DATA_DIR=" + t.TempDir()}, anyPorts...)
	first := serve(t, env)
	clusterID := *metadata(t, first.addr()).ClusterID
	first.stop(syscall.SIGTERM)

	launch(t, append([]string{"CLUSTER_ID=c2lsbGFnZS10ZXN0LWlkcw"}, env...)).wantExit(1, "c2lsbGFnZS10ZXN0LWlkcw", clusterID)
	launch(t, env, "--set", "node.id=2").wantExit(1, "node")
	again := serve(t, env)
	equal(t, "the cluster id", *metadata(t, again.addr()).ClusterID, clusterID)
	equal(t, "the advertised broker", advertised(t, again.addr()), "1@"+again.addr())
}

package cli_test

import (
	"net"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

func TestVersion(t *testing.T) {
	c := cli{T: t}
	var version struct {
		Version, Platform string
		Cluster           int `json:"max_cluster_version"`
	}
	c.decode(&version, "version")
	c.equal(version.Platform, runtime.GOOS+"/"+runtime.GOARCH)
	c.equal(version.Cluster, 1)
	c.contains(c.run("version"), "Sillage "+version.Version+",")
}

func TestCompletion(t *testing.T) {
	c := newCLI(t)
	topic, shell := c.newTopic(), cli{T: t}
	for _, kind := range []string{"bash", "zsh", "fish"} {
		c.contains(shell.run("completion", kind), "__complete")
	}
	c.contains(shell.run("__complete", "topic", "de"), "describe\t", "delete\t")
	c.equal(shell.run("__complete", "consume", "-b", c.addr, topic[:len(topic)-1]), topic+"\n:4\n")
	c.equal(shell.run("__complete", "topic", "describe", "-b", c.addr, topic[:len(topic)-1]), topic+"\n:4\n")
}

func TestSupervisorsHearThatTheBrokerIsReady(t *testing.T) {
	dir, err := harness.TempDir("notify") // shorter than t.TempDir, as a socket's path must be
	cli{T: t}.check(err)
	systemd, err := net.ListenPacket("unixgram", filepath.Join(dir, "socket"))
	cli{T: t}.check(err)
	defer func() { _ = systemd.Close() }()
	_, broker := withOwnBroker(t, harness.Options{Env: []string{"NOTIFY_SOCKET=" + systemd.LocalAddr().String(), "SILLAGE_READY_LINE=open for business"}})

	c, message := cli{T: t}, make([]byte, 100)
	c.check(systemd.SetReadDeadline(time.Now().Add(patience)))
	length, _, err := systemd.ReadFrom(message)
	c.check(err)
	c.equal(string(message[:length]), "READY=1")
	c.contains(broker.Log(), "\nopen for business\n")
	c.equal(c.run("health", "--http", broker.HTTPAddr), "ready\n")
	c.check(broker.Stop())
	c.fails("cannot reach", "health", "--http", broker.HTTPAddr)
}

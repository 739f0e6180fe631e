package harness

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/expect"
)

const roleVariable = "SILLAGE_TEST_ROLE"

var must = expect.NoError

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func TestAKilledTestLeavesNothingBehind(t *testing.T) {
	if os.Getenv(roleVariable) == "victim" {
		broker, err := Start(Options{})
		must(t, err)
		fmt.Println(broker.Addr, broker.DataDir)
		_, _ = io.Copy(io.Discard, os.Stdin) // until killed
		return
	}
	binary, err := Binary()
	must(t, err)
	victim := Command(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), roleVariable+"=victim", "SILLAGE_TEST_BINARY="+binary)
	_, err = victim.StdinPipe()
	must(t, err)
	output, err := victim.StdoutPipe()
	must(t, err)
	must(t, victim.Start())
	var addr, dataDir string
	_, err = fmt.Fscanln(bufio.NewReader(output), &addr, &dataDir)
	must(t, err)
	_, err = os.Stat(dataDir)
	must(t, err)
	if !listening(addr) {
		t.Fatalf("nothing listens on %s", addr)
	}
	if lock, err := net.ListenPacket("udp", addr); err == nil {
		_ = lock.Close()
		t.Errorf("%s is not reserved against other processes", addr)
	}

	must(t, victim.Process.Kill())
	_ = victim.Wait() // reports the kill
	await(t, "the broker is gone", func() bool { return !listening(addr) })
	await(t, "its data is gone", func() bool {
		_, err := os.Stat(dataDir)
		return os.IsNotExist(err)
	})
}

func TestABrokerComesBackOnItsAddress(t *testing.T) {
	broker, err := Start(Options{})
	must(t, err)
	defer func() { must(t, broker.Close()) }()
	for _, end := range []func() error{broker.Stop, broker.Kill} {
		must(t, end())
		if broker.Running() || listening(broker.Addr) {
			t.Fatal("the broker still runs")
		}
		must(t, broker.Restart())
		if !listening(broker.Addr) {
			t.Fatal("the broker is not back")
		}
	}
}

func TestARefusedStartGivesTheBrokersReason(t *testing.T) {
	_, err := Start(Options{Settings: map[string]string{"num.partitions": "many"}})
	if err == nil || !strings.Contains(err.Error(), "num.partitions") {
		t.Fatalf("got %v, want an error that names the setting", err)
	}
}

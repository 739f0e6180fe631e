//go:build image && linux

package image

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/tests/harness"
)

const (
	patience      = time.Minute
	insideHostVar = "SILLAGE_TEST_IMAGE_HOST"
	bridgePrefix  = "192.0.2." // set aside for examples, and reachable only in the tests' namespaces
)

// TestMain runs the tests again in a network namespace of their own, which plays the host.
func TestMain(m *testing.M) {
	if os.Getenv(insideHostVar) != "" {
		os.Exit(m.Run())
	}
	binary, err := harness.Binary()
	if err == nil {
		setup := "ip link set lo up && ip link add bridge0 type bridge && ip address add " + bridgePrefix + `1/24 dev bridge0 && ip link set bridge0 up && exec "$@"`
		host := harness.Command(context.Background(), "unshare", append([]string{"--net", "sh", "-c", setup, "host"}, os.Args...)...)
		host.Env = append(os.Environ(), insideHostVar+"=1", "SILLAGE_TEST_BINARY="+binary)
		host.Stdout, host.Stderr = os.Stdout, os.Stderr
		err = host.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "the image tests failed; they need root and iproute2:", err)
		os.Exit(1)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var check = expect.NoError

func eventually(t *testing.T, what string, attempt func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		if err := attempt(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
}

// instruction returns the argument of the last instruction of its kind in the Dockerfile.
func instruction(name string) string {
	text := strings.ReplaceAll(string(must(os.ReadFile(filepath.Join(must(harness.ModuleRoot()), "Dockerfile")))), "\\\n", "")
	matches := regexp.MustCompile(`(?m)^`+name+` (.*)$`).FindAllStringSubmatch(text, -1)
	return matches[len(matches)-1][1]
}

func commandOf(name string) (argv []string) {
	text := instruction(name)
	must(0, json.Unmarshal([]byte(text[strings.Index(text, "["):]), &argv))
	return argv
}

// A service is what a Compose file says of one container.
type service struct {
	Environment map[string]string
	Ports       []string // [ADDRESS:]HOST:CONTAINER
	command     []string
	files       map[string]string // contents by path
}

type container struct {
	*testing.T
	service
	name, address, root string
	process             *exec.Cmd
}

// up starts containers that know each other by name, as on a Compose network.
func up(t *testing.T, services map[string]service) map[string]*container {
	containers, hosts := map[string]*container{}, "127.0.0.1 localhost\n"
	for name, s := range services {
		c := &container{T: t, service: s, name: name, address: fmt.Sprint(bridgePrefix, 10+len(containers)), root: t.TempDir()}
		containers[name], hosts = c, hosts+c.address+" "+name+"\n"
	}
	for _, c := range containers {
		c.write("/etc/hosts", hosts)
		for _, name := range []string{"/etc/passwd", "/etc/group"} {
			c.write(name, "")
		}
		copied := strings.Fields(instruction("COPY"))
		c.write(copied[1], string(must(os.ReadFile(filepath.Join(must(harness.ModuleRoot()), copied[0])))))
		for path, contents := range c.files {
			c.write(path, contents)
		}
		for _, mapping := range c.Ports {
			parts := strings.Split(mapping, ":")
			publish(t, parts[len(parts)-2], net.JoinHostPort(c.address, parts[len(parts)-1]))
		}
		c.start()
		t.Cleanup(func() {
			c.kill()
			if t.Failed() {
				t.Logf("%s logged:\n%s", c.name, c.log())
			}
		})
	}
	return containers
}

func (c *container) write(path, contents string) {
	path = filepath.Join(c.root, path)
	check(c.T, os.MkdirAll(filepath.Dir(path), 0o755))
	check(c.T, os.WriteFile(path+".new", []byte(contents), 0o755))
	check(c.T, os.Rename(path+".new", path))
}

// boot makes the container's root from this machine's /usr and the Dockerfile's last RUN, and waits for its network.
const boot = `set -e
root=$1 name=$2 address=$3 binary=$4 build=$5; shift 5
cd "$root"
mount --make-rprivate /
mkdir -p usr proc dev home tmp
chmod 755 . && chmod 1777 tmp
mount -o bind,ro /usr usr
for dir in bin sbin lib lib64; do [ -e $dir ] || ln -s usr/$dir $dir; done
mount -t tmpfs none usr/local/bin
install "$binary" usr/local/bin/broker
mount -t proc none proc
touch dev/null && mount -o bind /dev/null dev/null
ln -sfn /proc/self/fd dev/fd
[ -s etc/passwd ] || { printf 'root:x:0:0::/:\n' >etc/passwd; printf 'root:x:0:\n' >etc/group; chroot . sh -c "$build"; }
hostname "$name"
read -r _
ip link set lo up && ip address add "$address/24" dev eth0 && ip link set eth0 up
exec "$@"`

func (c *container) asUser(argv ...string) []string {
	user := instruction("USER")
	prefix := []string{"chroot", "--userspec=" + user + ":" + user, c.root, "env", "-i", "PATH=/usr/local/bin:/usr/bin:/bin"}
	for name, value := range c.Environment {
		prefix = append(prefix, name+"="+value)
	}
	return append(prefix, argv...)
}

func (c *container) start() {
	command := c.command
	if command == nil {
		command = commandOf("CMD")
	}
	args := []string{"-c", boot, "boot", c.root, c.name, c.address, must(harness.Binary()), instruction("RUN")}
	c.process = exec.Command("sh", slices.Concat(args, c.asUser(command...))...)
	// It stays in this process's group, which ends with the process that started the host.
	c.process.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWPID}
	log := must(os.Create(filepath.Join(c.root, "log")))
	defer func() { _ = log.Close() }()
	c.process.Stdout, c.process.Stderr = log, log
	networkUp := must(c.process.StdinPipe())
	check(c.T, c.process.Start())
	// A restarted container keeps its hardware address, which its neighbours remember.
	link := `ip link add veth$0 master bridge0 up type veth peer name eth0 address 02:00:00:00:00:$1 netns $0`
	output, err := exec.Command("sh", "-c", link, fmt.Sprint(c.process.Process.Pid), strings.TrimPrefix(c.address, bridgePrefix)).CombinedOutput()
	if err != nil {
		c.Fatalf("%v: %s", err, output)
	}
	must(io.WriteString(networkUp, "\n"))
}

func (c *container) kill() {
	_ = c.process.Process.Kill()
	_ = c.process.Wait()
	// The kernel frees a network namespace when it gets round to it. Until then, this one would answer for the next at its address.
	_ = exec.Command("ip", "link", "delete", fmt.Sprint("veth", c.process.Process.Pid)).Run() // It may be gone.
}

func (c *container) log() string { return string(must(os.ReadFile(filepath.Join(c.root, "log")))) }

// exec runs a command in the container.
func (c *container) exec(argv ...string) (string, error) {
	enter := []string{"--target", fmt.Sprint(c.process.Process.Pid), "--net", "--mount", "--uts", "--pid"}
	return run(c.T, "nsenter", slices.Concat(enter, c.asUser(argv...))...)
}

func run(t *testing.T, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stderr strings.Builder
	cmd := harness.Command(ctx, name, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%q: %w: %s", args, err, &stderr)
	}
	return string(output), err
}

func (c *container) awaitHealthy() {
	c.Helper()
	eventually(c.T, c.name+" to be healthy", func() error {
		_, err := c.exec(commandOf("HEALTHCHECK")...)
		return err
	})
}

// publish forwards a port of the host to a container.
func publish(t *testing.T, port, target string) {
	listener := must(net.Listen("tcp", "127.0.0.1:"+port))
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go func() {
				server, err := net.DialTimeout("tcp", target, time.Second)
				if err != nil {
					_ = client.Close()
					return
				}
				go relay(server, client)
				relay(client, server)
			}()
		}
	}()
}

package access

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/tests/harness"
)

// command runs a line, split at spaces, as the user of a connection. It expects an exit code
// and some phrases, and returns the output with each run of spaces as one.
func (s *scene) command(as *conn, line string, exitCode int, phrases ...string) string {
	s.t.Helper()
	binary, err := harness.Binary()
	must(s.t, err)
	line = strings.NewReplacer("TOPIC", s.topic, "NEW", s.newTopic, "GROUP", s.group).Replace(line)
	args := append(strings.Fields(line), "-b", as.socket.RemoteAddr().String())
	if as.user != "" {
		args = append(args, "--username", as.user, "--sasl-mechanism", "PLAIN")
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	cmd := harness.Command(ctx, binary, args...)
	if cmd.Env = append(os.Environ(), "XDG_CONFIG_HOME="+s.t.TempDir()); as.user != "" {
		cmd.Env = append(cmd.Env, "SILLAGE_PASSWORD="+password)
	}
	cmd.Stdin = strings.NewReader("hello\n")
	raw, err := cmd.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		must(s.t, err)
	}
	output := string(bytes.Join(bytes.Fields(raw), []byte(" ")))
	if cmd.ProcessState.ExitCode() != exitCode || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(output, phrase) }) {
		s.t.Errorf("%s: want exit code %d and %q, got %d and:\n%s", line, exitCode, phrases, cmd.ProcessState.ExitCode(), raw)
	}
	return output
}

func TestACLCommands(t *testing.T) {
	s := parallelScene(t)
	user := s.userWith()
	whose := " --principal " + user.user
	listed := func(flags string, want int) {
		t.Helper()
		s.await(flags, func() bool {
			return strings.Count(s.command(s.admin, "acl list --format json"+whose+flags, 0), `"principal"`) == want
		})
	}
	s.command(s.admin, "acl create --topic TOPIC --group GROUP --producer --consumer"+whose, 0, "Created 5 ACLs.", user.principal()+" * allow read group literal "+s.group)
	listed("", 5)
	s.command(user, "produce TOPIC", 0, "Stored 1 record")
	s.command(user, "consume TOPIC --group GROUP --from 1 --until end", 0, "hello")

	s.command(s.admin, "acl create --format json --pattern prefixed --host 127.0.0.0/8 --operation DescribeConfigs,write --permission deny --topic "+s.topic[:12]+whose, 0,
		`{"created":[{"principal":"`+user.principal()+`","host":"127.0.0.0/8","permission":"deny","operation":"write","resource_type":"topic","pattern":"prefixed","name":"`+s.topic[:12]+`"},`)
	listed(" --topic TOPIC --pattern match", 6)
	listed(" --topic TOPIC --group GROUP --operation read --operation write", 3)
	s.command(s.admin, "acl delete --permission deny --dry-run"+whose, 0, "Would delete 2 ACLs.")
	s.command(user, "produce TOPIC", 1, "needs permission to write on the topic")
	s.command(s.admin, "acl delete"+whose, 0, "Deleted 7 ACLs.")
	listed("", 0)
	s.command(s.admin, "acl delete"+whose, 0, "No ACL matches.")
}

func TestACLCommandsRefuseLikelyMistakes(t *testing.T) {
	onlyOnSillage(t)
	s := parallelScene(t)
	const create = "acl create --principal a "
	for line, want := range map[string]string{
		"acl delete":                                              "or pass --all",
		"acl delete --principal= --topic t":                       "--principal is empty",
		"acl create --topic t --operation read":                   "missing --principal",
		"acl create --principal user:a --topic t --producer":      "its type is spelt User",
		create + "--operation read":                               "missing a resource",
		create + "--topic t":                                      "give --operation",
		create + "--topic t --operation reed":                     "is not an operation",
		create + "--group g --operation write":                    "does not apply to --group",
		create + "--topic t* --operation read":                    "--pattern prefixed",
		create + "--group * --pattern prefixed --operation read":  "means all only without",
		create + "--topic t --operation read --host example.test": "names are not looked up",
		create + "--topic t --producer --permission deny":         "only allow",
	} {
		s.command(s.admin, line, 2, want)
	}
}

func TestDeniedCommandsSayWhatTheyNeed(t *testing.T) {
	s := parallelScene(t)
	withOffset(s)
	nobody, describer := s.userWith(), s.userWith(need{acl.Describe, topic}, need{acl.Describe, group})
	for line, needs := range map[string]string{
		"topic create NEW":              "create on the topic or on the cluster",
		"topic delete TOPIC":            "delete on the topic",
		"topic trim TOPIC --before end": "delete on the topic",
		"topic alter TOPIC -p 2":        "alter on the topic",
		"produce TOPIC":                 "write on the topic",
		"consume TOPIC --until end":     "read on the topic",
		"consume TOPIC --group GROUP":   "read on the topic, and on the group",
		"group delete GROUP":            "delete on the group",
		"group seek GROUP --to start":   "read on the group",
		"acl list":                      "describe on the cluster",
		"cluster status":                "describe on the cluster",
	} {
		for _, user := range []*conn{nobody, describer} {
			s.command(user, line, 1, "AUTHORIZATION_FAILED", "This command needs permission to "+needs)
		}
	}
	s.command(describer, "topic describe TOPIC", 0, "The configs are left out", "PARTITION")
	s.command(describer, "group describe GROUP", 0, s.topic)
	s.command(s.userWith(need{acl.Create, newTopic}), "topic create NEW", 0, "Created topic")

	s.command(s.userWith(need{acl.Describe, cluster}), "cluster status", 1, "look up topic", "describe on the cluster and on every topic")
	everyTopic := func(*scene) acl.Resource { return acl.Topic(acl.Wildcard) }
	operator := s.userWith(need{acl.Describe, cluster}, need{acl.Describe, everyTopic}, need{acl.DescribeConfigs, everyTopic})
	s.command(operator, "cluster status", 0)
}

package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A scenario is one way to configure a broker.
type scenario struct {
	file  string
	env   []string
	flags Options
}

func (s scenario) configure(t *testing.T) (*Config, error) {
	t.Helper()
	if s.file != "" {
		s.flags.ConfigFile = filepath.Join(t.TempDir(), "server.properties")
		if err := os.WriteFile(s.flags.ConfigFile, []byte(s.file), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Configure(s.flags, s.env)
}

func (s scenario) mustConfigure(t *testing.T) *Config {
	t.Helper()
	config, err := s.configure(t)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func set(assignments ...string) Options { return Options{Set: assignments} }

func TestDefaults(t *testing.T) {
	c := scenario{}.mustConfigure(t)
	got := fmt.Sprintln(c.nodeID, c.dataDir, c.listeners[0].bind, c.listeners[0].advertised, c.http, len(c.listeners), len(c.warnings))
	if want := "1 ./data 127.0.0.1:9092 127.0.0.1:9092 127.0.0.1:9080 1 0\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
}

func TestEachSourceBeatsThoseBelowIt(t *testing.T) {
	var s scenario
	for _, step := range []struct {
		want string
		add  func()
	}{
		{"file", func() { s.file = "log.dirs=file" }},
		{"kafka", func() { s.env = append(s.env, "KAFKA_LOG_DIRS=kafka") }},
		{"set-variable", func() { s.env = append(s.env, "SILLAGE_SET=log.dirs=set-variable") }},
		{"variable", func() { s.env = append(s.env, "SILLAGE_DATA_DIR=variable") }},
		{"set-flag", func() { s.flags.Set = []string{"log.dirs=earlier", "log.dirs=set-flag"} }},
		{"flag,with,commas", func() { s.flags.DataDir = "flag,with,commas" }},
	} {
		step.add()
		if got := s.mustConfigure(t).dataDir; got != step.want {
			t.Errorf("the data folder is %q, want %q", got, step.want)
		}
	}
}

func TestNodeID(t *testing.T) {
	for want, s := range map[int32]scenario{
		0: {file: "broker.id=0"},
		1: {file: "broker.id=-1"},
		2: {file: "broker.id=2\nnode.id=2\ncontroller.quorum.voters=2@localhost:9093"},
		3: {file: "node.id=7", env: []string{"KAFKA_BROKER_ID=3"}},
		4: {file: "broker.id=7", flags: set("node.id= 4 ")},
	} {
		if got := s.mustConfigure(t).nodeID; got != want {
			t.Errorf("%+v: node id %d, want %d", s, got, want)
		}
	}
}

func TestListeners(t *testing.T) {
	host, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	const named = "listeners=IN://:1,CONTROLLER://:2,out://[::1]:3\ncontroller.listener.names=controller\n" +
		"listener.security.protocol.map=IN:PLAINTEXT, Out : plaintext,SSL:SSL\n"
	for name, test := range map[string]struct {
		scenario
		want string
	}{
		"flags":              {scenario{flags: Options{Listen: "0.0.0.0:1", Advertise: "outside:2"}}, "PLAINTEXT 0.0.0.0:1 outside:2"},
		"wildcard":           {scenario{env: []string{"SILLAGE_LISTEN=[::]:1"}}, "PLAINTEXT [::]:1 HOST:1"},
		"advertise alone":    {scenario{flags: Options{Advertise: "proxy:2"}}, "PLAINTEXT 127.0.0.1:9092 proxy:2"},
		"named":              {scenario{file: named}, "IN :1 HOST:1, OUT [::1]:3 [::1]:3"},
		"named, advertised":  {scenario{file: named + "advertised.listeners=OUT://a:4,CONTROLLER://b:2,IN://:5"}, "IN :1 HOST:5, OUT [::1]:3 a:4"},
		"advertise a first":  {scenario{file: named + "advertised.listeners=IN://a:1,OUT://b:3", flags: Options{Advertise: "c:9"}}, "IN :1 c:9, OUT [::1]:3 b:3"},
		"listen moves":       {scenario{file: named + "advertised.listeners=IN://a:1", flags: Options{Listen: "b:9"}}, "IN b:9 a:9"},
		"listen behind NAT":  {scenario{file: named + "advertised.listeners=IN://a:80", flags: Options{Listen: "b:9"}}, "IN b:9 a:80"},
		"set beats variable": {scenario{env: []string{"SILLAGE_LISTEN=a:1"}, flags: set("listeners=PLAINTEXT://b:2")}, "PLAINTEXT b:2 b:2"},
		"Docker derives":     {scenario{env: []string{"KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka:7"}}, "PLAINTEXT 0.0.0.0:7 kafka:7"},
		"file advertises":    {scenario{file: "advertised.listeners=PLAINTEXT://kafka:7"}, "PLAINTEXT :9092 kafka:7"},
		"file is silent":     {scenario{file: "num.partitions=2\nlisteners="}, "PLAINTEXT 127.0.0.1:9092 127.0.0.1:9092"},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, l := range test.mustConfigure(t).listeners {
				got = append(got, fmt.Sprint(l.name, " ", l.bind, " ", l.advertised))
			}
			if got, want := strings.Join(got, ", "), strings.ReplaceAll(test.want, "HOST", host); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for want, s := range map[string]scenario{
		"this broker loads no Java classes":                    {file: "authorizer.class.name=x.Y"},
		"add OUT:PLAINTEXT to listener.security.protocol.map":  {file: "listeners=OUT://:1"},
		`"OUT:TLS" in listener.security.protocol.map is not`:   {file: "listener.security.protocol.map=OUT:TLS"},
		"needs a listener name of its own":                     {file: "listener.security.protocol.map=A:SSL,A:PLAINTEXT"},
		"is not NAME://HOST:PORT":                              {file: "listeners=localhost:9092"},
		"is not a number from 0 to 65535":                      {file: "listeners=PLAINTEXT://:65536"},
		"two listeners named PLAINTEXT":                        {file: "listeners=PLAINTEXT://:1,plaintext://:2"},
		"both use port 1":                                      {file: "listeners=PLAINTEXT://:1,B://a:1\nlistener.security.protocol.map=B:PLAINTEXT"},
		"none for clients":                                     {file: "listeners=C://:1\ncontroller.listener.names=C"},
		"advertised.listeners has B, but listeners does not":   {file: "listeners=PLAINTEXT://:1\nadvertised.listeners=B://a:1\nlistener.security.protocol.map=B:PLAINTEXT"},
		"cannot advertise 0.0.0.0:1":                           {file: "advertised.listeners=PLAINTEXT://0.0.0.0:1"},
		"is not ID@HOST:PORT":                                  {file: "controller.quorum.voters=a:1"},
		"a controller without a broker":                        {file: "process.roles=controller"},
		"must be the same":                                     {file: "node.id=1\nbroker.id=2"},
		"log.dirs names no folder":                             {file: "log.dirs="},
		`KAFKA_NUM_PARTITIONS: invalid value "many"`:           {env: []string{"KAFKA_NUM_PARTITIONS=many"}},
		"must not exceed group.max.session.timeout.ms":         {file: "group.max.session.timeout.ms=5"},
		"CLUSTER_ID: a cluster id is":                          {env: []string{"CLUSTER_ID=a b"}},
		`SILLAGE_HTTP: "9080" is not HOST:PORT`:                {env: []string{"SILLAGE_HTTP=9080"}},
		"SILLAGE_CONFIG: open /no/such/file":                   {env: []string{"SILLAGE_CONFIG=/no/such/file"}},
		"is larger than 1048576 bytes":                         {file: strings.Repeat("#", maxPropertiesBytes+1)},
		"SILLAGE_SET: num.partitions has no value; write num.": {env: []string{"SILLAGE_SET=num.partitions"}},
	} {
		_, err := s.configure(t)
		if err == nil || !strings.Contains(err.Error(), want) || errors.As(err, new(FlagError)) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}

func TestMalformedFlagsAreFlagErrors(t *testing.T) {
	for _, flags := range []Options{
		{Listen: "9092"}, {Listen: "PLAINTEXT://a:1"}, {Advertise: "0.0.0.0:1"}, {HTTP: "a:b"}, set("num.partitions=0"), set("=1"), set("hunter2"),
	} {
		if _, err := Configure(flags, nil); !errors.As(err, new(FlagError)) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v", flags, err)
		}
	}
}

func TestWarnings(t *testing.T) {
	c := scenario{
		file: "num.io.threads=8\nlog.retention.hour=1\nretention.ms=5\nlog.flush.interval.ms=5\nlog.roll.ms=5\nlog.roll.hours=1\n" +
			"ssl.key.password=hunter2\nlistener.name.a.plain.sasl.jaas.config=hunter2\nMIIEvQIBhunter2ADANBgkq\nour.own=hunter2\nlog.dirs=a,b\nlog.dir=c\n" +
			"listeners=PLAINTEXT://:1,C://:2\nlistener.security.protocol.map=C:PLAINTEXT\ncontroller.listener.names=D",
		env: []string{
			"KAFKA_HEAP_OPTS=-Xmx1G", "KAFKA_OPTS=x", "KAFKA_LOG4J_LOGGERS=x", "KAFKA_JMX_PORT=1", "KAFKA_SERVICE_HOST=x", "KAFKA_PORT_9092_TCP_ADDR=x",
			"KAFKA_NUM_PARTITIONS=", "SILLAGE_DATADIR=x", "SILLAGE_NUM_PARTITIONS=2", "SILLAGE_SOMETHING_ELSE=x", "PATH=/bin",
		},
	}.mustConfigure(t)
	var got []string
	for _, w := range c.warnings {
		got = append(got, w.setting+": "+w.message)
	}
	slices.Sort(got)
	want := []string{
		": a line that does not name a setting is ignored",
		": unknown variable is ignored; did you mean KAFKA_NUM_PARTITIONS?",
		": unknown variable is ignored; did you mean SILLAGE_DATA_DIR?",
		"controller.listener.names: setting names none of the listeners, so all are served to clients",
		"listener.name.a.plain.sasl.jaas.config: setting is ignored: no listener uses it",
		"log.dir: setting is overridden by log.dirs",
		"log.dirs: a broker has one data folder: only the first is used",
		"log.flush.interval.ms: setting has no effect on this broker",
		"log.retention.hour: unknown setting is ignored; did you mean log.retention.hours?",
		"log.roll.hours: setting is overridden by log.roll.ms",
		"num.io.threads: setting does not apply to this broker and is ignored",
		"our.own: unknown setting is ignored",
		"retention.ms: unknown setting is ignored; that is a topic config, whose default is set with log.retention.ms",
		"ssl.key.password: setting is ignored: no listener uses it",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	if kept := fmt.Sprintf("%+v", c); strings.Contains(kept, "hunter2") {
		t.Errorf("the configuration keeps a secret: %s", kept)
	}
}

func TestDockerUnderscores(t *testing.T) {
	for variable, want := range map[string]string{"KAFKA_ABC_DEF": "abc.def", "KAFKA_ABC__DEF": "abc_def", "KAFKA_ABC___DEF": "abc-def"} {
		if got, _ := settingOfVariable(variable); got != want {
			t.Errorf("%s names %q, want %q", variable, got, want)
		}
	}
}

func TestSetVariableKeepsCommasInValues(t *testing.T) {
	got := splitAssignments("a.b=1,log.cleanup.policy=compact,delete; listeners=A://:1, B://:2\nc= super.users=User:CN=a,OU=b;User:c")
	if want := []string{"a.b=1", "log.cleanup.policy=compact,delete", "listeners=A://:1, B://:2", "c=", "super.users=User:CN=a,OU=b;User:c"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Whatever is accepted can be served, and was declared plaintext.
func FuzzConfigure(f *testing.F) {
	f.Add("A://:1,C://[::1]:2", "A://h:3", "A:PLAINTEXT,C:SSL", "controller.listener.names=C;node.id=2", "h:1")
	f.Add("", "PLAINTEXT://h:3", "", "controller.quorum.voters=1@h:1 log.dirs=a,b", "")
	f.Fuzz(func(t *testing.T, listeners, advertised, protocols, assignments, listen string) {
		c, err := Configure(Options{Listen: listen}, []string{
			"KAFKA_LISTENERS=" + listeners, "KAFKA_ADVERTISED_LISTENERS=" + advertised,
			"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=" + protocols, "SILLAGE_SET=" + assignments,
		})
		if err != nil {
			return
		}
		if len(c.listeners) == 0 || c.dataDir == "" || c.nodeID < 0 {
			t.Fatalf("accepted %+v", c)
		}
		for _, l := range c.listeners {
			if l.advertised.isWildcard() || l.name != plaintext && !strings.Contains(strings.ToUpper(protocols+assignments), plaintext) {
				t.Fatalf("accepted %+v", l)
			}
		}
	})
}

// Package node turns flags, environment variables and a properties file into
// a configuration, and wires the parts of a broker into a running one. It is
// not offered to other programs.
package node

import (
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/storage"
)

// The defaults of a broker with no configuration.
const (
	DefaultDataDir = "./data"
	DefaultListen  = "127.0.0.1:9092"
	DefaultHTTP    = "127.0.0.1:9080"
	defaultNodeID  = 1
	loopback       = "127.0.0.1"
)

// HTTPOff, as the HTTP address, opens no HTTP port.
const HTTPOff = "off"

const maxClusterIDBytes = 255

// Options are the flags of `broker serve`. An empty one was not given.
type Options struct {
	ConfigFile string
	DataDir    string
	Listen     string
	Advertise  string
	HTTP       string
	Set        []string // each NAME=VALUE

	NodeID        string
	Rack          string
	PeerListen    string
	PeerAdvertise string
	Peers         string
	Join          string
	LocalCluster  string

	BootstrapUser         string
	BootstrapPasswordFile string
	BootstrapPassword     string // in place of the file. It is no flag, since other users can read a command line.
	AllowUnauthenticated  string

	LogFormat, LogLevel, Profiling string

	// JobCommand has the arguments that make this program the worker of a SQL job. It is no flag.
	JobCommand []string
}

// Config is everything that a broker needs to start.
type Config struct {
	nodeID    int32
	clusterID string // empty: keep the stored one, or make one
	rack      string
	dataDir   string
	listeners []listener
	peer      *listener // nil: no peer port
	peers     map[int32]address
	join      []address
	http      *address // nil: no HTTP port
	static    settings.Values
	security  *security
	warnings  []warning

	observing               observing
	readyLine, notifySocket string // for announceReady

	jobCommand []string

	localBrokers int // 0 unless this is a whole cluster

	disk storage.FS // set by the first start
}

// A warning is about something given that the broker does not follow. It never
// holds the value, which may be a secret.
type warning struct{ message, setting, source string }

func (c *Config) logWarnings(logger *slog.Logger) {
	for _, w := range c.warnings {
		if w.setting == "" {
			logger.Warn(w.message, "from", w.source)
		} else {
			logger.Warn(w.message, "setting", w.setting, "from", w.source)
		}
	}
}

// Configure resolves flags over environ (as from os.Environ) over the
// properties file that either names.
func Configure(flags Options, environ []string) (*Config, error) {
	in, err := gather(flags, environ)
	if err != nil {
		return nil, err
	}
	c := &Config{static: settings.Values{}, warnings: in.warnings, readyLine: in.readyLine.value, notifySocket: in.notifySocket.value, jobCommand: flags.JobCommand}
	steps := []func(*inputs) error{
		c.readSettings, c.readIdentity, c.readDataDir, c.readListeners, c.readHTTP, c.readPeers, c.readSecurity, c.readObserving,
	}
	for _, step := range steps {
		if err := step(in); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Config) warn(about input, format string, args ...any) {
	c.warnings = append(c.warnings, warning{fmt.Sprintf(format, args...), about.name, about.source})
}

// settingName tells a name from a stray line, such as part of a private key.
var settingName = regexp.MustCompile(`^[A-Za-z][\w-]{0,40}(\.[\w-]{1,60}){1,12}$|^([a-z_-]{1,60}|[A-Z_-]{1,60}|[A-Z][a-z]{1,20})$`)

func (c *Config) readSettings(in *inputs) error {
	for _, name := range slices.Sorted(maps.Keys(in.settings)) {
		setting := in.settings[name]
		verdict, err := settings.Review(name, setting.value)
		switch {
		case err != nil:
			return setting.wrong(err)
		case settings.IsSecret(name):
			c.static[name] = "" // Clients may learn that it is set, and no more.
		case verdict == settings.Applies:
			c.static[name] = setting.value
		case verdict == settings.Described:
			c.static[name] = setting.value
			c.warn(setting, "setting has no effect on this broker")
		case verdict == settings.Foreign:
			c.warn(setting, "setting does not apply to this broker and is ignored")
		case settingName.MatchString(name):
			c.warn(setting, "unknown setting is ignored%s", settings.Hint(name))
		default:
			c.warn(input{source: setting.source}, "a line that does not name a setting is ignored")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.static)) {
		if winner := settings.OverriddenBy(name, c.static); winner != "" {
			c.warn(in.settings[name], "setting is overridden by %s", winner)
		}
	}
	return settings.Resolve(c.static, nil, nil).Validate()
}

func (c *Config) readIdentity(in *inputs) error {
	c.rack = in.settings["broker.rack"].value
	c.clusterID = in.clusterID.value
	if len(c.clusterID) > maxClusterIDBytes || strings.ContainsFunc(c.clusterID, func(r rune) bool { return r > unicode.MaxASCII || r <= ' ' }) {
		return in.clusterID.wrongf("a cluster id is up to %d printable ASCII characters without spaces", maxClusterIDBytes)
	}

	id, older := in.settings["node.id"], in.settings["broker.id"]
	if older.value == "-1" { // Kafka's way to leave it unset
		older = input{}
	}
	if id.given() && id.rank == older.rank && asInt32(id.value) != asInt32(older.value) {
		return id.wrongf("node.id=%s and broker.id=%s must be the same", id.value, older.value)
	}
	c.nodeID = defaultNodeID
	if id = strongest(id, older); id.given() {
		c.nodeID = asInt32(id.value)
	}
	return nil
}

// asInt32 reads a setting that readSettings has checked.
func asInt32(text string) int32 {
	number, _ := strconv.ParseInt(text, 10, 32)
	return int32(number)
}

func (c *Config) readDataDir(in *inputs) error {
	many, one := in.settings["log.dirs"], in.settings["log.dir"]
	folders := one
	if many.given() { // as in Kafka, wherever each was set
		folders = many
	}
	switch {
	case in.dataDir.rank > folders.rank:
		c.dataDir = in.dataDir.value
		return nil
	case !folders.given():
		c.dataDir = DefaultDataDir
		return nil
	case len(folders.items()) == 0 || folders.items()[0] == "":
		return folders.wrongf("%s names no folder", folders.name)
	}
	c.dataDir = folders.items()[0]
	if len(folders.items()) > 1 {
		c.warn(folders, "a broker has one data folder: only the first is used")
	}
	if many.given() && one.given() {
		c.warn(one, "setting is overridden by log.dirs")
	}
	return nil
}

func (c *Config) readHTTP(in *inputs) error {
	text := in.http.orElse(DefaultHTTP)
	if text == HTTPOff {
		return nil
	}
	http, err := parseAddress(text)
	if err != nil {
		return in.http.wrong(err)
	}
	c.http = &http
	return nil
}

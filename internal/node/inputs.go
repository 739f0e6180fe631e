package node

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sillage-io/sillage/internal/settings"
)

// rank orders the places that configuration comes from. The highest wins.
type rank int

const (
	notGiven rank = iota
	fromFile
	fromKafkaVariable
	fromSetVariable
	fromOwnVariable
	fromSetFlag
	fromOwnFlag
)

// An input is one value and where it came from.
type input struct {
	name, value string
	source      string // a file's path, a variable or a flag
	rank        rank
}

func (i input) given() bool     { return i.rank != notGiven }
func (i input) items() []string { return settings.SplitList(i.value) }

func (i input) orElse(fallback string) string {
	if i.given() {
		return i.value
	}
	return fallback
}

func strongest(first, second input) input {
	if second.rank > first.rank {
		return second
	}
	return first
}

// FlagError is a mistake in a flag, rather than in a file or a variable.
type FlagError struct{ error }

// wrong says where a malformed value came from.
func (i input) wrong(err error) error {
	err = fmt.Errorf("%s: %w", i.source, err)
	if i.rank >= fromSetFlag {
		return FlagError{err}
	}
	return err
}

func (i input) wrongf(format string, args ...any) error { return i.wrong(fmt.Errorf(format, args...)) }

// inputs holds the strongest value given for everything that can be configured.
type inputs struct {
	settings                                             map[string]input
	dataDir, listen, advertise, http, clusterID          input
	peerListen, peerAdvertise, peers, join, localCluster input
	logFormat, logLevel, profiling                       input
	readyLine, notifySocket                              input
	bootstrapUser, bootstrapPasswordFile                 input
	allowUnauthenticated, javaOptions                    input
	bootstrapPassword                                    string
	warnings                                             []warning
}

var ownVariables = []string{
	"SILLAGE_CONFIG", "SILLAGE_DATA_DIR", "SILLAGE_LISTEN", "SILLAGE_ADVERTISE", "SILLAGE_HTTP", "SILLAGE_SET", "SILLAGE_READY_LINE",
	"SILLAGE_LOG_FORMAT", "SILLAGE_LOG_LEVEL", "SILLAGE_PROFILING",
	"SILLAGE_NODE_ID", "SILLAGE_RACK", "SILLAGE_PEER_LISTEN", "SILLAGE_PEER_ADVERTISE", "SILLAGE_PEERS", "SILLAGE_JOIN", "SILLAGE_LOCAL_CLUSTER",
	"SILLAGE_BOOTSTRAP_USER", "SILLAGE_BOOTSTRAP_PASSWORD_FILE", "SILLAGE_ALLOW_UNAUTHENTICATED",
}

// meansSomethingEmpty matches the variables that Kafka's users empty on purpose.
var meansSomethingEmpty = regexp.MustCompile(`^KAFKA_(LISTENER_NAME_\w+_)?SSL_ENDPOINT_IDENTIFICATION_ALGORITHM$`)

func gather(flags Options, environ []string) (*inputs, error) {
	// An empty variable counts as unset: Compose files and Helm charts are full of them.
	variables := map[string]string{}
	for _, entry := range environ {
		if name, value, _ := strings.Cut(entry, "="); strings.TrimSpace(value) != "" || meansSomethingEmpty.MatchString(name) {
			variables[name] = strings.TrimSpace(value)
		}
	}
	variable := func(name string) input {
		if value, set := variables[name]; set {
			return input{name, value, name, fromOwnVariable}
		}
		return input{}
	}
	option := func(flag, value, variableName string) input {
		if value != "" {
			return input{flag, value, flag, fromOwnFlag}
		}
		return variable(variableName)
	}
	in := &inputs{
		settings:  map[string]input{},
		dataDir:   option("--data-dir", flags.DataDir, "SILLAGE_DATA_DIR"),
		listen:    option("--listen", flags.Listen, "SILLAGE_LISTEN"),
		advertise: option("--advertise", flags.Advertise, "SILLAGE_ADVERTISE"),
		http:      option("--http", flags.HTTP, "SILLAGE_HTTP"),
		clusterID: variable("CLUSTER_ID"),

		logFormat:    option("--log-format", flags.LogFormat, "SILLAGE_LOG_FORMAT"),
		logLevel:     option("--log-level", flags.LogLevel, "SILLAGE_LOG_LEVEL"),
		profiling:    option("--profiling", flags.Profiling, "SILLAGE_PROFILING"),
		readyLine:    variable("SILLAGE_READY_LINE"),
		notifySocket: variable("NOTIFY_SOCKET"),

		peerListen:    option("--peer-listen", flags.PeerListen, "SILLAGE_PEER_LISTEN"),
		peerAdvertise: option("--peer-advertise", flags.PeerAdvertise, "SILLAGE_PEER_ADVERTISE"),
		peers:         option("--peers", flags.Peers, "SILLAGE_PEERS"),
		join:          option("--join", flags.Join, "SILLAGE_JOIN"),
		localCluster:  option("--local-cluster", flags.LocalCluster, "SILLAGE_LOCAL_CLUSTER"),

		bootstrapUser:         option("--bootstrap-user", flags.BootstrapUser, "SILLAGE_BOOTSTRAP_USER"),
		bootstrapPasswordFile: option("--bootstrap-password-file", flags.BootstrapPasswordFile, "SILLAGE_BOOTSTRAP_PASSWORD_FILE"),
		bootstrapPassword:     flags.BootstrapPassword,
		allowUnauthenticated:  option("--allow-unauthenticated", flags.AllowUnauthenticated, "SILLAGE_ALLOW_UNAUTHENTICATED"),
		javaOptions:           variable("KAFKA_OPTS"),
	}
	if file := option("--config", flags.ConfigFile, "SILLAGE_CONFIG"); file.given() {
		values, err := ReadProperties(file.value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.source, err)
		}
		for name, value := range values {
			in.set(input{name, value, file.value, fromFile})
		}
	}
	in.readVariables(variables)
	for name, own := range map[string]input{
		"node.id":     option("--node-id", flags.NodeID, "SILLAGE_NODE_ID"),
		"broker.rack": option("--rack", flags.Rack, "SILLAGE_RACK"),
	} {
		own.name = name
		in.set(own)
	}
	return in, errors.Join(
		in.assign(splitAssignments(variables["SILLAGE_SET"]), "SILLAGE_SET", fromSetVariable),
		in.assign(flags.Set, "--set", fromSetFlag),
	)
}

// set keeps the strongest value of a setting, and of equals the last.
func (in *inputs) set(setting input) {
	setting.value = strings.TrimSpace(setting.value)
	if setting.given() {
		in.settings[setting.name] = strongest(setting, in.settings[setting.name])
	}
}

func (in *inputs) readVariables(variables map[string]string) {
	for _, variable := range slices.Sorted(maps.Keys(variables)) {
		if name, isSetting := settingOfVariable(variable); isSetting {
			in.set(input{name, variables[variable], variable, fromKafkaVariable})
		} else if hint := ownVariableHint(variable); hint != "" {
			in.warnings = append(in.warnings, warning{message: "unknown variable is ignored" + hint, source: variable})
		}
	}
}

// launcherVariable matches the variables that are meant for the JVM or for
// Kafka's scripts, and those that Kubernetes sets for a service named kafka.
var launcherVariable = regexp.MustCompile(`^KAFKA_((\w+_)?OPTS|VERSION|HOME|DEBUG|JMX_\w+|(TOOLS_)?LOG4J_\w+|(\w+_)?(SERVICE_HOST|SERVICE_PORT\w*|PORT_\d+_\w+))$`)

// In Kafka's Docker image, _ stands for a dot, __ for an underscore and ___ for a dash.
var underscores = strings.NewReplacer("___", "-", "__", "_", "_", ".")

func settingOfVariable(variable string) (name string, isSetting bool) {
	name, isKafkas := strings.CutPrefix(variable, "KAFKA_")
	if !isKafkas || launcherVariable.MatchString(variable) {
		return "", false
	}
	return underscores.Replace(strings.ToLower(name)), true
}

// ownVariableHint says what a SILLAGE_ variable that serve does not read was
// probably meant to be. Other commands have variables too, so it may say nothing.
func ownVariableHint(variable string) string {
	const prefix = "SILLAGE_"
	rest, ours := strings.CutPrefix(variable, prefix)
	if !ours || slices.Contains(ownVariables, variable) {
		return ""
	}
	if verdict, _ := settings.Review(underscores.Replace(strings.ToLower(rest)), ""); verdict != settings.Unknown {
		return "; did you mean KAFKA_" + rest + "?"
	}
	return settings.DidYouMean(variable, ownVariables)
}

func (in *inputs) assign(assignments []string, source string, rank rank) error {
	for i, assignment := range assignments {
		name, value, assigns := strings.Cut(assignment, "=")
		setting := input{strings.TrimSpace(name), value, source, rank}
		if assigns && setting.name != "" {
			in.set(setting)
		} else if verdict, _ := settings.Review(setting.name, ""); verdict != settings.Unknown {
			return setting.wrongf("%s has no value; write %[1]s=VALUE", setting.name)
		} else { // the text may be a secret
			return setting.wrongf("setting number %d is not written as NAME=VALUE", i+1)
		}
	}
	return nil
}

// nextAssignment finds a separator that a setting's name follows, so that
// values keep their own commas, as in User:CN=a,OU=b.
var nextAssignment = regexp.MustCompile(`[\s,;]+([a-z][\w.-]*=)`)

// splitAssignments splits the value of SILLAGE_SET.
func splitAssignments(text string) []string {
	if text == "" {
		return nil
	}
	var assignments []string
	start := 0
	for _, match := range nextAssignment.FindAllStringSubmatchIndex(text, -1) {
		assignments = append(assignments, text[start:match[0]])
		start = match[2]
	}
	return append(assignments, text[start:])
}

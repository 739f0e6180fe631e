package cli

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sillage-io/sillage/internal/auth/jaas"
	"github.com/sillage-io/sillage/internal/auth/login"
	"github.com/sillage-io/sillage/internal/node"
	"github.com/sillage-io/sillage/internal/settings"
)

// access says where a cluster is and how to log in, under the names of Kafka's client properties where it has any.
type access map[string]string

// Profiles are saved with these names.
const (
	keyBrokers      = "bootstrap.servers"
	keyTLS          = "tls"
	keyMechanism    = "sasl.mechanism"
	keyUsername     = "sasl.username"
	keyPassword     = "sasl.password"
	keyPasswordFile = "sasl.password.location"
	keyToken        = "sasl.oauthbearer.token"
	keyTokenFile    = "sasl.oauthbearer.token.location"
	keyTokenURL     = "sasl.oauthbearer.token.endpoint.url"
	keyClientID     = "sasl.oauthbearer.client.credentials.client.id"
	keyClientSecret = "sasl.oauthbearer.client.credentials.client.secret"
	keyTokenScope   = "sasl.oauthbearer.scope"

	keyTLSPasswordFile = "ssl.keystore.password.location"
	keyRegistry        = "schema.registry.url"
)

// accessFlags are the flags beside -b and --tls, each with what it sets. A flag is also a variable.
var accessFlags = []struct{ name, key, usage string }{
	{"username", keyUsername, "log in as `NAME`"},
	{"password", keyPassword, "log in with this `PASSWORD`, which other users of the machine can see; prefer SILLAGE_PASSWORD or a file"},
	{"password-file", keyPasswordFile, "log in with the password in `FILE`"},
	{"sasl-mechanism", keyMechanism, "log in by `NAME`: SCRAM-SHA-512, SCRAM-SHA-256, PLAIN or OAUTHBEARER (default: the first that fits)"},
	{"token", keyToken, "log in with this bearer `TOKEN`; prefer SILLAGE_TOKEN or a file"},
	{"token-file", keyTokenFile, "log in with the bearer token in `FILE`, which is read for each login"},
	{"tls-ca", "ssl.truststore.location", "trust the certificates in `FILE`, in place of the system's"},
	{"tls-cert", "ssl.keystore.location", "show the certificate in `FILE`: PEM, PKCS#12 or JKS"},
	{"tls-key", "ssl.key.location", "read its private key from the PEM `FILE`, if that is apart"},
	{"tls-password-file", keyTLSPasswordFile, "open the certificate's file or key with the password in `FILE`"},
}

func addAccessFlags(flags *pflag.FlagSet) {
	flags.StringSliceP("brokers", "b", []string{defaultBrokers}, "brokers to connect to, as `HOST:PORT,...`")
	flags.String("command-config", "", "take the brokers and the login from a Kafka client.properties `FILE`")
	flags.Bool("tls", false, "connect with TLS; any --tls-* flag implies it")
	for _, flag := range accessFlags {
		flags.String(flag.name, "", flag.usage)
	}
}

// A source gives the value of a flag, if it has one.
type source func(flag string) (value string, given bool)

func flagsOf(cmd *cobra.Command) source {
	return func(name string) (string, bool) {
		flag := cmd.Flag(name)
		if flag == nil {
			return "", false
		}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			return strings.Join(list.GetSlice(), ","), flag.Changed
		}
		return flag.Value.String(), flag.Changed
	}
}

func variables(flag string) (string, bool) {
	value := os.Getenv("SILLAGE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")))
	return value, value != ""
}

func flagOrVariable(cmd *cobra.Command, name string) (string, bool) {
	if value, given := flagsOf(cmd)(name); given {
		return value, true
	}
	return variables(name)
}

// givenAccess layers flags over variables over a properties file.
func givenAccess(cmd *cobra.Command) (access, error) {
	all := access{}
	if path, given := flagOrVariable(cmd, "command-config"); given {
		properties, err := node.ReadProperties(path)
		if err != nil {
			return nil, fmt.Errorf("--command-config: %w", err)
		}
		if all, err = accessInProperties(properties); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	for _, from := range []source{variables, flagsOf(cmd)} {
		layer, err := accessIn(from)
		if err != nil {
			return nil, err
		}
		all = all.overlaid(layer)
	}
	return all, all.makePathsAbsolute()
}

func accessIn(from source) (access, error) {
	a := access{}
	if brokers, given := from("brokers"); given {
		a[keyBrokers] = brokers
	}
	if urls, given := from(registryFlag); given {
		a[keyRegistry] = urls
	}
	for _, flag := range accessFlags {
		value, given := from(flag.name)
		if !given {
			continue
		}
		if value == "" {
			return nil, usageErrorf("--%s is empty", flag.name)
		}
		if a[flag.key] = value; strings.HasPrefix(flag.name, "tls-") {
			a[keyTLS] = "true"
		}
	}
	if text, given := from("tls"); given {
		wanted, err := strconv.ParseBool(text)
		if err != nil {
			return nil, usageErrorf("SILLAGE_TLS must be true or false")
		}
		a[keyTLS] = strconv.FormatBool(wanted)
	}
	return a, nil
}

// otherNames are what librdkafka's files, and the options of a login module, call the same things.
var otherNames = map[string]string{
	"metadata.broker.list": keyBrokers, "sasl.mechanisms": keyMechanism,
	"ssl.ca.location": "ssl.truststore.location", "ssl.certificate.location": "ssl.keystore.location",
	"sasl.oauthbearer.client.id": keyClientID, "sasl.oauthbearer.client.secret": keyClientSecret,
	"username": keyUsername, "password": keyPassword, "clientId": keyClientID, "clientSecret": keyClientSecret, "scope": keyTokenScope,
}

// accessInProperties passes over what is for producers and consumers, and what security.protocol leaves unused.
func accessInProperties(properties map[string]string) (access, error) {
	a := access{}
	for name, value := range properties {
		if own, renamed := otherNames[name]; renamed && strings.Contains(name, ".") {
			name = own
		}
		if name == keyBrokers || strings.HasPrefix(name, "ssl.") || strings.HasPrefix(name, "sasl.") {
			a[name] = strings.TrimSpace(value)
		}
	}
	text, stated := properties["security.protocol"]
	protocol := login.Protocol(strings.ToUpper(strings.TrimSpace(text)))
	if stated && !slices.Contains(login.Protocols, protocol) {
		return nil, fmt.Errorf("security.protocol must be one of %v", login.Protocols)
	}
	if stated {
		maps.DeleteFunc(a, func(name, _ string) bool { return !protocol.HasSASL() && strings.HasPrefix(name, "sasl.") })
		a[keyTLS] = strconv.FormatBool(protocol.HasTLS())
	} else if slices.ContainsFunc(slices.Collect(maps.Keys(a)), func(name string) bool { return strings.HasPrefix(name, "ssl.") }) {
		a[keyTLS] = "true"
	}
	for name, value := range a {
		if _, err := settings.Review(name, value); err != nil {
			return nil, err
		}
	}
	if urls, given := properties[keyRegistry]; given {
		a[keyRegistry] = strings.TrimSpace(urls)
	}
	return a, a.unpackLoginModule()
}

func (a access) unpackLoginModule() error {
	const setting = "sasl.jaas.config"
	if a[setting] == "" {
		return nil
	}
	module, err := jaas.ParseModule(a[setting])
	if err != nil {
		return fmt.Errorf("%s: %w", setting, err)
	}
	delete(a, setting)
	for option, value := range module.Options {
		if name, known := otherNames[option]; known {
			a[name] = value
		}
	}
	return nil
}

// alternatives are the ways to give one thing. A layer that has any of them drops all from the layers below.
var alternatives = [][]string{
	{keyPassword, keyPasswordFile, keyToken, keyTokenFile, keyTokenURL},
	{keyUsername, keyToken, keyTokenFile, keyTokenURL},
	{"ssl.truststore.location", "ssl.truststore.certificates"},
	{"ssl.keystore.location", "ssl.key.location", "ssl.keystore.key", "ssl.keystore.certificate.chain"},
	{"ssl.keystore.password", "ssl.key.password", keyTLSPasswordFile},
}

func (a access) hasAny(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return a[key] != "" })
}

func (a access) overlaid(stronger access) access {
	merged := access{}
	maps.Copy(merged, a)
	for _, keys := range alternatives {
		if stronger.hasAny(keys...) {
			maps.DeleteFunc(merged, func(key, _ string) bool { return slices.Contains(keys, key) })
		}
	}
	maps.Copy(merged, stronger)
	return merged
}

// makePathsAbsolute lets a profile work from any folder.
func (a access) makePathsAbsolute() (err error) {
	for key, path := range a {
		if strings.HasSuffix(key, ".location") && path != "" {
			if a[key], err = filepath.Abs(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// resolveAccess puts a profile under what is given. The one in use by default stays out
// when another cluster may be meant, so that its password goes to no other.
func resolveAccess(cmd *cobra.Command) (access, error) {
	given, err := givenAccess(cmd)
	if err != nil {
		return nil, err
	}
	name, named := flagOrVariable(cmd, "profile")
	_, hasFile := flagOrVariable(cmd, "command-config")
	if _, hasBrokers := given[keyBrokers]; !named && (hasBrokers || hasFile) {
		return given, nil
	}
	saved, err := loadProfiles()
	if err != nil {
		return nil, err
	}
	if !named && saved.Current == "" {
		return given, nil
	} else if !named {
		name = saved.Current
	}
	profile, err := saved.find(name)
	if err == nil && !named && cmd.Flag(registryFlag) != nil {
		err = profile.checkKnowsRegistry(name, given)
	}
	return profile.overlaid(given), err
}

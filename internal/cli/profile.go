package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const profilesVersion = 1

// profiles is the file of saved clusters. Only its owner may read it.
type profiles struct {
	Version  int               `json:"version"`
	Current  string            `json:"current,omitempty"`
	Profiles map[string]access `json:"profiles"`
}

func profilesPath() (string, error) {
	folder, err := os.UserConfigDir()
	return filepath.Join(folder, "sillage", "profiles.json"), err
}

func loadProfiles() (*profiles, error) {
	saved := &profiles{Version: profilesVersion}
	path, err := profilesPath()
	if err != nil {
		return saved, nil // A user with no home has none.
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission):
		return saved, nil
	case err != nil:
		return nil, err
	case info.Mode().Perm()&0o077 != 0:
		return nil, fmt.Errorf("%s may hold passwords, and other users have access to it; run chmod 600 on it", path)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal([]byte(strings.TrimPrefix(string(content), "\uFEFF")), saved)
	switch {
	case saved.Version > profilesVersion:
		return nil, fmt.Errorf("%s is from a newer release: it has version %d, and this one reads up to %d", path, saved.Version, profilesVersion)
	case err != nil:
		return nil, fmt.Errorf("%s is not a file of profiles: %w", path, err)
	}
	return saved, nil
}

// store replaces the file whole, so that a crash cannot leave half of it.
func (p *profiles) store() error {
	path, err := profilesPath()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "profiles-*") // with mode 0600
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	encoder := newJSONEncoder(file)
	encoder.SetIndent("", "  ")
	if err := errors.Join(encoder.Encode(p), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (p *profiles) find(name string) (access, error) {
	if profile, exists := p.Profiles[name]; exists {
		return profile, nil
	}
	return nil, fmt.Errorf("there is no profile %q; see 'broker profile list'", name)
}

// A profileAction returns what to print under --format json, and otherwise.
type profileAction func(cmd *cobra.Command, saved *profiles, args []string) (value any, text string, err error)

func newProfileCommand() *cobra.Command {
	cmd := newParentCommand("profile", "Save clusters' addresses and logins for the other commands", `  broker profile save prod -b kafka.example.com:9092 --tls --username alice --password-file alice.txt
  broker topic list --profile prod`)
	format := "text"
	cmd.PersistentFlags().Var(oneOf(&format, "text", "json"), "format", "output format")
	add := func(use, short, example string, args cobra.PositionalArgs, action profileAction) *cobra.Command {
		verb := &cobra.Command{Use: use, Short: short, Example: "  broker profile " + example, Args: args}
		verb.RunE = func(cmd *cobra.Command, args []string) error {
			saved, err := loadProfiles()
			if err != nil {
				return err
			}
			value, text, err := action(cmd, saved, args)
			if err != nil {
				return err
			}
			return newPrinter(cmd, format == "json").result(value, text)
		}
		cmd.AddCommand(verb)
		return verb
	}
	save := add("save NAME", "Save what the flags, the variables and --command-config say, in place of any profile of that name",
		"save prod --command-config client.properties", exactArgs("NAME"), saveProfile)
	addAccessFlags(save.Flags())
	addRegistryFlag(save)
	add("use NAME", "Use a profile whenever a command is given no brokers", "use prod", exactArgs("NAME"), useProfile)
	add("unuse", "Use no profile unless one is named", "unuse", exactArgs(), useProfile)
	add("list", "List the profiles, without their secrets", "list", exactArgs(), listProfiles)
	add("delete NAME", "Delete a profile", "delete prod", exactArgs("NAME"), deleteProfile)
	return cmd
}

var profileName = regexp.MustCompile(`^[\pL\pN_.-]{1,64}$`)

func saveProfile(cmd *cobra.Command, saved *profiles, args []string) (any, string, error) {
	name := args[0]
	if !profileName.MatchString(name) {
		return nil, "", usageErrorf("a profile's name is up to 64 letters, digits, dots, dashes and underscores")
	}
	given, err := givenAccess(cmd)
	if err == nil {
		err = checkBrokers(given.brokers())
	}
	if err == nil {
		_, err = given.registryURLs()
	}
	if err != nil {
		return nil, "", err
	}
	if saved.Profiles == nil {
		saved.Profiles = map[string]access{}
	}
	saved.Profiles[name] = given
	return map[string]string{"saved": name}, sentence("Saved profile %s. Give it as --profile %[1]s, or run 'broker profile use %[1]s'.", name), saved.store()
}

func useProfile(_ *cobra.Command, saved *profiles, args []string) (any, string, error) {
	if len(args) == 0 {
		saved.Current = ""
		return map[string]any{"current": nil}, sentence("No profile is in use."), saved.store()
	}
	if _, err := saved.find(args[0]); err != nil {
		return nil, "", err
	}
	saved.Current = args[0]
	return map[string]any{"current": args[0]}, sentence("Using profile %s.", args[0]), saved.store()
}

func deleteProfile(_ *cobra.Command, saved *profiles, args []string) (any, string, error) {
	if _, err := saved.find(args[0]); err != nil {
		return nil, "", err
	}
	if delete(saved.Profiles, args[0]); saved.Current == args[0] {
		saved.Current = ""
	}
	return map[string][]string{"deleted": args}, sentence("Deleted profile %s.", args[0]), saved.store()
}

func listProfiles(_ *cobra.Command, saved *profiles, _ []string) (any, string, error) {
	type row struct {
		Name     string   `json:"name"`
		Current  bool     `json:"current"`
		Brokers  []string `json:"brokers"`
		TLS      bool     `json:"tls"`
		Username string   `json:"username"`
	}
	rows, table, yes := []row{}, newTable("NAME", "IN-USE", "BROKERS", "TLS", "USERNAME"), map[bool]string{true: "yes"}
	for _, name := range slices.Sorted(maps.Keys(saved.Profiles)) {
		profile := saved.Profiles[name]
		r := row{name, name == saved.Current, profile.brokers(), profile.usesTLS(), profile[keyUsername]}
		rows = append(rows, r)
		table.add(r.Name, yes[r.Current], strings.Join(r.Brokers, ","), yes[r.TLS], r.Username)
	}
	return rows, table.String(), nil
}

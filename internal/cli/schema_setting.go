package cli

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/sr"
)

// A schemaSetting is one that the registry has, and that a subject may have its own of.
type schemaSetting struct {
	name, short, example string
	values               []string
	// path is its route, and served the field in which a GET gives it. A PUT's field is name.
	path, served string
	// notSet is the code with which the registry says that a subject has none of its own.
	notSet int
}

var compatibilitySetting = schemaSetting{
	name:    "compatibility",
	short:   "Show or set which versions must read each other's records",
	example: "  broker schema compatibility\n  broker schema compatibility orders-value --set FULL_TRANSITIVE\n  broker schema compatibility orders-value --reset",
	values:  []string{"BACKWARD", "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE", "NONE"},
	path:    "/config", served: "compatibilityLevel", notSet: registryNoSubjectConfig,
}

var modeSetting = schemaSetting{
	name:    "mode",
	short:   "Show or set whether schemas may be registered or imported",
	example: "  broker schema mode\n  broker schema mode --set READONLY\n  broker schema mode orders-value --set IMPORT --force",
	values:  []string{"READWRITE", "READONLY", "READONLY_OVERRIDE", "IMPORT"},
	path:    "/mode", served: "mode", notSet: registryNoSubjectMode,
}

func newSchemaSettingCommand(flags *clientFlags, setting schemaSetting) *cobra.Command {
	var value string
	var reset, force bool
	cmd := &cobra.Command{
		Use:     setting.name + " [SUBJECT]",
		Short:   setting.short,
		Long:    setting.short + ".\n\nWith no subject it is the registry's, which holds for subjects that have none.",
		Example: setting.example,
		Args:    optionalSubject,
	}
	cmd.Flags().StringVar(&value, "set", "", "set it to `VALUE`: "+strings.Join(setting.values, ", "))
	cmd.Flags().BoolVar(&reset, "reset", false, "go back to the registry's, or to the default")
	if setting.name == modeSetting.name {
		cmd.Flags().BoolVar(&force, "force", false, "set IMPORT though there are schemas already")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		value = strings.ToUpper(strings.ReplaceAll(value, "-", "_"))
		switch setGiven := cmd.Flag("set").Changed; {
		case setGiven && !slices.Contains(setting.values, value):
			return usageErrorf("--set must be one of %s", strings.Join(setting.values, ", "))
		case setGiven && reset:
			return usageErrorf("give --set or --reset, not both")
		}
		subject, path := "", setting.path
		if len(args) > 0 {
			subject, path = args[0], path+"/"+url.PathEscape(args[0])
		}
		return flags.runOnRegistry(cmd, func(ctx context.Context, r registryClient) (err error) {
			if force {
				ctx = sr.WithParams(ctx, sr.Force)
			}
			if value != "" {
				err = r.Do(ctx, http.MethodPut, path, map[string]string{setting.name: value}, nil)
			} else if reset {
				err = r.Do(ctx, http.MethodDelete, path, nil, nil)
			}
			if err != nil && (!reset || !hasRegistryCode(err, registryNoSubject)) {
				return err
			}
			return r.showSetting(ctx, setting, subject, path)
		})
	}
	return cmd
}

func (r registryClient) showSetting(ctx context.Context, setting schemaSetting, subject, path string) error {
	var own, inForce map[string]any
	if err := r.Do(sr.WithParams(ctx, sr.DefaultToGlobal), http.MethodGet, path, nil, &inForce); err != nil {
		return err
	}
	source := "registry"
	if subject != "" {
		if err := r.Do(ctx, http.MethodGet, path, nil, &own); err != nil && !hasRegistryCode(err, setting.notSet, registryNoSubject) {
			return err
		}
		if own[setting.served] == inForce[setting.served] {
			source = "subject"
		}
	}
	table := newTable("SUBJECT", strings.ToUpper(setting.name), "SOURCE")
	table.add(subject, inForce[setting.served], source)
	shown := map[string]any{"subject": nil, setting.name: inForce[setting.served], "source": source}
	if subject != "" {
		shown["subject"] = subject
	}
	return r.result(shown, table.String())
}

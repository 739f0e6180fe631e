package cli

import (
	"context"
	"errors"
	"math"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/sr"
)

// latestVersion and everyVersion are how sr.Client names those in place of a number.
const latestVersion, everyVersion = -1, -2

func newSchemaCommand() *cobra.Command {
	cmd := newParentCommand("schema", "Register, check, list and delete the registry's schemas", `  broker schema register orders-value order.avsc
  broker schema check orders-value order-v2.avsc
  broker schema list`)
	cmd.Long = cmd.Short + `.

A subject is a series of versions of a schema. Serializers use TOPIC-value and
TOPIC-key, which have the ACLs of TOPIC. These commands ask only the registry,
which may be Confluent's.`
	flags := addClientFlags(cmd)
	addRegistryFlag(cmd)
	cmd.AddCommand(
		newSchemaListCommand(flags), newSchemaGetCommand(flags), newSchemaDeleteCommand(flags),
		newSchemaRegisterCommand(flags), newSchemaCheckCommand(flags),
		newSchemaSettingCommand(flags, compatibilitySetting), newSchemaSettingCommand(flags, modeSetting),
	)
	return cmd
}

// optionalSubject accepts one argument or none.
func optionalSubject(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return subjectAnd()(cmd, args)
}

// subjectAnd refuses an empty subject, which the registry's client would take for the whole registry.
func subjectAnd(more ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && args[0] == "" {
			return usageErrorf("SUBJECT is empty")
		}
		return exactArgs(append([]string{"SUBJECT"}, more...)...)(cmd, args)
	}
}

func addNumberFlag(cmd *cobra.Command, name, usage string) *number {
	value := &number{least: 1, most: math.MaxInt32}
	cmd.Flags().Var(value, name, usage)
	return value
}

// schemaVersion is what the commands print of a version.
type schemaVersion struct {
	Subject    string               `json:"subject,omitempty"`
	Version    int                  `json:"version,omitempty"`
	ID         int                  `json:"id"`
	Type       string               `json:"type"`
	Deleted    bool                 `json:"deleted,omitempty"`
	References []sr.SchemaReference `json:"references,omitempty"`
	Schema     string               `json:"schema,omitempty"`
}

func summarizeSchema(s sr.SubjectSchema) schemaVersion {
	return schemaVersion{Subject: s.Subject, Version: s.Version, ID: s.ID, Type: s.Type.String(), References: s.References}
}

func newSchemaListCommand(flags *clientFlags) *cobra.Command {
	var deleted bool
	cmd := &cobra.Command{
		Use:     "list [SUBJECT]",
		Short:   "List the subjects with their latest versions, or every version of one",
		Example: "  broker schema list\n  broker schema list orders-value --deleted",
		Args:    optionalSubject,
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.runOnRegistry(cmd, func(ctx context.Context, r registryClient) error { return r.list(ctx, args, deleted) })
		},
	}
	cmd.Flags().BoolVar(&deleted, "deleted", false, "include what is deleted, but not permanently")
	return cmd
}

func (r registryClient) list(ctx context.Context, subject []string, withDeleted bool) error {
	live, err := r.versions(ctx, subject)
	listed := live
	if withDeleted && (err == nil || hasRegistryCode(err, registryNoSubject)) {
		listed, err = r.versions(ctx, subject, sr.ShowDeleted)
	}
	if err != nil {
		return err
	}
	isLive := map[sr.SubjectVersion]bool{}
	for _, v := range live {
		isLive[sr.SubjectVersion{Subject: v.Subject, Version: v.Version}] = true
	}
	table := newTable("SUBJECT", "VERSION", "ID", "TYPE", "STATE")
	for i, v := range listed {
		listed[i].Deleted = !isLive[sr.SubjectVersion{Subject: v.Subject, Version: v.Version}]
		table.add(v.Subject, v.Version, v.ID, v.Type, map[bool]string{false: "live", true: "deleted"}[listed[i].Deleted])
	}
	return r.result(listed, table.String())
}

// versions lists those of the one subject, or with none the latest of each.
func (r registryClient) versions(ctx context.Context, subject []string, params ...sr.Param) ([]schemaVersion, error) {
	listed := []schemaVersion{}
	if len(subject) > 0 {
		found, err := r.Schemas(sr.WithParams(ctx, params...), subject[0])
		for _, s := range found {
			listed = append(listed, summarizeSchema(s))
		}
		return listed, err
	}
	// A page shrinks until its schemas fit in an answer.
	for size := 500; ; {
		found, err := r.AllSchemas(sr.WithParams(ctx, append(params, sr.LatestOnly, sr.Offset(len(listed)), sr.Limit(size))...))
		if hasRegistryCode(err, registryNotPermitted) && size > 1 {
			size /= 2
			continue
		}
		for _, s := range found {
			listed = append(listed, summarizeSchema(s))
		}
		if err != nil || len(found) != size {
			return listed, err
		}
	}
}

func newSchemaGetCommand(flags *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "get SUBJECT | --id N",
		Short:   "Print a schema",
		Example: "  broker schema get orders-value\n  broker schema get orders-value --version 1 > order.avsc\n  broker schema get --id 7 --format json",
		Args:    optionalSubject,
	}
	version := addNumberFlag(cmd, "version", "print this version, even if it is deleted (default: the latest)")
	id := addNumberFlag(cmd, "id", "print the schema with this id")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if id.set == (len(args) > 0) || id.set && version.set {
			return usageErrorf("give either SUBJECT, with or without --version, or --id")
		}
		return flags.runOnRegistry(cmd, func(ctx context.Context, r registryClient) (err error) {
			found := sr.SubjectSchema{ID: int(id.value)}
			switch {
			case id.set:
				found.Schema, err = r.SchemaByID(ctx, found.ID)
			case version.set:
				found, err = r.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), args[0], int(version.value))
			default:
				found, err = r.SchemaByVersion(ctx, args[0], latestVersion)
			}
			if err != nil {
				return err
			}
			shown, text := summarizeSchema(found), strings.TrimSuffix(found.Schema.Schema, "\n")+"\n"
			if shown.Schema = found.Schema.Schema; isTerminal(r.stdout) {
				text = printableLines(text)
			}
			return r.result(shown, text)
		})
	}
	return cmd
}

func newSchemaDeleteCommand(flags *clientFlags) *cobra.Command {
	var permanent bool
	cmd := &cobra.Command{
		Use:   "delete SUBJECT",
		Short: "Delete a subject, or one version of it",
		Long: `Delete a subject, or one version of it. Consumers can still read its records,
since a deleted schema is served by its id. After --permanent they cannot.`,
		Example: "  broker schema delete orders-value --version 2\n  broker schema delete orders-value --permanent",
		Args:    subjectAnd(),
	}
	version := addNumberFlag(cmd, "version", "delete only this version")
	cmd.Flags().BoolVar(&permanent, "permanent", false, "also remove the schemas, so that records written with them cannot be read")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return flags.runOnRegistry(cmd, func(ctx context.Context, r registryClient) error {
			remove := func(how sr.DeleteHow) ([]int, error) {
				if version.set {
					return []int{int(version.value)}, r.DeleteSchema(ctx, args[0], int(version.value), how)
				}
				return r.DeleteSubject(ctx, args[0], how)
			}
			versions, err := remove(sr.SoftDelete)
			already := hasRegistryCode(err, registrySubjectDeleted, registryVersionDeleted)
			if already && !permanent {
				return errors.New("that is already deleted; to remove it for good, add --permanent")
			}
			what := "Deleted"
			if permanent && (err == nil || already) {
				what = "Permanently deleted"
				if versions, err = remove(sr.HardDelete); err != nil && !already {
					r.remark("It is deleted, but not permanently.")
				}
			}
			if err != nil {
				return err
			}
			text := sentence("%s subject %s, with %s.", what, args[0], plural(len(versions), "version"))
			if version.set {
				text = sentence("%s version %d of %s.", what, version.value, args[0])
			}
			return r.result(map[string]any{"subject": args[0], "deleted": versions, "permanent": permanent}, text)
		})
	}
	return cmd
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/inspect"
)

const aclFilterHelp = `Each flag narrows the choice, and one that is repeated takes any of its values. Names, principals
and hosts are compared as written, so --topic '*' means only the ACLs for every topic. With
--pattern match, a name means all the ACLs that apply to it: literal, prefixed and wildcard.`

func newACLCommand() *cobra.Command {
	cmd := newParentCommand("acl", "Create, list and delete access control lists", `  broker acl create --principal alice --topic orders --producer
  broker acl list`)
	flags := addClientFlags(cmd)
	cmd.AddCommand(newACLCreateCommand(flags), newACLListCommand(flags), newACLDeleteCommand(flags))
	return cmd
}

func newACLCreateCommand(flags *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Allow or deny principals some operations",
		Long: `Allow or deny principals some operations. An ACL is made for each combination of the
principals, hosts, resources and operations given. An ACL that denies beats any that allows.`,
		Example: `  broker acl create --principal alice --topic orders --producer
  broker acl create --principal bob --topic orders --group billing --consumer
  broker acl create --principal etl --topic logs. --pattern prefixed --operation read,write
  broker acl create --principal '*' --host 10.9.0.0/16 --topic '*' --operation all --permission deny`,
		Args: exactArgs(),
	}
	choice := addACLFlags(cmd, []string{"literal", "prefixed"}, []string{"allow", "deny"})
	cmd.Flags().BoolVar(&choice.producer, "producer", false, "what a producer needs: write, describe and create on topics; write and describe on transactional ids")
	cmd.Flags().BoolVar(&choice.consumer, "consumer", false, "what a consumer needs: read and describe on topics; read on groups")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		bindings, err := choice.bindings()
		if err != nil {
			return err
		}
		return flags.run(cmd, func(ctx context.Context, c *client) error { return c.createACLs(ctx, bindings) })
	}
	return cmd
}

func addACLFilterFlags(cmd *cobra.Command) *aclChoice {
	return addACLFlags(cmd, []string{"any", "literal", "prefixed", "match"}, []string{"any", "allow", "deny"})
}

func newACLListCommand(flags *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List ACLs",
		Long:  "List ACLs.\n\n" + aclFilterHelp,
		Example: `  broker acl list
  broker acl list --principal alice
  broker acl list --topic orders --pattern match`,
		Args: exactArgs(),
	}
	choice := addACLFilterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filters, err := choice.filters()
		if err != nil {
			return err
		}
		return flags.run(cmd, func(ctx context.Context, c *client) error {
			found, err := c.findACLs(ctx, filters)
			if err != nil {
				return err
			}
			rows, table := tabulateACLs(found)
			return c.result(rows, table)
		})
	}
	return cmd
}

func newACLDeleteCommand(flags *clientFlags) *cobra.Command {
	var all, dryRun bool
	cmd := &cobra.Command{
		Use:   "delete",
		Short: "Delete ACLs",
		Long:  "Delete the ACLs that 'broker acl list' shows for the same flags.\n\n" + aclFilterHelp,
		Example: `  broker acl delete --principal alice --topic orders --operation write
  broker acl delete --principal alice --dry-run`,
		Args: exactArgs(),
	}
	choice := addACLFilterFlags(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "go ahead with no principal, host or resource named")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show what would be deleted, and delete nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filters, err := choice.filters()
		if err != nil {
			return err
		}
		if !all && len(choice.principals)+len(choice.hosts)+len(choice.resources()) == 0 {
			return usageErrorf("name a principal, a host or a resource, or pass --all")
		}
		return flags.run(cmd, func(ctx context.Context, c *client) error {
			remove, verb := c.deleteACLs, "Deleted"
			if dryRun {
				remove, verb = c.findACLs, "Would delete"
			}
			deleted, err := remove(ctx, filters)
			if err != nil && len(deleted) == 0 {
				return err
			}
			rows, text := reportACLs(verb, deleted)
			return errors.Join(err, c.result(struct {
				Deleted []aclRow `json:"deleted"`
				DryRun  bool     `json:"dry_run"`
			}{rows, dryRun}, text))
		})
	}
	return cmd
}

func (c *client) createACLs(ctx context.Context, bindings []acl.Binding) error {
	request := kmsg.NewPtrCreateACLsRequest()
	for _, b := range bindings {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceType(b.Type), ResourceName: b.Name, ResourcePatternType: kmsg.ACLResourcePatternType(b.Pattern),
			Principal: b.Principal, Host: b.Host, Operation: kmsg.ACLOperation(b.Operation), PermissionType: kmsg.ACLPermissionType(b.Permission),
		})
	}
	response, err := request.RequestWith(ctx, c.Kafka)
	if err != nil {
		return fmt.Errorf("cannot create ACLs: %w", err)
	}
	var created []acl.Binding
	for i, result := range response.Results[:min(len(response.Results), len(bindings))] {
		if result.ErrorCode == 0 {
			created = append(created, bindings[i])
		}
		err = cmp.Or(err, aclRefusal("create", result.ErrorCode, result.ErrorMessage))
	}
	if len(created) == 0 {
		return err
	}
	rows, text := reportACLs("Created", created)
	return errors.Join(err, c.result(map[string][]aclRow{"created": rows}, text))
}

func (c *client) findACLs(ctx context.Context, filters []kmsg.DeleteACLsRequestFilter) (found []acl.Binding, _ error) {
	for _, f := range filters {
		request := kmsg.DescribeACLsRequest{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
		}
		response, err := request.RequestWith(ctx, c.Kafka)
		if err != nil {
			return nil, fmt.Errorf("cannot list ACLs: %w", err)
		}
		if err := aclRefusal("list", response.ErrorCode, response.ErrorMessage); err != nil {
			return nil, err
		}
		for _, r := range response.Resources {
			for _, entry := range r.ACLs {
				found = append(found, acl.Binding{
					Resource: acl.Resource{Type: acl.ResourceType(r.ResourceType), Name: r.ResourceName}, Pattern: acl.Pattern(r.ResourcePatternType),
					Principal: entry.Principal, Host: entry.Host, Operation: acl.Operation(entry.Operation), Permission: acl.Permission(entry.PermissionType),
				})
			}
		}
	}
	return found, nil
}

// deleteACLs returns what was deleted even when some of it failed.
func (c *client) deleteACLs(ctx context.Context, filters []kmsg.DeleteACLsRequestFilter) (deleted []acl.Binding, _ error) {
	response, err := (&kmsg.DeleteACLsRequest{Filters: filters}).RequestWith(ctx, c.Kafka)
	if err != nil {
		return nil, fmt.Errorf("cannot delete ACLs: %w", err)
	}
	for _, result := range response.Results {
		err = cmp.Or(err, aclRefusal("delete", result.ErrorCode, result.ErrorMessage))
		for _, m := range result.MatchingACLs {
			if err = cmp.Or(err, aclRefusal("delete", m.ErrorCode, m.ErrorMessage)); m.ErrorCode == 0 {
				deleted = append(deleted, acl.Binding{
					Resource: acl.Resource{Type: acl.ResourceType(m.ResourceType), Name: m.ResourceName}, Pattern: acl.Pattern(m.ResourcePatternType),
					Principal: m.Principal, Host: m.Host, Operation: acl.Operation(m.Operation), Permission: acl.Permission(m.PermissionType),
				})
			}
		}
	}
	return deleted, err
}

func aclRefusal(verb string, code int16, message *string) error {
	if err := inspect.BrokerError(code, message); err != nil {
		return fmt.Errorf("cannot %s ACLs: %w", verb, err)
	}
	return nil
}

type aclRow struct {
	Principal    string `json:"principal"`
	Host         string `json:"host"`
	Permission   string `json:"permission"`
	Operation    string `json:"operation"`
	ResourceType string `json:"resource_type"`
	Pattern      string `json:"pattern"`
	Name         string `json:"name"`
}

// tabulateACLs sorts the ACLs, and lists each once.
func tabulateACLs(bindings []acl.Binding) ([]aclRow, string) {
	slices.SortFunc(bindings, func(a, b acl.Binding) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Pattern, b.Pattern),
			cmp.Compare(a.Host, b.Host), cmp.Compare(a.Permission, b.Permission), cmp.Compare(a.Operation, b.Operation))
	})
	rows, table := []aclRow{}, newTable("PRINCIPAL", "HOST", "PERMISSION", "OPERATION", "RESOURCE", "PATTERN", "NAME")
	for _, b := range slices.Compact(bindings) {
		rows = append(rows, aclRow{b.Principal, b.Host, b.Permission.String(), b.Operation.String(), b.Type.String(), b.Pattern.String(), b.Name})
		table.add(b.Principal, b.Host, b.Permission, b.Operation, b.Type, b.Pattern, b.Name)
	}
	return rows, table.String()
}

func reportACLs(verb string, bindings []acl.Binding) ([]aclRow, string) {
	rows, table := tabulateACLs(bindings)
	if len(rows) == 0 {
		return rows, "No ACL matches.\n"
	}
	return rows, paragraphs(sentence("%s %s.", verb, plural(len(rows), "ACL")), table)
}

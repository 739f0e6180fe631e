package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/inspect"
)

// defaultEntityName is how Kafka's tools show the entity that stands for every other.
const defaultEntityName = "<default>"

func newQuotaCommand() *cobra.Command {
	cmd := newParentCommand("quota", "Limit what users and clients may produce, fetch and create", `  broker quota set --user ana producer_byte_rate=1048576
  broker quota list`)
	flags := addClientFlags(cmd)
	cmd.AddCommand(newQuotaSetCommand(flags), newQuotaListCommand(flags), newQuotaDeleteCommand(flags))
	return cmd
}

// quotaEntity holds a name for each type of entity that is given. It is nil for the default.
type quotaEntity map[string]*string

var quotaEntityTypes = []string{"user", "client-id"}

func addQuotaEntityFlags(cmd *cobra.Command) {
	cmd.Flags().String("user", "", "the user's `NAME`, without User:; clients that do not log in are ANONYMOUS")
	cmd.Flags().Bool("default-user", false, "each user that has no quota of its own")
	cmd.Flags().String("client-id", "", "the client `ID`")
	cmd.Flags().Bool("default-client-id", false, "each client id that has no quota of its own")
}

func readQuotaEntity(cmd *cobra.Command, required bool) (quotaEntity, error) {
	entity := quotaEntity{}
	for _, kind := range quotaEntityTypes {
		named, isDefault := cmd.Flag(kind), cmd.Flag("default-"+kind).Value.String() == "true"
		switch name := named.Value.String(); {
		case named.Changed && isDefault:
			return nil, usageErrorf("give either --%s or --default-%s", kind, kind)
		case named.Changed && name == "":
			return nil, usageErrorf("--%s is empty", kind)
		case kind == "user" && strings.HasPrefix(name, "User:"):
			return nil, usageErrorf("give --user without User:")
		case named.Changed:
			entity[kind] = &name
		case isDefault:
			entity[kind] = nil
		}
	}
	if required && len(entity) == 0 {
		return nil, usageErrorf("say whose quota it is, with --user, --default-user, --client-id or --default-client-id")
	}
	return entity, nil
}

func (e quotaEntity) cell(kind string) string {
	name, given := e[kind]
	if !given {
		return ""
	}
	return *cmp.Or(name, new(defaultEntityName))
}

func (e quotaEntity) String() string {
	var parts []string
	for _, kind := range slices.Backward(slices.Sorted(maps.Keys(e))) {
		parts = append(parts, kind+" "+e.cell(kind))
	}
	return strings.Join(parts, " with ")
}

// entityQuotas is one entity in a command's JSON.
type entityQuotas struct {
	Entity quotaEntity        `json:"entity"`
	Quotas map[string]float64 `json:"quotas"`
}

func newQuotaSetCommand(flags *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set KEY=RATE...",
		Short: "Set quotas of a user, a client id or the two together",
		Long: `Set quotas of a user, a client id or the two together. Others keep their values.
Each rate is for one second on one broker.

  producer_byte_rate        bytes produced
  consumer_byte_rate        bytes fetched
  controller_mutation_rate  partitions created or deleted`,
		Example: `  broker quota set --user ana producer_byte_rate=1048576 consumer_byte_rate=4194304
  broker quota set --default-client-id controller_mutation_rate=10`,
		RunE: func(cmd *cobra.Command, args []string) error {
			entity, err := readQuotaEntity(cmd, true)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return usageErrorf("missing KEY=RATE")
			}
			set := entityQuotas{entity, map[string]float64{}}
			var ops []kmsg.AlterClientQuotasRequestEntryOp
			for _, arg := range args {
				key, text, _ := strings.Cut(arg, "=")
				rate, err := strconv.ParseFloat(text, 64)
				if err != nil || !(rate > 0) || math.IsInf(rate, 0) {
					return usageErrorf("%q is not KEY=RATE with a number above 0", arg)
				}
				set.Quotas[key], ops = rate, append(ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Value: rate})
			}
			return flags.run(cmd, func(ctx context.Context, c *client) error {
				if err := c.alterQuotas(ctx, entity, ops); err != nil {
					return err
				}
				return c.result(set, sentence("Set %s of %s.", plural(len(ops), "quota"), entity))
			})
		},
	}
	addQuotaEntityFlags(cmd)
	return cmd
}

func newQuotaDeleteCommand(flags *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete [KEY...]",
		Short: "Delete some or all quotas of a user, a client id or the two together",
		Example: `  broker quota delete --user ana producer_byte_rate
  broker quota delete --default-client-id`,
		RunE: func(cmd *cobra.Command, keys []string) error {
			entity, err := readQuotaEntity(cmd, true)
			if err != nil {
				return err
			}
			return flags.run(cmd, func(ctx context.Context, c *client) error { return c.deleteQuotas(ctx, entity, keys) })
		},
	}
	addQuotaEntityFlags(cmd)
	return cmd
}

func (c *client) deleteQuotas(ctx context.Context, entity quotaEntity, keys []string) error {
	found, err := c.describeQuotas(ctx, entity, true)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return fmt.Errorf("%s has no quotas; see 'broker quota list'", entity)
	}
	if len(keys) == 0 {
		keys = slices.Collect(maps.Keys(found[0].Quotas))
	}
	deleted := entityQuotas{entity, map[string]float64{}}
	var ops []kmsg.AlterClientQuotasRequestEntryOp
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		rate, has := found[0].Quotas[key]
		if !has {
			return fmt.Errorf("%s has no quota %q, only %s", entity, key, strings.Join(slices.Sorted(maps.Keys(found[0].Quotas)), ", "))
		}
		deleted.Quotas[key], ops = rate, append(ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Remove: true})
	}
	if err := c.alterQuotas(ctx, entity, ops); err != nil {
		return err
	}
	return c.result(deleted, sentence("Deleted %s of %s.", plural(len(ops), "quota"), entity))
}

func newQuotaListCommand(flags *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the quotas that are set",
		Example: `  broker quota list
  broker quota list --user ana`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			filter, err := readQuotaEntity(cmd, false)
			if err != nil {
				return err
			}
			return flags.run(cmd, func(ctx context.Context, c *client) error { return c.listQuotas(ctx, filter) })
		},
	}
	addQuotaEntityFlags(cmd)
	return cmd
}

func (c *client) listQuotas(ctx context.Context, filter quotaEntity) error {
	found, err := c.describeQuotas(ctx, filter, false)
	if err != nil {
		return err
	}
	table := newTable("USER", "CLIENT-ID", "QUOTA", "RATE")
	for _, entry := range found {
		for _, key := range slices.Sorted(maps.Keys(entry.Quotas)) {
			table.add(entry.Entity.cell("user"), entry.Entity.cell("client-id"), key, strconv.FormatFloat(entry.Quotas[key], 'f', -1, 64))
		}
	}
	return c.result(found, table.String())
}

// describeQuotas leaves out the quotas that Kafka has on IP addresses.
func (c *client) describeQuotas(ctx context.Context, filter quotaEntity, strict bool) ([]entityQuotas, error) {
	request := kmsg.DescribeClientQuotasRequest{Strict: strict}
	for kind, name := range filter {
		component := kmsg.DescribeClientQuotasRequestComponent{EntityType: kind, Match: name}
		if name == nil {
			component.MatchType = kmsg.QuotasMatchTypeDefault
		}
		request.Components = append(request.Components, component)
	}
	response, err := request.RequestWith(ctx, c.Kafka)
	if err == nil {
		err = inspect.BrokerError(response.ErrorCode, response.ErrorMessage)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list quotas: %w", err)
	}
	found := []entityQuotas{}
	for _, entry := range response.Entries {
		described := entityQuotas{quotaEntity{}, map[string]float64{}}
		for _, part := range entry.Entity {
			described.Entity[part.Type] = part.Name
		}
		for _, value := range entry.Values {
			described.Quotas[value.Key] = value.Value
		}
		if _, isIP := described.Entity["ip"]; !isIP {
			found = append(found, described)
		}
	}
	slices.SortFunc(found, func(a, b entityQuotas) int {
		return cmp.Or(cmp.Compare(a.Entity.cell("user"), b.Entity.cell("user")), cmp.Compare(a.Entity.cell("client-id"), b.Entity.cell("client-id")))
	})
	return found, nil
}

func (c *client) alterQuotas(ctx context.Context, entity quotaEntity, ops []kmsg.AlterClientQuotasRequestEntryOp) error {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: ops}
	for kind, name := range entity {
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
	}
	request := kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
	response, err := request.RequestWith(ctx, c.Kafka)
	if err == nil {
		for _, result := range response.Entries {
			err = inspect.BrokerError(result.ErrorCode, result.ErrorMessage)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot change the quotas of %s: %w", entity, err)
	}
	return nil
}

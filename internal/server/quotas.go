package server

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/quota"
	"github.com/sillage-io/sillage/protocol"
)

// The types of entity that Kafka has.
const (
	userEntity     = "user"
	clientIDEntity = "client-id"
	ipEntity       = "ip"
)

const maxQuotaNameBytes = 1024

func (s *Server) quotaAPIs() []api {
	return []api{handle(0, 1, s.describeClientQuotas), handle(0, 1, s.alterClientQuotas)}
}

func invalidQuota(format string, args ...any) error {
	return protocol.Errorf(kerr.InvalidRequest, format, args...)
}

// namePart returns the part of an entity that has a type, or nil.
func namePart(entity *quota.Entity, entityType string) *quota.Name {
	switch entityType {
	case userEntity:
		return &entity.User
	case clientIDEntity:
		return &entity.ClientID
	}
	return nil
}

func (s *Server) describeClientQuotas(_ context.Context, from caller, request *kmsg.DescribeClientQuotasRequest) *kmsg.DescribeClientQuotasResponse {
	err := s.authorize(from, acl.DescribeConfigs, acl.Cluster())
	if err = cmp.Or(err, checkQuotaFilter(request.Components)); err != nil {
		return &kmsg.DescribeClientQuotasResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	table := s.member.Image().Quotas()
	entities := slices.DeleteFunc(slices.Collect(maps.Keys(table)), func(entity quota.Entity) bool { return !matchesQuotaFilter(entity, request) })
	slices.SortFunc(entities, func(a, b quota.Entity) int {
		return cmp.Or(cmp.Compare(a.User.Text, b.User.Text), cmp.Compare(a.ClientID.Text, b.ClientID.Text), cmp.Compare(a.String(), b.String()))
	})
	response := &kmsg.DescribeClientQuotasResponse{Entries: make([]kmsg.DescribeClientQuotasResponseEntry, len(entities))}
	for i, entity := range entities {
		response.Entries[i] = describeQuota(entity, table[entity])
	}
	return response
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	seen := map[string]bool{}
	for _, component := range components {
		switch kind := component.EntityType; {
		case kind == "":
			return invalidQuota("the filter has an empty entity type")
		case seen[kind]:
			return invalidQuota("the filter names the entity type %s more than once", kind)
		case kind != userEntity && kind != clientIDEntity && kind != ipEntity:
			return protocol.Errorf(kerr.UnsupportedVersion, "there is no entity type %.100q", kind)
		case component.MatchType < kmsg.QuotasMatchTypeExact || component.MatchType > kmsg.QuotasMatchTypeAny:
			return invalidQuota("there is no match type %d", int8(component.MatchType))
		case (component.MatchType == kmsg.QuotasMatchTypeExact) != (component.Match != nil):
			return invalidQuota("a filter has a name if, and only if, it asks for an exact match")
		}
		seen[component.EntityType] = true
	}
	if seen[ipEntity] && len(seen) > 1 {
		return invalidQuota("a filter cannot combine ip with user or client-id")
	}
	return nil
}

func matchesQuotaFilter(entity quota.Entity, filter *kmsg.DescribeClientQuotasRequest) bool {
	for _, component := range filter.Components {
		name := namePart(&entity, component.EntityType)
		switch {
		case name == nil || !name.Present,
			component.MatchType == kmsg.QuotasMatchTypeExact && (name.Text == "" || name.Text != *component.Match),
			component.MatchType == kmsg.QuotasMatchTypeDefault && name.Text != "":
			return false
		}
		*name = quota.Name{}
	}
	return !filter.Strict || entity == quota.Entity{}
}

func describeQuota(entity quota.Entity, rates *quota.Rates) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for _, entityType := range []string{userEntity, clientIDEntity} {
		name, part := namePart(&entity, entityType), kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType}
		if name.Text != "" {
			part.Name = &name.Text
		}
		if name.Present {
			entry.Entity = append(entry.Entity, part)
		}
	}
	for kind, rate := range rates {
		if rate > 0 {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: quota.Kind(kind).String(), Value: rate})
		}
	}
	return entry
}

func (s *Server) alterClientQuotas(ctx context.Context, from caller, request *kmsg.AlterClientQuotasRequest) *kmsg.AlterClientQuotasResponse {
	asked, repeated := distinct(request.Entries, quotaEntityKey)
	outcomes := make([]error, len(asked))
	err := s.authorize(from, acl.AlterConfigs, acl.Cluster())
	if err == nil {
		err = s.edit(ctx, 0, request.ValidateOnly, func(draft *metadata.Draft) error {
			altered := map[quota.Entity]quota.Rates{}
			for i, entry := range asked {
				if outcomes[i] = invalidQuota("the request names the entity more than once"); !repeated[quotaEntityKey(entry)] {
					outcomes[i] = alterQuota(draft.Image().Quotas(), entry, altered)
				}
			}
			return draft.SetQuotas(altered)
		})
	}
	response := &kmsg.AlterClientQuotasResponse{Entries: make([]kmsg.AlterClientQuotasResponseEntry, len(asked))}
	for i, entry := range asked {
		answer, err := &response.Entries[i], cmp.Or(outcomes[i], err)
		answer.ErrorCode, answer.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		for _, part := range entry.Entity {
			answer.Entity = append(answer.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
	}
	return response
}

// quotaEntityKey is the same for the same entity, valid or not, in whichever order its parts come.
func quotaEntityKey(entry kmsg.AlterClientQuotasRequestEntry) string {
	parts := make([]string, len(entry.Entity))
	for i, part := range entry.Entity {
		if parts[i] = part.Type; part.Name != nil {
			parts[i] += "=" + *part.Name
		}
	}
	slices.Sort(parts)
	return fmt.Sprintf("%q", parts)
}

// alterQuota adds an entity's new rates to altered, unless the entry has a fault.
func alterQuota(current quota.Table, entry kmsg.AlterClientQuotasRequestEntry, altered map[quota.Entity]quota.Rates) error {
	entity, err := parseQuotaEntity(entry.Entity)
	if err != nil {
		return err
	}
	var rates quota.Rates
	if known := current[entity]; known != nil {
		rates = *known
	}
	seen := map[string]bool{}
	for _, op := range entry.Ops {
		kind, err := quota.ParseKind(op.Key)
		switch {
		case seen[op.Key]:
			return invalidQuota("the entity has the key %.100q more than once", op.Key)
		case op.Remove && err != nil: // It is not set, so that is done.
		case op.Remove:
			rates[kind] = 0
		case err != nil:
			return invalidQuota("%v", err)
		case kind.Check(op.Value) != nil:
			return invalidQuota("%v", kind.Check(op.Value))
		default:
			rates[kind] = op.Value
		}
		seen[op.Key] = true
	}
	altered[entity] = rates
	return nil
}

func parseQuotaEntity(parts []kmsg.AlterClientQuotasRequestEntryEntity) (entity quota.Entity, _ error) {
	if len(parts) == 0 {
		return entity, invalidQuota("the entity is empty")
	}
	for _, part := range parts {
		name := namePart(&entity, part.Type)
		switch {
		case part.Type == ipEntity:
			return entity, invalidQuota("this broker enforces no quotas on IP addresses; see max.connections.per.ip")
		case name == nil:
			return entity, invalidQuota("there is no entity type %.100q", part.Type)
		case name.Present:
			return entity, invalidQuota("the entity has more than one %s", part.Type)
		case part.Name == nil:
			name.Present = true
		case *part.Name == "" || len(*part.Name) > maxQuotaNameBytes:
			return entity, invalidQuota("the %s of a quota has from 1 to %d bytes, or is null for the default", part.Type, maxQuotaNameBytes)
		default:
			*name = quota.Name{Present: true, Text: *part.Name}
		}
	}
	return entity, nil
}

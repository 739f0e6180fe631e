package metadata

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/quota"
	"github.com/sillage-io/sillage/protocol"
)

// maxQuotaEntities bounds the users and client ids that have quotas of their own.
const maxQuotaEntities = 20_000

// Quotas returns the client quotas, which the caller must not change.
func (im *Image) Quotas() quota.Table { return im.quotas }

// SetQuotas replaces the quotas of some entities. One with no rate is removed.
func (d *Draft) SetQuotas(rates map[quota.Entity]quota.Rates) error {
	changed, count := quota.Table{}, len(d.image.quotas)
	for entity, next := range rates {
		switch current := d.image.quotas[entity]; {
		case current == nil && next == quota.Rates{}, current != nil && next == *current:
		case next == quota.Rates{}:
			changed[entity] = nil
			count--
		case current == nil:
			changed[entity] = &next
			count++
		default:
			changed[entity] = &next
		}
	}
	if count > maxQuotaEntities {
		return protocol.Errorf(kerr.PolicyViolation, "at most %d entities have quotas of their own: use defaults for the rest", maxQuotaEntities)
	}
	if len(changed) > 0 {
		d.set(change{Quotas: changed})
	}
	return nil
}

package wire

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	quotaEntry = kmsg.AlterClientQuotasRequestEntry
	quotaOp    = kmsg.AlterClientQuotasRequestEntryOp
	quotaMatch = kmsg.DescribeClientQuotasRequestComponent
)

const (
	produceRate  = "producer_byte_rate"
	fetchRate    = "consumer_byte_rate"
	mutationRate = "controller_mutation_rate"
)

// quotaOf reads an entity as type=name with commas between. A bare type is the default.
func quotaOf(entity string, ops ...quotaOp) quotaEntry {
	entry := quotaEntry{Ops: ops}
	for part := range strings.FieldsFuncSeq(entity, func(r rune) bool { return r == ',' }) {
		kind, name := splitConfig(part)
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
	}
	return entry
}

func rateOf(key string, rate float64) quotaOp { return quotaOp{Key: key, Value: rate} }

func alterQuotas(t *testing.T, version int16, validateOnly bool, entries ...quotaEntry) []kmsg.AlterClientQuotasResponseEntry {
	t.Helper()
	return call[*kmsg.AlterClientQuotasResponse](t, seed(t), &kmsg.AlterClientQuotasRequest{Version: version, Entries: entries, ValidateOnly: validateOnly}).Entries
}

// setQuota also removes the quota when the test ends.
func setQuota(t *testing.T, version int16, entity string, ops ...quotaOp) {
	t.Helper()
	mustSucceed(t, "set a quota", only(t, alterQuotas(t, version, false, quotaOf(entity, ops...))).ErrorCode)
	t.Cleanup(func() {
		for i := range ops {
			ops[i].Remove = true
		}
		alterQuotas(t, version, false, quotaOf(entity, ops...))
	})
}

func describeQuotas(t *testing.T, version int16, strict bool, filter ...quotaMatch) *kmsg.DescribeClientQuotasResponse {
	t.Helper()
	return call[*kmsg.DescribeClientQuotasResponse](t, seed(t), &kmsg.DescribeClientQuotasRequest{Version: version, Strict: strict, Components: filter})
}

// quotasIn returns the rates by entity, which it writes as quotaOf reads it.
func quotasIn(response *kmsg.DescribeClientQuotasResponse) map[string]string {
	found := map[string]string{}
	for _, entry := range response.Entries {
		var parts []string
		for _, part := range entry.Entity {
			if parts = append(parts, part.Type); part.Name != nil {
				parts[len(parts)-1] += "=" + *part.Name
			}
		}
		rates := map[string]float64{}
		for _, value := range entry.Values {
			rates[value.Key] = value.Value
		}
		found[strings.Join(slices.Sorted(slices.Values(parts)), ",")] = fmt.Sprint(rates)
	}
	return found
}

func TestQuotasAreSetFilteredAndRemoved(t *testing.T) {
	eachVersion(t, kmsg.AlterClientQuotas, func(t *testing.T, version int16) {
		name := uniqueName(t) + " é/*"
		user, anyClient, oneClient := "user="+name, "client-id,user="+name, "client-id=c,user="+name
		setQuota(t, version, user, rateOf(produceRate, 100), rateOf(mutationRate, 0.5))
		setQuota(t, version, anyClient, rateOf(fetchRate, 200))
		setQuota(t, version, oneClient, rateOf(fetchRate, 300))
		mustSucceed(t, "validating", only(t, alterQuotas(t, version, true, quotaOf(user, rateOf(fetchRate, 1)))).ErrorCode)
		all := map[string]string{
			user: "map[controller_mutation_rate:0.5 producer_byte_rate:100]", anyClient: "map[consumer_byte_rate:200]", oneClient: "map[consumer_byte_rate:300]",
		}
		byUser := quotaMatch{EntityType: "user", Match: &name}
		matches := func(strict bool, more []quotaMatch, want ...string) {
			t.Helper()
			wanted := maps.Clone(all)
			maps.DeleteFunc(wanted, func(entity, _ string) bool { return !slices.Contains(want, entity) })
			eventually(t, show(more), wanted, func() map[string]string { return quotasIn(describeQuotas(t, version, strict, append(more, byUser)...)) })
		}
		matches(false, nil, user, anyClient, oneClient)
		matches(true, nil, user)
		matches(true, []quotaMatch{{EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeAny}}, anyClient, oneClient)
		matches(false, []quotaMatch{{EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeDefault}}, anyClient)
		matches(false, []quotaMatch{{EntityType: "client-id", Match: new("c")}}, oneClient)
		matches(false, []quotaMatch{{EntityType: "client-id", Match: new("")}})
		equal(t, "without a filter", quotasIn(describeQuotas(t, version, false))[user], all[user])
		equal(t, "strictly without a filter", len(describeQuotas(t, version, true).Entries), 0)

		for _, result := range alterQuotas(t, version, false,
			quotaOf(user, quotaOp{Key: mutationRate, Remove: true}, quotaOp{Key: "unheard_of", Remove: true}),
			quotaOf(oneClient, quotaOp{Key: fetchRate, Remove: true})) {
			mustSucceed(t, "removing", result.ErrorCode)
		}
		all[user] = "map[producer_byte_rate:100]"
		matches(false, nil, user, anyClient)
	})
}

func TestInvalidQuotasAreRefusedAlone(t *testing.T) {
	t.Parallel()
	user, valid := "user="+uniqueName(t), rateOf(produceRate, 1)
	eachCase(t, map[string][]quotaEntry{
		"no entity":       {quotaOf("", valid)},
		"unknown type":    {quotaOf("tenant=a", valid)},
		"empty name":      {quotaOf("user=", valid)},
		"ip with a user":  {quotaOf("ip=127.0.0.1,"+user, valid)},
		"unknown key":     {quotaOf(user, rateOf("speed", 1))},
		"zero":            {quotaOf(user, rateOf(produceRate, 0))},
		"negative":        {quotaOf(user, rateOf(mutationRate, -1))},
		"part of a byte":  {quotaOf(user, rateOf(fetchRate, 1.5))},
		"too large":       {quotaOf(user, rateOf(fetchRate, 1e19))},
		"a key twice":     {quotaOf(user, valid, valid)},
		"an entity twice": {quotaOf(user, valid), quotaOf(user, rateOf(fetchRate, 1))},
	}, func(t *testing.T, entries []quotaEntry) {
		other, codes := uniqueName(t), map[bool]string{}
		for _, result := range alterQuotas(t, 1, true, append(entries, quotaOf("user="+other, valid))...) {
			isOther := len(result.Entity) == 1 && show(result.Entity[0].Name) == show(other)
			codes[isOther] += codeName(result.ErrorCode)
		}
		equal(t, "the codes", codes, map[bool]string{false: kerr.InvalidRequest.Message, true: codeName(0)})
	})
}

func TestQuotasThatAreNotEnforcedAreRefused(t *testing.T) {
	t.Parallel()
	for _, entry := range []quotaEntry{
		quotaOf("user="+uniqueName(t), rateOf("request_percentage", 10)), quotaOf("ip=127.0.0.1", rateOf("connection_creation_rate", 10)),
	} {
		wantCode(t, entry.Ops[0].Key, only(t, alterQuotas(t, 1, true, entry)).ErrorCode, fewerQuotas.choose(t, kerr.InvalidRequest, nil))
	}
}

func TestInvalidQuotaFilters(t *testing.T) {
	t.Parallel()
	anyOf := func(kind string) quotaMatch { return quotaMatch{EntityType: kind, MatchType: kmsg.QuotasMatchTypeAny} }
	for _, c := range []struct {
		filter []quotaMatch
		want   *kerr.Error
	}{
		{[]quotaMatch{anyOf("ip")}, nil},
		{[]quotaMatch{anyOf("tenant")}, kerr.UnsupportedVersion},
		{[]quotaMatch{anyOf("")}, kerr.InvalidRequest},
		{[]quotaMatch{anyOf("user"), anyOf("user")}, kerr.InvalidRequest},
		{[]quotaMatch{anyOf("user"), anyOf("ip")}, kerr.InvalidRequest},
		{[]quotaMatch{{EntityType: "user"}}, kerr.InvalidRequest},
		{[]quotaMatch{{EntityType: "user", MatchType: kmsg.QuotasMatchTypeDefault, Match: new("a")}}, kerr.InvalidRequest},
		{[]quotaMatch{{EntityType: "user", MatchType: 3}}, kerr.InvalidRequest},
	} {
		wantCode(t, show(c.filter), describeQuotas(t, 1, false, c.filter...).ErrorCode, c.want)
	}
}

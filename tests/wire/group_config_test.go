package wire

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func groupResource(id string) resource { return resource{kmsg.ConfigResourceTypeGroupConfig, id} }

func TestDescribeConfigsOfAGroup(t *testing.T) {
	eachVersion(t, kmsg.DescribeConfigs, func(t *testing.T, version int16) {
		r := groupResource(uniqueName(t))
		configs := r.configsWith(t, r.describeRequest(version))
		equal(t, "configs", len(configs), 21)
		for name, synonym := range map[string]string{
			"consumer.session.timeout.ms":      "group.consumer.session.timeout.ms=45000",
			"share.partition.max.record.locks": "group.share.partition.max.record.locks=2000",
			"share.auto.offset.reset":          "share.auto.offset.reset=latest",
			"share.isolation.level":            "share.isolation.level=read_uncommitted",
			"share.renew.acknowledge.enable":   "share.renew.acknowledge.enable=true",
		} {
			_, value := splitConfig(synonym)
			equal(t, name, configs[name].Value, value)
			equal(t, name+": source", configs[name].Source, kmsg.ConfigSourceDefaultConfig)
			equal(t, name+": synonyms", synonymsOf(configs[name]), []string{synonym + " DEFAULT_CONFIG"})
		}
		unnamed := groupResource("")
		wantCode(t, "no name", unnamed.describeWith(t, unnamed.describeRequest(version)).ErrorCode, kerr.InvalidRequest)
	})
}

func TestAlteringAGroupsConfigs(t *testing.T) {
	t.Parallel()
	const timeout, reset = "consumer.session.timeout.ms", "share.auto.offset.reset"
	r := groupResource(uniqueName(t))
	mustSucceed(t, "set", r.alter(t, set(timeout+"=50000"), set(reset+"=by_duration:P1DT2H")))
	r.awaitOverrides(t, "set", map[string]string{timeout: "50000", reset: "by_duration:P1DT2H"})
	equal(t, "synonyms", synonymsOf(r.configs(t)[timeout]), []string{timeout + "=50000 GROUP_CONFIG", "group." + timeout + "=45000 DEFAULT_CONFIG"})

	wantCode(t, "one bad value of two", r.alter(t, set(timeout+"=55000"), set(reset+"=soon")), kerr.InvalidConfig)
	request := r.alterRequest(1, set(timeout+"=56000"))
	request.ValidateOnly = true
	mustSucceed(t, "validate", r.alterWith(t, request).ErrorCode)
	mustSucceed(t, "unset", r.alter(t, unset(reset)))
	r.awaitOverrides(t, "unset", map[string]string{timeout: "50000"})

	mustSucceed(t, "replace", r.replace(t, 2, false, reset+"=earliest").ErrorCode)
	r.awaitOverrides(t, "replaced", map[string]string{reset: "earliest"})
	wantCode(t, "no name", groupResource("").alter(t, set(reset+"=earliest")), kerr.InvalidRequest)
}

func TestGroupConfigValuesAreChecked(t *testing.T) {
	t.Parallel()
	r := groupResource(uniqueName(t))
	for config, want := range map[string]*kerr.Error{
		"consumer.session.timeout.ms=60000":          nil,
		"consumer.session.timeout.ms=60001":          kerr.InvalidConfig,
		"consumer.heartbeat.interval.ms=0":           kerr.InvalidConfig,
		"share.delivery.count.limit=10":              nil,
		"share.delivery.count.limit=11":              kerr.InvalidConfig,
		"share.partition.max.record.locks=99":        kerr.InvalidConfig,
		"share.record.lock.duration.ms=soon":         kerr.InvalidConfig,
		"share.isolation.level=read_committed":       nil,
		"share.isolation.level=serializable":         kerr.InvalidConfig,
		"share.auto.offset.reset=by_duration:pt1.5s": nil,
		"share.auto.offset.reset=by_duration:-PT1H":  kerr.InvalidConfig,
		"share.auto.offset.reset=by_duration:P1DT":   kerr.InvalidConfig,
		"share.auto.offset.reset=by_duration:P1W":    kerr.InvalidConfig,
		"share.auto.offset.reset=Earliest":           kerr.InvalidConfig,
		"streams.num.standby.replicas=1":             nil,
		"group.share.delivery.count.limit=5":         kerr.InvalidConfig,
		"errors.deadletterqueue.topic.name=dlq.jobs": noDeadLetters.choose(t, kerr.InvalidConfig, nil),
	} {
		request := r.alterRequest(1, set(config))
		request.ValidateOnly = true
		result := r.alterWith(t, request)
		if wantCode(t, config, result.ErrorCode, want); want != nil {
			wantMessage(t, result.ErrorMessage)
		}
	}
	wantCode(t, "appending to a number", r.alter(t, add("share.delivery.count.limit=3")), kerr.InvalidConfig)
}

func listConfigResources(t *testing.T, version int16, kinds ...kmsg.ConfigResourceType) (listed []resource, code int16) {
	t.Helper()
	request := &kmsg.ListConfigResourcesRequest{Version: version}
	for _, kind := range kinds {
		request.ResourceTypes = append(request.ResourceTypes, int8(kind))
	}
	response := call[*kmsg.ListConfigResourcesResponse](t, seed(t), request)
	for _, r := range response.ConfigResources {
		listed = append(listed, resource{kmsg.ConfigResourceType(r.Type), r.Name})
	}
	return listed, response.ErrorCode
}

func TestListConfigResources(t *testing.T) {
	t.Parallel()
	group, broker := groupResource(uniqueName(t)), brokerResource(brokerIDs(t)[0])
	mustSucceed(t, "configure the group", group.alter(t, set("share.auto.offset.reset=earliest")))
	topic := topicResource(newPartition(t).topic)
	ours := func(version int16, kinds ...kmsg.ConfigResourceType) []resource {
		listed, code := listConfigResources(t, version, kinds...)
		mustSucceed(t, "list", code)
		return slices.DeleteFunc([]resource{group, broker, topic}, func(r resource) bool { return !slices.Contains(listed, r) })
	}
	eventually(t, "all types", []resource{group, broker, topic}, func() []resource { return ours(1) })
	equal(t, "groups", ours(1, group.kind, group.kind), []resource{group})
	equal(t, "topics and brokers", ours(1, topic.kind, broker.kind), []resource{broker, topic})
	equal(t, "client metrics", ours(1, kmsg.ConfigResourceTypeClientMetrics), []resource{})
	equal(t, "version 0, which lists client metrics", ours(0), []resource{})

	listed, code := listConfigResources(t, 1, topic.kind, 5)
	wantCode(t, "an unknown type", code, kerr.UnsupportedVersion)
	equal(t, "listed with an error", len(listed), 0)

	mustSucceed(t, "unset", group.alter(t, unset("share.auto.offset.reset")))
	eventually(t, "a group with no configs left", []resource{}, func() []resource { return ours(1, group.kind) })
}

package wire

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// featureLevels returns the finalized level of each feature, and the supported range as "0-2".
func featureLevels(t *testing.T, version int16) (levels map[string]int16, supported map[string]string) {
	t.Helper()
	response := call[*kmsg.ApiVersionsResponse](t, seed(t), apiVersionsRequest(version))
	levels, supported = map[string]int16{}, map[string]string{}
	for _, feature := range response.FinalizedFeatures {
		levels[feature.Name] = feature.MaxVersionLevel
	}
	for _, feature := range response.SupportedFeatures {
		supported[feature.Name] = fmt.Sprintf("%d-%d", feature.MinVersion, feature.MaxVersion)
	}
	return levels, supported
}

func TestTheFeatureLevelsThatClientsChooseProtocolsBy(t *testing.T) {
	eachVersionFrom(t, kmsg.ApiVersions, 3, func(t *testing.T, version int16) {
		want := map[string]int16{"transaction.version": 2, "group.version": 1, "share.version": 2}
		if noDeadLetters.applies(t) {
			want["share.version"] = 1
		}
		levels, supported := featureLevels(t, version)
		for name, level := range want {
			equal(t, name, levels[name], level)
			equal(t, name+": supported", supported[name], since(version, 4, fmt.Sprint("0-", level), ""))
		}
		equal(t, "metadata.version", levels["metadata.version"], 33)
	})
}

func TestAFeatureCanBeTurnedOffAndOnAgain(t *testing.T) {
	t.Parallel()
	useOwnBroker(t, nil)
	const name, upgrade, downgrade = "group.version", 1, 2
	update := func(kind int8, level int16) int16 {
		updates := []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: name, MaxVersionLevel: level, UpgradeType: kind}}
		request := &kmsg.UpdateFeaturesRequest{Version: 2, TimeoutMillis: foreverMs, FeatureUpdates: updates}
		return call[*kmsg.UpdateFeaturesResponse](t, seed(t), request).ErrorCode
	}
	awaitServed := func(want bool) {
		t.Helper()
		eventually(t, "finalized and served", []bool{want, want}, func() []bool {
			levels, _ := featureLevels(t, 4)
			_, finalized := levels[name]
			heartbeat := &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "group", MemberID: rand.Text(), MemberEpoch: -1}
			code := call[*kmsg.ConsumerGroupHeartbeatResponse](t, seed(t), heartbeat).ErrorCode
			return []bool{finalized, code != kerr.UnsupportedVersion.Code}
		})
	}
	wantCode(t, "lowering by an upgrade", update(upgrade, 0), kerr.InvalidUpdateVersion)
	wantCode(t, "past the highest level", update(upgrade, 2), kerr.InvalidUpdateVersion)
	awaitServed(true)
	mustSucceed(t, "lowering", update(downgrade, 0))
	awaitServed(false)
	wantCode(t, "raising by a downgrade", update(downgrade, 1), kerr.InvalidUpdateVersion)
	mustSucceed(t, "raising", update(upgrade, 1))
	awaitServed(true)
}

package metadata

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/replication/peer"
)

func (w *world) shutsOut(broker Broker, want any) {
	w.Helper()
	refusal, refused := errors.AsType[*peer.Refusal](w.draft().Register(broker))
	w.equal("refused", refused, true)
	w.equal("reason", refusal.Reason, want)
}

func TestTheVersionRisesOnlyWhenAllSupportItAndAnOperatorSaysSo(t *testing.T) {
	w := newWorld(t, "", "")
	setting := func(version int16) func(*Draft) error {
		return func(d *Draft) error { return d.SetVersion(version) }
	}
	install := func(id int32, maxVersion int16) {
		broker := registration(id, "")
		broker.MaxVersion = maxVersion
		w.must(func(d *Draft) error { return d.Register(broker) })
	}
	install(1, 2)
	w.refuses(kerr.InvalidUpdateVersion, setting(2))
	install(2, 2)
	w.equal("version before the operator's word", w.Image().Version, 1)
	install(2, 1)
	w.refuses(kerr.InvalidUpdateVersion, setting(2))
	install(2, 2)

	w.must(setting(2))
	w.equal("version", w.Image().Version, 2)
	w.refuses(kerr.InvalidUpdateVersion, setting(1))
	w.shutsOut(registration(2, ""), peer.Unsupported)
	w.shutsOut(registration(3, ""), peer.Unsupported)
}

func TestDecommissioning(t *testing.T) {
	w := newWorld(t, "", "", "")
	removing := func(id int32) func(*Draft) error { return func(d *Draft) error { return d.Decommission(id) } }
	w.createOn("t", []int32{1, 2})
	w.refuses(kerr.BrokerIDNotRegistered, removing(9))
	w.must(removing(3))
	w.refuses(nil, removing(3))
	w.refuses(kerr.InvalidReplicationFactor, removing(2))
	w.must(reassigning("t", 1))
	w.must(removing(2))
	w.refuses(kerr.InvalidRequest, removing(1))

	w.join(3, "moved")
	w.equal("draining after a restart", w.Image().Broker(3).Draining, true)
	w.do(func(d *Draft) { d.Unregister(w.Image().Broker(3)) })
	w.shutsOut(registration(3, ""), peer.Removed)
	wiped := registration(3, "")
	wiped.Incarnation = "second"
	w.must(func(d *Draft) error { return d.Register(wiped) })
	w.equal("active brokers", len(w.Image().Active()), 2)
}

func TestOnlyANewBrokerInAClusterWithTopicsCallsForARebalance(t *testing.T) {
	w := newWorld(t, "", "")
	w.create("t", 1, 1)
	w.join(2, "moved")
	w.equal("after a restart", w.Image().RebalanceDue, false)
	w.join(3, "")
	w.equal("after a join", w.Image().RebalanceDue, true)
}

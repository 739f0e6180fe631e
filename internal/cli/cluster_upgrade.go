package cli

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/inspect"
)

// upgradeOnly is the kind of feature update that never lowers a level.
const upgradeOnly = 1

type clusterUpgrade struct {
	to     number
	dryRun bool
}

func newClusterUpgradeCommand() *cobra.Command {
	upgrade := clusterUpgrade{to: number{least: 1, most: math.MaxInt16}}
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Raise the cluster version, once every broker runs a release that supports it",
		Long: `Raise the cluster version, which says what the brokers may write and send to each other.
Until then a new release can be rolled back. Afterwards a release that does not support
the version cannot start: it is never lowered.`,
		Example: `  broker cluster upgrade --dry-run
  broker cluster upgrade`,
		Args: exactArgs(),
	}
	flags := addClientFlags(cmd)
	cmd.Flags().Var(&upgrade.to, "to", "the version to go to (default: the newest that every broker supports)")
	cmd.Flags().BoolVar(&upgrade.dryRun, "dry-run", false, "show the outcome and change nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return flags.run(cmd, upgrade.run) }
	return cmd
}

func (u *clusterUpgrade) run(ctx context.Context, c *client) error {
	s, err := c.surveyToChange(ctx)
	if err != nil {
		return err
	}
	if s.Version == nil {
		return errors.New("the cluster has no " + metadata.VersionFeature + ", so it is not Sillage")
	}
	from, to := *s.Version, int16(u.to.value)
	if !u.to.set {
		if to, err = s.newestCommonVersion(); err != nil {
			return err
		}
	}
	request := kmsg.UpdateFeaturesRequest{
		TimeoutMillis: int32(c.Timeout.Milliseconds()), ValidateOnly: u.dryRun,
		FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: metadata.VersionFeature, MaxVersionLevel: to, UpgradeType: upgradeOnly}},
	}
	response, err := request.RequestWith(ctx, c.Kafka)
	if err == nil {
		err = inspect.Refusal(kerr.ErrorForCode(response.ErrorCode), inspect.OrZero(response.ErrorMessage))
	}
	if err != nil {
		return fmt.Errorf("cannot go to version %d: %w", to, err)
	}
	result := struct {
		DryRun bool  `json:"dry_run"`
		From   int16 `json:"old_version"`
		To     int16 `json:"new_version"`
	}{u.dryRun, from, to}
	switch behind := s.brokersHoldingBack(to); {
	case from == to && len(behind) > 0 && !u.to.set:
		return c.result(result, sentence("The cluster stays at version %d until these brokers run the newer release: %s.", to, joinIDs(behind)))
	case from == to:
		return c.result(result, sentence("The cluster is already at version %d.", to))
	case u.dryRun:
		return c.result(result, sentence("The cluster can go from version %d to %d.", from, to)+dryRunNote(true))
	}
	return c.result(result, sentence("Raised the cluster from version %d to %d.", from, to))
}

func (s *survey) newestCommonVersion() (int16, error) {
	newest := int16(math.MaxInt16)
	for _, broker := range s.Brokers {
		if broker.MaxVersion == nil {
			return 0, fmt.Errorf("broker %d is down, so its release is unknown; start it or decommission it first", broker.ID)
		}
		newest = min(newest, *broker.MaxVersion)
	}
	return newest, nil
}

// brokersHoldingBack returns those that support nothing after version, if any other does.
func (s *survey) brokersHoldingBack(version int16) []int32 {
	behind := s.brokerIDs(func(b *inspect.Broker) bool { return b.MaxVersion == nil || *b.MaxVersion <= version })
	if len(behind) == len(s.Brokers) {
		return nil
	}
	return behind
}

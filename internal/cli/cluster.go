package cli

import "github.com/spf13/cobra"

func newClusterCommand() *cobra.Command {
	cmd := newParentCommand("cluster", "Check a cluster's health, and grow, shrink, upgrade or recover it", `  broker cluster status
  broker cluster rebalance --dry-run
  broker cluster decommission 4`)
	// Each verb has its own client flags, because recover is no client.
	cmd.AddCommand(
		newClusterStatusCommand(),
		newClusterRebalanceCommand(),
		newClusterMovesCommand(),
		newClusterDecommissionCommand(),
		newClusterUpgradeCommand(),
		newClusterRecoverCommand(),
	)
	return cmd
}

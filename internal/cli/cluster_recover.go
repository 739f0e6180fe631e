package cli

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/inspect"
	"github.com/sillage-io/sillage/internal/node"
)

const recoveryWarning = `Recovery makes one stopped broker the whole of its cluster. It is only for when a majority
will never return: if it does, the cluster goes on by itself and loses nothing.

What may be lost, for good:
  - acknowledged records that this broker had not received; their offsets are used again
  - every record of the partitions that it has no replica of, which start again empty
  - recent topics, configs and group offsets

The other brokers must be stopped, and their data folders can never be used again.
Choose the survivor that ran last, and copy its data folder first.`

type recoveredPartition struct {
	inspect.TopicPartition
	StartOffset int64 `json:"start_offset"`
	EndOffset   int64 `json:"end_offset"`
	Emptied     bool  `json:"emptied"`
}

func newClusterRecoverCommand() *cobra.Command {
	var dataDir string
	var accepted bool
	format := "text"
	cmd := &cobra.Command{
		Use:   "recover --data-dir DIR",
		Short: "Restart a cluster from one stopped broker, when its majority is gone for good",
		Long:  recoveryWarning,
		Example: `  broker cluster recover --data-dir /var/lib/sillage
  broker cluster recover --data-dir /var/lib/sillage --accept-data-loss`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dataDir == "" {
				return usageErrorf("missing --data-dir, the data folder of the surviving broker")
			}
			if !accepted {
				if err := node.CheckRecoverable(dataDir); err != nil {
					return err
				}
				return errors.New("nothing was changed.\n\n" + recoveryWarning + "\n\nTo go ahead, add --accept-data-loss")
			}
			logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
			recovery, err := node.Recover(cmd.Context(), dataDir, logger)
			if err != nil && cmd.Context().Err() != nil {
				return fmt.Errorf("%w; run it again before starting the broker", errInterrupted)
			} else if err != nil {
				return err
			}
			return reportRecovery(newPrinter(cmd, format == "json"), recovery)
		},
	}
	cmd.Flags().StringVar(&dataDir, "data-dir", "", "the surviving broker's data folder `DIR`")
	cmd.Flags().BoolVar(&accepted, "accept-data-loss", false, "go ahead; without this, nothing is changed")
	cmd.Flags().Var(oneOf(&format, "text", "json"), "format", "output format")
	return cmd
}

func reportRecovery(out *printer, recovery cluster.Recovery) error {
	result := struct {
		ClusterID  string               `json:"cluster_id"`
		Broker     int32                `json:"broker"`
		Partitions []recoveredPartition `json:"partitions"`
	}{recovery.ClusterID, recovery.NodeID, []recoveredPartition{}}
	table, emptied := newTable("TOPIC", "PARTITION", "START", "END", "LOST"), 0
	for _, p := range recovery.Partitions {
		result.Partitions = append(result.Partitions, recoveredPartition{inspect.TopicPartition{Topic: p.Topic, Partition: p.Index}, p.Start, p.End, p.Emptied})
		lost := fmt.Sprintf("any records from offset %d on", p.End)
		if p.Emptied {
			lost = "all records: emptied"
			emptied++
		}
		table.add(p.Topic, p.Index, p.Start, p.End, lost)
	}
	return out.result(result, paragraphs(
		sentence("Broker %d is now the whole of cluster %s, with %s, %d of them emptied.", recovery.NodeID, recovery.ClusterID, plural(len(recovery.Partitions), "partition"), emptied),
		table.String(),
		"Recent topics, configs and group offsets may be missing too.\n",
		`Next:
  1. Start this broker as before.
  2. Empty the data folders of the others, and start each with its old --node-id and with
     --join and this broker's peer address. Or remove it: 'broker cluster decommission ID'.
  3. Restart the producers and consumers, and check each group with 'broker group describe':
     one whose offset is past a partition's end needs 'broker group seek'.
`))
}

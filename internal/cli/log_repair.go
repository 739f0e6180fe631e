package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/cluster/offline"
)

func newLogRepairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Mend a damaged data folder that no other broker can",
		Long: `Mend the data folder of a stopped broker. What can be rebuilt is rebuilt. What cannot is given up
only with --accept-data-loss, and is named. Damaged originals are kept in the folder's damaged/.
The exit code is 1 if any damage is left.

A broker in a cluster needs none of this while another replica is intact: it repairs itself.`,
		Example: `  broker log repair --data-dir /var/lib/sillage --dry-run
  broker log repair --data-dir /var/lib/sillage --accept-data-loss --format json`,
		Args: exactArgs(),
	}
	flags := addFolderFlags(cmd)
	cmd.Flags().Lookup("data-dir").Usage = "the data folder `DIR`"
	options := offline.RepairOptions{Selects: flags.selects}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what would be done, and change nothing")
	cmd.Flags().BoolVar(&options.AcceptLoss, "accept-data-loss", false, "give up what cannot be rebuilt")
	cmd.Flags().BoolVar(&options.NoIntactReplica, "no-intact-replica", false, "do so even where other brokers have replicas, as theirs are damaged too")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if flags.topic != "" || flags.partition.set {
			// A mistyped name must not pass for a sound topic.
			if err := flags.run(cmd, func(*offline.Folder, []offline.Partition, *printer) error { return nil }); err != nil {
				return err
			}
		}
		options.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
		mends, err := offline.Repair(cmd.Context(), flags.dataDir, options)
		if errors.Is(err, context.Canceled) {
			err = errInterrupted
		}
		if err != nil && len(mends) == 0 {
			return err
		}
		return errors.Join(printMends(newPrinter(cmd, flags.format == "json"), mends, options.DryRun), err)
	}
	return cmd
}

type givenUpOffsets struct {
	First int64 `json:"first_offset"`
	Last  int64 `json:"last_offset"`
}

type mendedFile struct {
	Path      string           `json:"path"`
	Topic     *string          `json:"topic"`
	Partition *int32           `json:"partition"`
	Problem   string           `json:"problem"`
	Action    string           `json:"action"`
	GivenUp   []givenUpOffsets `json:"given_up"`
	Aside     string           `json:"original"`
	Done      bool             `json:"done"`
	Withheld  string           `json:"withheld"`
}

func describeMend(mend offline.Mend) (mendedFile, string) {
	file := mendedFile{Path: mend.Path, Problem: mend.Problem, Action: mend.Action, GivenUp: []givenUpOffsets{}, Aside: mend.Aside, Done: mend.Done, Withheld: mend.Withheld}
	of, label := "", "to do"
	if p := mend.Partition; p != nil {
		file.Topic, file.Partition, of = &p.Topic, &p.ID.Index, fmt.Sprintf("%s/%d: ", p.Topic, p.ID.Index)
	}
	if mend.Done {
		label = "done"
	}
	text := sentence("%s", mend.Path) + sentence("  %s%s", of, mend.Problem) + sentence("  %s: %s", label, mend.Action)
	for _, lost := range mend.GivenUp {
		file.GivenUp = append(file.GivenUp, givenUpOffsets(lost))
		text += sentence("  %s: give up offsets %d to %d", label, lost.First, lost.Last)
	}
	if mend.Aside != "" {
		text += sentence("  the original is kept as %s", mend.Aside)
	}
	if mend.Withheld != "" {
		text += sentence("  withheld, because %s", mend.Withheld)
	}
	return file, text
}

func printMends(out *printer, mends []offline.Mend, dryRun bool) error {
	result := struct {
		DryRun  bool         `json:"dry_run"`
		Repairs []mendedFile `json:"repairs"`
	}{dryRun, []mendedFile{}}
	text, left := "", 0
	for _, mend := range mends {
		file, lines := describeMend(mend)
		result.Repairs, text = append(result.Repairs, file), text+lines
		if !mend.Done {
			left++
		}
	}
	switch {
	case len(mends) == 0:
		text = "No damage was found.\n"
	case dryRun:
		text += "This was a dry run: nothing was changed.\n"
	default:
		text += sentence("Repaired %s.", plural(len(mends)-left, "file"))
	}
	if err := out.result(result, text); err != nil || left == 0 {
		return err
	}
	return errDamaged(left)
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/cluster/offline"
)

func newLogCommand() *cobra.Command {
	cmd := newParentCommand("log", "Inspect or repair the data folder of a stopped broker", `  broker log verify --data-dir /var/lib/sillage
  broker log dump records --data-dir /var/lib/sillage --topic orders`)
	cmd.AddCommand(newLogDumpCommand(), newLogVerifyCommand(), newLogRepairCommand())
	return cmd
}

// folderFlags choose a data folder, and partitions in it.
type folderFlags struct {
	dataDir, topic, format string
	partition              *number
	withoutDatabase        bool
}

func addFolderFlags(cmd *cobra.Command) *folderFlags {
	f := &folderFlags{format: "text", partition: addPartitionFlag(cmd, "only this partition of --topic")}
	cmd.Flags().StringVar(&f.dataDir, "data-dir", "./data", "the data folder `DIR`, which is only read")
	cmd.Flags().StringVar(&f.topic, "topic", "", "only the topic with this `NAME`")
	cmd.Flags().Var(oneOf(&f.format, "text", "json"), "format", "output format")
	return f
}

func (f *folderFlags) selects(topic string, index int32) bool {
	return f.topic == "" || f.topic == topic && f.partition.or(int64(index)) == int64(index)
}

func (f *folderFlags) open(ctx context.Context) (*offline.Folder, error) {
	if f.withoutDatabase {
		return offline.OpenLoose(ctx, f.dataDir)
	}
	return offline.Open(f.dataDir)
}

// run opens the folder, and calls command with the partitions that the flags select.
func (f *folderFlags) run(cmd *cobra.Command, command func(*offline.Folder, []offline.Partition, *printer) error) (err error) {
	if f.partition.set && f.topic == "" {
		return usageErrorf("--partition needs --topic")
	}
	folder, err := f.open(cmd.Context())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, folder.Close()) }()
	if known := folder.TopicNames(); f.topic != "" && !slices.Contains(known, f.topic) {
		return fmt.Errorf("the data folder has no topic %q; %s", f.topic, suggest(f.topic, known, "see 'broker log dump'"))
	}
	chosen := slices.DeleteFunc(slices.Clone(folder.Partitions), func(p offline.Partition) bool { return !f.selects(p.Topic, p.ID.Index) })
	out := newPrinter(cmd, f.format == "json")
	if len(chosen) == 0 && f.topic != "" {
		out.remark("This broker's checkpoints hold no such partition of topic %s.", f.topic)
	}
	if err = command(folder, chosen, out); errors.Is(err, context.Canceled) {
		return errInterrupted
	}
	return err
}

func newLogVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check a data folder for damage",
		Long: `Check a data folder for damage: its database, its journals, and every batch, index and list of
aborted transactions. Each damaged file is named with the offsets affected, and the exit code is 1.`,
		Example: `  broker log verify --data-dir /var/lib/sillage
  broker log verify --topic orders --partition 3 --format json`,
		Args: exactArgs(),
	}
	flags := addFolderFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return flags.run(cmd, func(folder *offline.Folder, partitions []offline.Partition, out *printer) error {
			report, err := folder.Verify(cmd.Context(), partitions)
			if err != nil {
				return err
			}
			return printVerification(out, report, len(folder.Shards), len(partitions))
		})
	}
	return cmd
}

// damagedPlace has only a path and a problem for a journal.
type damagedPlace struct {
	Path        string  `json:"path"`
	Position    *int64  `json:"position"`
	Topic       *string `json:"topic"`
	Partition   *int32  `json:"partition"`
	FirstOffset *int64  `json:"first_offset"`
	LastOffset  *int64  `json:"last_offset"`
	Problem     string  `json:"problem"`
}

func describeDamage(found offline.Finding) (damagedPlace, string) {
	p := found.Partition
	if p == nil {
		return damagedPlace{Path: found.Path, Problem: found.Problem}, sentence("%s", found.Path) + sentence("  %s", found.Problem)
	}
	return damagedPlace{found.Path, &found.Position, &p.Topic, &p.ID.Index, &found.FirstOffset, &found.LastOffset, found.Problem},
		sentence("%s", found.Path) + sentence("  %s/%d, offsets %d to %d, at byte %d: %s", p.Topic, p.ID.Index, found.FirstOffset, found.LastOffset, found.Position, found.Problem)
}

func printVerification(out *printer, report offline.Report, journals, partitions int) error {
	result := struct {
		Journals   int            `json:"journals"`
		Partitions int            `json:"partitions"`
		Segments   int64          `json:"segments"`
		Records    int64          `json:"records"`
		Bytes      int64          `json:"bytes"`
		Unapplied  int64          `json:"entries_to_replay"`
		Torn       []string       `json:"torn_journal_files"`
		Damage     []damagedPlace `json:"damage"`
	}{journals, partitions, report.Segments, report.Records, report.Bytes, report.Unapplied, append([]string{}, report.Torn...), []damagedPlace{}}
	text := ""
	for _, found := range report.Findings {
		place, lines := describeDamage(found)
		result.Damage, text = append(result.Damage, place), text+lines
	}
	text += sentence("Read %s and %s, with %s in %s.", plural(journals, "journal"), plural(partitions, "partition"), plural(report.Records, "sound record"), plural(report.Segments, "segment"))
	if report.Unapplied > 0 {
		text += sentence("The next start replays the journals' entries since the last checkpoints: %d.", report.Unapplied)
	}
	for _, path := range report.Torn {
		text += sentence("The last write to %s is not whole, as after a crash. The next start cuts it off.", path)
	}
	if len(report.Findings) == 0 {
		return out.result(result, text+"No damage was found.\n")
	}
	return errors.Join(out.result(result, text), errDamaged(len(report.Findings)))
}

func errDamaged(places int) error {
	return fmt.Errorf("the data folder is damaged in %s", plural(places, "place"))
}

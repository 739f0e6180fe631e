package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sillage-io/sillage/internal/cluster/offline"
	"github.com/sillage-io/sillage/log"
)

// dumpPageRows and dumpPageBytes bound the text that is held back to align it.
const (
	dumpPageRows  = 1000
	dumpPageBytes = 4 << 20
)

// A dump prints one kind of thing that a data folder holds, a row at a time.
type dump struct {
	*folderFlags
	from, until number

	ctx     context.Context
	out     *printer
	folder  *offline.Folder
	buffer  *bufio.Writer
	page    textTable
	pending int // bytes in page
	damaged int
}

func newLogDumpCommand() *cobra.Command {
	d := &dump{from: number{most: math.MaxInt64}, until: number{most: math.MaxInt64}}
	kinds := slices.Sorted(maps.Keys(dumpKinds))
	cmd := &cobra.Command{
		Use:   "dump [" + strings.Join(kinds, "|") + "]",
		Short: "Print what a data folder holds",
		Long: `Print what a data folder holds; by default, its partitions. JSON has one object for each row.
Damage is reported on standard error and skipped, and the exit code is then 1.

All but the journal is shown as of the last checkpoint. After a crash, later writes are only in the journal.
Records include those of aborted and open transactions.`,
		Example: `  broker log dump --data-dir /var/lib/sillage
  broker log dump batches --topic orders --partition 0 --from 1000 --until 1100
  broker log dump records --topic orders --format json
  broker log dump journal`,
		ValidArgs: kinds,
	}
	d.folderFlags = addFolderFlags(cmd)
	cmd.Flags().Var(&d.from, "from", "leave out what is before this offset (default: the partition's start)")
	cmd.Flags().Var(&d.until, "until", "leave out this offset and what is after it")
	cmd.Flags().BoolVar(&d.withoutDatabase, "without-database", false, "go by the segment files alone, when the database is lost or they were set aside; topics are named by id")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		kind := append(args, "partitions")[0]
		show, known := dumpKinds[kind]
		switch {
		case len(args) > 1:
			return usageErrorf("unexpected argument %q", args[1])
		case !known:
			return usageErrorf("cannot dump %q; choose one of %s", kind, strings.Join(kinds, ", "))
		case (d.from.set || d.until.set) && slices.Contains([]string{"partitions", "producers", "shards", "journal"}, kind):
			return usageErrorf("--from and --until do not apply to %s", kind)
		}
		return d.run(cmd, func(folder *offline.Folder, partitions []offline.Partition, out *printer) error {
			d.ctx, d.out, d.folder, d.buffer = cmd.Context(), out, folder, bufio.NewWriter(out.stdout)
			err := errors.Join(show(d, partitions), d.flush())
			if errors.Is(err, syscall.EPIPE) {
				return nil
			}
			if err == nil && d.damaged > 0 {
				return errDamaged(d.damaged)
			}
			return err
		})
	}
	return cmd
}

// A cell is a value under the name that it has in JSON. Nil stands for none.
type cell struct {
	name  string
	value any
}

func (d *dump) row(cells ...cell) error {
	if d.out.json {
		return d.jsonRow(cells)
	}
	headings, values := make([]any, len(cells)), make([]any, len(cells))
	for i, c := range cells {
		text := ""
		if c.value != nil {
			text = fmt.Sprint(c.value)
		}
		headings[i], values[i], d.pending = strings.ToUpper(strings.ReplaceAll(c.name, "_", " ")), text, d.pending+len(text)
	}
	if len(d.page) == 0 {
		d.page.add(headings...)
	}
	if d.page.add(values...); len(d.page) > dumpPageRows || d.pending > dumpPageBytes {
		return d.flush()
	}
	return d.ctx.Err()
}

// jsonRow keeps the cells in their order, which a map would not.
func (d *dump) jsonRow(cells []cell) error {
	fields := make([]string, len(cells))
	for i, c := range cells {
		var value strings.Builder
		if err := newJSONEncoder(&value).Encode(c.value); err != nil {
			return err
		}
		fields[i] = fmt.Sprintf("%q:%s", c.name, strings.TrimSpace(value.String()))
	}
	_, err := d.buffer.WriteString("{" + strings.Join(fields, ",") + "}\n")
	return errors.Join(err, d.ctx.Err())
}

func (d *dump) flush() error {
	_, _ = d.buffer.WriteString(d.page.String()) // An error stays, and is returned next.
	d.page, d.pending = nil, 0
	return d.buffer.Flush()
}

// partitionRow is row, with the partition's name in front.
func (d *dump) partitionRow(p *offline.Partition, cells ...cell) error {
	return d.row(append([]cell{{"topic", p.Topic}, {"partition", p.ID.Index}}, cells...)...)
}

// covers reports whether --from and --until let any of the offsets from first to last through.
func (d *dump) covers(p *offline.Partition, first, last int64) bool {
	return last >= d.from.or(p.Start) && first < d.until.or(math.MaxInt64)
}

func (d *dump) report(found offline.Finding) {
	if found.Partition == nil || d.covers(found.Partition, found.FirstOffset, found.LastOffset) {
		_, text := describeDamage(found)
		_, _ = io.WriteString(d.out.stderr, text)
		d.damaged++
	}
}

// segmentDump is a segment being dumped.
type segmentDump struct {
	*dump
	log.StoredSegment
	of *offline.Partition
}

func (s segmentDump) skip(damage log.Damage) {
	s.report(offline.Finding{Damage: damage, Partition: s.of})
}

func dumpPartitions(show func(*dump, *offline.Partition) error) func(*dump, []offline.Partition) error {
	return func(d *dump, partitions []offline.Partition) error {
		for i := range partitions {
			if err := show(d, &partitions[i]); err != nil {
				return err
			}
		}
		d.remarkOnLaterWrites()
		return nil
	}
}

func dumpSegments(show func(segmentDump) error) func(*dump, []offline.Partition) error {
	return dumpPartitions(func(d *dump, p *offline.Partition) error {
		for _, segment := range p.Segments {
			if !d.covers(p, segment.BaseOffset, segment.End-1) {
				continue
			}
			if err := show(segmentDump{d, segment, p}); err != nil {
				return err
			}
		}
		return nil
	})
}

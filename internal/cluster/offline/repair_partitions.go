package offline

import "context"

func (r *repair) mendPartitions(ctx context.Context) error {
	return r.withFolder(func(f *Folder) error {
		report, err := f.Verify(ctx, f.Partitions)
		for _, found := range report.Findings {
			if p := found.Partition; p != nil && r.Selects(p.Topic, p.ID.Index) {
				r.mends = append(r.mends, Mend{Path: found.Path, Problem: found.Problem, Partition: p, Action: "none", Withheld: "no repair is known for it"})
			}
		}
		return err
	})
}

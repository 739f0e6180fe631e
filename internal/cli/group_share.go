package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

const shareGroupType = "share"

func (c *client) shareMembers(ctx context.Context, group *groupDescription) error {
	described, err := c.admin.DescribeShareGroups(ctx, group.Name)
	found := described[group.Name]
	group.Assignor = found.Assignor
	for _, m := range found.Members {
		group.Members = append(group.Members, groupMember{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost, Assignment: partitionsByTopic(m.Assignment)})
	}
	return errors.Join(err, found.Err)
}

// shareOffsets returns a share group's start offsets by topic, and all that the broker said.
func (c *client) shareOffsets(ctx context.Context, group string) (map[string]offsets, kadm.ShareOffsets, error) {
	described, err := retry(ctx, c, func() (kadm.ShareOffsets, error) {
		groups, err := c.admin.DescribeShareGroupOffsets(ctx, group)
		return groups[group].Offsets, cmp.Or(err, groups[group].Err)
	})
	if err != nil {
		return nil, nil, fmt.Errorf("read the offsets of group %q: %w", group, refusal(err, ""))
	}
	starts := map[string]offsets{}
	for topic, partitions := range described {
		starts[topic] = offsets{}
		for partition, offset := range partitions {
			if offset.Err == nil && offset.StartOffset >= 0 {
				starts[topic][partition] = offset.StartOffset
			}
		}
	}
	return starts, described, nil
}

// useShareLag takes the broker's count, which leaves out the records that are done out of order.
// A partition that the group has not read has no lag, as it is not yet decided where it starts.
func (p *partitionLag) useShareLag(described kadm.ShareOffsets) {
	if offset, found := described.Lookup(p.Topic, p.Partition); found && offset.Err == nil && offset.Lag >= 0 {
		p.Lag = &offset.Lag
	} else {
		p.Lag, p.TimeLag = nil, nil
	}
}

func (c *client) moveShareGroup(ctx context.Context, group string, targets kadm.Offsets) error {
	moved, err := c.admin.AlterShareGroupOffsets(ctx, group, targets)
	for _, partitions := range moved {
		for _, refused := range partitions {
			err = cmp.Or(err, refused)
		}
	}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return errors.New("it is not a share group")
	}
	return err
}

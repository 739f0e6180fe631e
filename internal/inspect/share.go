package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
)

const ShareGroupType = "share"

func (c *Client) shareMembers(ctx context.Context, group *Group) error {
	described, err := c.Admin.DescribeShareGroups(ctx, group.Name)
	found := described[group.Name]
	group.Assignor = found.Assignor
	for _, m := range found.Members {
		group.Members = append(group.Members, Member{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost, Assignment: partitionsByTopic(m.Assignment)})
	}
	return errors.Join(err, found.Err)
}

// shareOffsets returns a share group's start offsets by topic, and all that the broker said.
func (c *Client) shareOffsets(ctx context.Context, group string) (map[string]Offsets, kadm.ShareOffsets, error) {
	described, err := Retry(ctx, c, func() (kadm.ShareOffsets, error) {
		groups, err := c.Admin.DescribeShareGroupOffsets(ctx, group)
		return groups[group].Offsets, cmp.Or(err, groups[group].Err)
	})
	if err != nil {
		return nil, nil, fmt.Errorf("read the offsets of group %q: %w", group, Refusal(err, ""))
	}
	starts := map[string]Offsets{}
	for topic, partitions := range described {
		starts[topic] = Offsets{}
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
func (p *PartitionLag) useShareLag(described kadm.ShareOffsets) {
	if offset, found := described.Lookup(p.Topic, p.Partition); found && offset.Err == nil && offset.Lag >= 0 {
		p.Lag = &offset.Lag
	} else {
		p.Lag, p.TimeLag = nil, nil
	}
}

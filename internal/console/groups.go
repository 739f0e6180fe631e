package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/internal/inspect"
)

const maxGroupLookups = 8

type groupRow struct {
	inspect.GroupTotals
	Members int `json:"members"`
	// Error says why the lag is missing.
	Error string `json:"error,omitempty"`
}

type groupsView struct {
	page[groupRow]
	// Partial says that a broker did not list its groups.
	Partial bool `json:"partial"`
}

// listGroups does not fail for a broker that is away, as the others' groups are still worth showing.
func (v *visit) listGroups(ctx context.Context) (listed kadm.ListedGroups, isPartial bool, err error) {
	listed, err = v.Groups(ctx)
	if err != nil && !errors.As(err, new(*kadm.ShardErrors)) {
		return nil, false, fmt.Errorf("list groups: %w", err)
	}
	return listed, err != nil, nil
}

func (v *visit) groups(ctx context.Context) (any, error) {
	listed, isPartial, err := v.listGroups(ctx)
	if err != nil {
		return nil, err
	}
	chosen := v.pageOf(listed.Groups())
	rows := make([]groupRow, len(chosen.Rows))
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var lookups errgroup.Group
	lookups.SetLimit(maxGroupLookups)
	for i, name := range chosen.Rows {
		lookups.Go(func() error {
			group, err := v.Group(ctx, listed[name])
			if rows[i] = (groupRow{GroupTotals: group.GroupTotals, Members: len(group.Members)}); err != nil {
				rows[i].Error = err.Error()
			}
			return nil
		})
	}
	return groupsView{page[groupRow]{rows, chosen.First, chosen.Total}, isPartial}, lookups.Wait()
}

func (v *visit) group(ctx context.Context) (any, error) {
	listed, isPartial, err := v.listGroups(ctx)
	if err != nil {
		return nil, err
	}
	entry, found := listed[v.parameter("name")]
	if !found && isPartial {
		return nil, statusErrorf(http.StatusServiceUnavailable, "group %.250q may be on a broker that does not answer", v.parameter("name"))
	} else if !found {
		return nil, fmt.Errorf("group %.250q %w, or you may not describe it", v.parameter("name"), inspect.ErrNotFound)
	}
	return v.Group(ctx, entry)
}

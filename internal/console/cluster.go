package console

import (
	"context"
	"fmt"

	"github.com/sillage-io/sillage/internal/inspect"
)

type brokerRow struct {
	ID        int32    `json:"id"`
	Addresses []string `json:"addresses"`
	Rack      string   `json:"rack"`
	State     string   `json:"state"`
	Role      string   `json:"role"`
	Leaders   int      `json:"leaders"`
	Replicas  int      `json:"replicas"`
}

type clusterView struct {
	ID              string                  `json:"id"`
	HasLeader       bool                    `json:"has_leader"`
	Topics          int                     `json:"topics"`
	Partitions      int                     `json:"partitions"`
	Brokers         []brokerRow             `json:"brokers"`
	Offline         page[inspect.Partition] `json:"offline"`
	UnderReplicated page[inspect.Partition] `json:"under_replicated"`
	Moves           page[inspect.Move]      `json:"moves"`
}

func firstPage[T any](all []T) page[T] {
	return page[T]{Rows: append([]T{}, all[:min(len(all), pageRows)]...), Total: len(all)}
}

func (v *visit) cluster(ctx context.Context) (any, error) {
	s, err := v.Survey(ctx)
	if err != nil {
		return nil, fmt.Errorf("describe the cluster: %w", inspect.Refusal(err, ""))
	}
	offline, underReplicated := s.Troubled()
	view := clusterView{
		ID: s.ID, HasLeader: s.Quorum != nil, Partitions: len(s.Partitions),
		Offline: firstPage(offline), UnderReplicated: firstPage(underReplicated), Moves: firstPage(s.Moves),
	}
	for _, p := range s.Partitions {
		if p.Partition == 0 && !isInternal(p.Topic) {
			view.Topics++
		}
	}
	for _, b := range s.Brokers {
		row := brokerRow{ID: b.ID, Addresses: v.console.Addresses(b.ID), Rack: b.Rack, State: b.State(), Role: s.MetadataRole(b.ID)}
		row.Leaders, row.Replicas = s.Load(b.ID)
		view.Brokers = append(view.Brokers, row)
	}
	return view, nil
}

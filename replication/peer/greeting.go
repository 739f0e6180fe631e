package peer

import (
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/sillage-io/sillage/storage"
)

const (
	recordVersion = 1
	// historyMarks bounds the marks that a History keeps.
	historyMarks = 32
)

// Membership says which cluster a broker belongs to. The zero Membership is none.
type Membership struct {
	ClusterID string `json:"clusterId,omitempty"`
	// Recoveries counts the times that the cluster was recovered from a survivor. It shuts out the brokers from before.
	Recoveries int `json:"recoveries,omitempty"`
	// Founders are the first voters of the metadata.
	Founders []Identity `json:"founders,omitempty"`
}

// History is a chain of random marks in a data folder: one for each start, and more as it runs.
// Peers remember the latest that they saw, so they notice a folder that was put back from a copy.
type History struct {
	Count uint64   `json:"count"`
	Marks []string `json:"marks"` // the newest first
}

func (h History) extended() History {
	return History{h.Count + 1, slices.Concat([]string{rand.Text()[:12]}, h.Marks[:min(len(h.Marks), historyMarks-1)])}
}

func (h History) continues(earlier History) bool {
	if earlier.Count == 0 || len(earlier.Marks) == 0 {
		return true
	}
	back := h.Count - earlier.Count
	return h.Count >= earlier.Count && (back >= uint64(len(h.Marks)) || h.Marks[back] == earlier.Marks[0])
}

// Greeting opens a connection, in both directions.
type Greeting struct {
	Identity
	Membership
	// Address is where the sender takes connections.
	Address string  `json:"address"`
	History History `json:"history"`
	// Run is random for each process.
	Run string `json:"run"`
	// Claimant, from a broker of no cluster, is the address of a member that has called it as one of its own.
	Claimant string `json:"claimant,omitempty"`
	// To is whom the connection is meant for, or nil for whoever answers.
	To *Identity `json:"to,omitempty"`
	// Refusal, in an answer, says why the connection ends here.
	Refusal *Refusal `json:"refusal,omitempty"`
}

// Reason is the kind of a Refusal.
type Reason string

// The reasons for which one broker refuses another.
const (
	WrongRecipient Reason = "wrong-recipient"
	OtherCluster   Reason = "other-cluster"
	Superseded     Reason = "superseded"
	RestoredCopy   Reason = "restored-copy"
	InUse          Reason = "in-use"
	Unsupported    Reason = "unsupported"
	Removed        Reason = "removed"
)

// Refusal is an answer that asking again will not change.
type Refusal struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

func (r *Refusal) Error() string { return r.Message }

// Refuse returns a Refusal.
func Refuse(reason Reason, format string, args ...any) *Refusal {
	return &Refusal{reason, fmt.Sprintf(format, args...)}
}

func (n *Network) greeting(to *Identity) Greeting {
	n.mu.Lock()
	defer n.mu.Unlock()
	own := n.own
	own.To = to
	return own
}

// judge decides whether to talk to the sender of a greeting, and remembers a member that passes.
func (n *Network) judge(remote Greeting) *Refusal {
	own := n.greeting(nil)
	switch {
	case remote.ClusterID == "" || own.ClusterID == "":
		return nil
	case remote.ClusterID != own.ClusterID:
		return Refuse(OtherCluster, "node %d belongs to cluster %q, and node %d at %s to cluster %q", remote.Node, remote.ClusterID, own.Node, own.Address, own.ClusterID)
	case remote.Recoveries < own.Recoveries:
		return Refuse(Superseded, "the cluster was recovered without node %d; start it with an empty data folder", remote.Node)
	case remote.Recoveries > own.Recoveries:
		return Refuse(OtherCluster, "node %d has data from before the cluster was recovered", own.Node)
	case remote.Identity == own.Identity && remote.Run != own.Run:
		return Refuse(InUse, "node id %d is in use by the broker at %s", own.Node, own.Address)
	case remote.Identity == own.Identity:
		return nil
	}
	return n.remember(remote)
}

type sighting struct {
	History History `json:"history"`
	Run     string  `json:"run"`
}

// remember waits for the disk only for a peer's new process, so that a slow disk never delays a heartbeat.
func (n *Network) remember(remote Greeting) *Refusal {
	last, err := n.note(remote)
	switch {
	case err != nil:
	case last.Run != remote.Run && !remote.History.continues(last.History):
		return Refuse(RestoredCopy, "the data folder of node %d is an older copy of the one that the cluster last saw", remote.Node)
	case last.Run != remote.Run:
		err = n.storeSighting(remote.Identity)
	case remote.History.Count > last.History.Count:
		n.background(func() { _ = n.storeSighting(remote.Identity) }) // The next mark stores it, or this broker has stopped.
	}
	if err != nil {
		return Refuse(WrongRecipient, "%v", err)
	}
	return nil
}

// note returns the last sighting of a peer, and replaces it if the greeting continues it.
func (n *Network) note(remote Greeting) (sighting, error) {
	n.remembering.Lock()
	defer n.remembering.Unlock()
	last, known := n.seen[remote.Identity]
	if !known {
		if err := n.table.Sub("seen").GetJSON(remote.String(), recordVersion, &last); err != nil {
			return last, err
		}
	}
	if remote.History.continues(last.History) {
		n.seen[remote.Identity] = sighting{History{remote.History.Count, remote.History.Marks[:min(len(remote.History.Marks), 1)]}, remote.Run}
	}
	return last, nil
}

func (n *Network) storeSighting(of Identity) error {
	n.storing.Lock()
	defer n.storing.Unlock()
	n.remembering.Lock()
	seen, known := n.seen[of]
	n.remembering.Unlock()
	if !known {
		return nil
	}
	return n.table.Sub("seen").Put(of.String(), storage.EncodeJSON(recordVersion, seen))
}

// Mark extends the folder's history. Peers see it as connections are made anew.
func (n *Network) Mark() error {
	history, err := extendHistory(n.table)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.own.History = history
	for to, idle := range n.idle {
		for _, c := range idle {
			n.closeLocked(c)
		}
		delete(n.idle, to)
	}
	return nil
}

// extendHistory adds a mark to the history in table.
func extendHistory(table storage.Table) (History, error) {
	var history History
	if err := table.GetJSON("history", recordVersion, &history); err != nil {
		return history, err
	}
	history = history.extended()
	return history, table.Put("history", storage.EncodeJSON(recordVersion, history))
}

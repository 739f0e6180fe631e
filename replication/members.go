package replication

import (
	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/replication/peer"
)

// Member is a replica in a shard's Raft configuration.
type Member struct {
	peer.Identity
	Voter bool `json:"voter"`
}

func membersOf(configuration raft.Configuration) []Member {
	members := make([]Member, len(configuration.Servers))
	for i, server := range configuration.Servers {
		members[i] = Member{peer.ParseIdentity(string(server.ID)), server.Suffrage == raft.Voter}
	}
	return members
}

func configurationOf(members []Member) raft.Configuration {
	var configuration raft.Configuration
	for _, member := range members {
		server := raft.Server{ID: raft.ServerID(member.String()), Address: raft.ServerAddress(member.String()), Suffrage: raft.Nonvoter}
		if member.Voter {
			server.Suffrage = raft.Voter
		}
		configuration.Servers = append(configuration.Servers, server)
	}
	return configuration
}

// Members returns the latest configuration that this replica knows, committed or not.
func (s *Shard) Members() []Member {
	return membersOf(s.instance.Load().raft.GetConfiguration().Configuration())
}

func (s *Shard) voters() []peer.Identity {
	var voters []peer.Identity
	for _, member := range s.Members() {
		if member.Voter {
			voters = append(voters, member.Identity)
		}
	}
	return voters
}

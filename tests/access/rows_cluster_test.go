package access

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
)

var (
	describeCluster = []need{{acl.Describe, cluster}}
	alterCluster    = []need{{acl.Alter, cluster}}
)

func clusterRows() []row {
	logDirs := func(*scene) kmsg.Request { return kmsg.NewPtrDescribeLogDirsRequest() }
	return []row{{
		api: kmsg.ApiVersions, beforeLogin: true,
		request: func(*scene) kmsg.Request {
			request := kmsg.NewPtrApiVersionsRequest()
			request.ClientSoftwareName, request.ClientSoftwareVersion = "access", "1"
			return request
		},
	}, {
		api:     kmsg.DescribeCluster,
		request: func(*scene) kmsg.Request { return kmsg.NewPtrDescribeClusterRequest() },
	}, {
		api: kmsg.DescribeLogDirs, since: 3, needs: describeCluster, request: logDirs,
	}, {
		api: kmsg.DescribeLogDirs, variant: "with no error field", before: 3, needs: describeCluster, lists: topic, request: logDirs,
	}, {
		api: kmsg.AlterReplicaLogDirs, needs: alterCluster, ends: kerr.LogDirNotFound,
		request: func(s *scene) kmsg.Request {
			return &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
				Dir: s.broker.DataDir + "-other", Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: s.topic, Partitions: []int32{0}}},
			}}}
		},
	}, {
		api: kmsg.ElectLeaders, needs: alterCluster, ends: kerr.ElectionNotNeeded,
		request: func(s *scene) kmsg.Request {
			return &kmsg.ElectLeadersRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: s.topic, Partitions: []int32{0}}}}
		},
	}, {
		api: kmsg.AlterPartitionAssignments, needs: alterCluster,
		request: func(s *scene) kmsg.Request {
			request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
			request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
				Topic: s.topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{1}}},
			}}
			return request
		},
	}, {
		api: kmsg.ListPartitionReassignments, needs: describeCluster,
		request: func(*scene) kmsg.Request { return kmsg.NewPtrListPartitionReassignmentsRequest() },
	}, {
		api: kmsg.DescribeQuorum, needs: describeCluster,
		request: func(*scene) kmsg.Request {
			return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{
				Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}},
			}}}
		},
	}, {
		api: kmsg.UpdateFeatures, needs: alterCluster, ends: kerr.InvalidUpdateVersion,
		request: func(*scene) kmsg.Request {
			return &kmsg.UpdateFeaturesRequest{TimeoutMillis: timeoutMillis, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{
				Feature: "no.such.feature", MaxVersionLevel: 1, UpgradeType: 1,
			}}}
		},
	}, {
		api: kmsg.UnregisterBroker, needs: alterCluster, ends: kerr.BrokerIDNotRegistered,
		request: func(*scene) kmsg.Request { return &kmsg.UnregisterBrokerRequest{BrokerID: 99} },
	}}
}

func (s *scene) strangersACL() acl.Binding {
	return s.acls(&conn{user: "stranger"}, acl.Allow, need{acl.Read, newTopic})[0]
}

func securityRows() []row {
	withACL := func(s *scene) { s.grant(s.strangersACL()) }
	return []row{{
		api: kmsg.SASLHandshake, beforeLogin: true, ends: kerr.IllegalSaslState,
		request: func(*scene) kmsg.Request { return &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"} },
	}, {
		api: kmsg.SASLAuthenticate, ends: kerr.IllegalSaslState,
		request: func(*scene) kmsg.Request {
			return &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00u1\x00" + password)}
		},
	}, {
		api: kmsg.DescribeUserSCRAMCredentials, needs: describeCluster,
		request: func(*scene) kmsg.Request {
			// Kafka never answers a denied request whose list is null.
			return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{}}
		},
	}, {
		api: kmsg.AlterUserSCRAMCredentials, needs: alterCluster,
		request: func(s *scene) kmsg.Request {
			return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{
				Name: s.memberID, Mechanism: 1, Iterations: 4096, Salt: []byte("sixteen bytes ok"), SaltedPassword: make([]byte, 32),
			}}}
		},
		done: func(s *scene) bool {
			return mentions(succeed[kmsg.Response](s.admin, kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()), s.memberID)
		},
	}, {
		api: kmsg.DescribeClientQuotas, needs: []need{{acl.DescribeConfigs, cluster}},
		request: func(*scene) kmsg.Request { return kmsg.NewPtrDescribeClientQuotasRequest() },
	}, {
		api: kmsg.AlterClientQuotas, needs: []need{{acl.AlterConfigs, cluster}},
		request: func(s *scene) kmsg.Request {
			return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
				Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &s.memberID}},
				Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1 << 20}},
			}}}
		},
		done: func(s *scene) bool {
			return mentions(succeed[kmsg.Response](s.admin, kmsg.NewPtrDescribeClientQuotasRequest()), s.memberID)
		},
	}, {
		api: kmsg.DescribeACLs, needs: describeCluster, prepare: withACL,
		request: func(s *scene) kmsg.Request { return describeACLs(exactly(s.strangersACL())) },
	}, {
		api: kmsg.CreateACLs, needs: alterCluster,
		request: func(s *scene) kmsg.Request { return createACLs(s.strangersACL()) },
		done:    func(s *scene) bool { return s.holds(s.strangersACL()) },
	}, {
		api: kmsg.DeleteACLs, needs: alterCluster, prepare: withACL,
		request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteACLsRequest{Filters: []filter{exactly(s.strangersACL())}}
		},
		done: func(s *scene) bool { return !s.holds(s.strangersACL()) },
	}}
}

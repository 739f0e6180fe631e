package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/inspect"
)

const clusterReader = "describe on the cluster and on every topic"

const schemaSettingNeeds = "describe on the subject's topic; for a change, alter-configs on it, and on the cluster with no subject"

// permissionsNeeded says what ACLs each command needs. Read, write, delete and alter each imply describe.
var permissionsNeeded = map[string]string{
	"quota set":    "alter-configs on the cluster",
	"quota list":   "describe-configs on the cluster",
	"quota delete": "alter-configs on the cluster",

	"schema list":          "describe on the subjects' topics",
	"schema get":           "describe on the subject's topic",
	"schema check":         "describe on the topics of the subject and of its references",
	"schema register":      "write on the subject's topic, and describe on those of its references; for --id, alter-configs on the cluster",
	"schema delete":        "delete on the subject's topic",
	"schema compatibility": schemaSettingNeeds,
	"schema mode":          schemaSettingNeeds + " or for IMPORT",

	"topic create":         "create on the topic or on the cluster",
	"topic describe":       "describe and describe-configs on the topic",
	"topic alter":          "alter on the topic for -p; describe and alter-configs for -c and --unset",
	"topic trim":           "delete on the topic",
	"topic delete":         "delete on the topic",
	"produce":              "write on the topic, and create if it does not exist",
	"consume":              "read on the topic, and on the group if there is one",
	"group list":           "describe on the groups and on their topics",
	"group describe":       "describe on the group and on its topics",
	"group seek":           "read on the group and on its topics",
	"group delete":         "delete on the group",
	"user list":            "describe on the cluster",
	"user create":          "alter on the cluster",
	"user alter":           "alter on the cluster",
	"user delete":          "alter on the cluster",
	"backup":               "read and describe-configs on the topics; describe and describe-configs on the groups; describe-configs on the cluster",
	"restore":              "create, write, read, alter and delete on the topics; read and alter-configs on the groups; alter-configs on the cluster",
	"group configs":        "describe-configs on the group",
	"group alter":          "alter-configs on the group",
	"sql":                  "read on the topics that a statement reads, and write on the one that it writes; alter-configs on the group sql-NAME to create the table or job NAME, and delete to drop another user's",
	"txn list":             "describe on the transactional ids; read on the topic for --topic",
	"txn describe":         "describe on the transactional id",
	"txn abort":            "write on the transactional id; for a hanging transaction, read on the topic and alter on the cluster",
	"acl list":             "describe on the cluster",
	"acl create":           "alter on the cluster",
	"acl delete":           "alter on the cluster",
	"cluster status":       clusterReader + ", and describe-configs on every topic",
	"cluster rebalance":    clusterReader + "; alter on the cluster, and alter-configs for --rate",
	"cluster decommission": clusterReader + "; alter on the cluster, and alter-configs for --rate",
	"cluster moves":        clusterReader,
	"cluster upgrade":      clusterReader + "; alter on the cluster",
}

// explainDenial adds what the command needs to an error that came of an ACL.
func explainDenial(cmd *cobra.Command, err error) error {
	if !inspect.IsDenial(err) && !hasRegistryCode(err, registryDenied) {
		return err
	}
	needs, known := permissionsNeeded[strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")]
	if !known {
		return err
	}
	return fmt.Errorf("%w\nThis command needs permission to %s; see 'broker acl --help'", err, needs)
}

// checkMayDescribeGroup tells a group that is hidden from one that does not exist.
func (c *client) checkMayDescribeGroup(ctx context.Context, name string) error {
	if err := c.Admin.FindGroupCoordinators(ctx, name)[name].Err; inspect.IsDenial(err) {
		return fmt.Errorf("look up group %q: %w", name, inspect.Refusal(err, ""))
	}
	return nil
}

// checkSeesEveryTopic fails if ACLs hid topics from a survey, which would then be wrong about what is safe.
// Brokers list the topics on their disks to anyone who may describe the cluster.
func (c *client) checkSeesEveryTopic(ctx context.Context, s *survey) error {
	if c.seesEveryTopic {
		return nil
	}
	c.seesEveryTopic = true // The command ends if it does not.
	ctx, cancel := context.WithTimeout(ctx, c.Timeout/3)
	defer cancel()
	probe := kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeCluster, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: new("User:*"), Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	if answer, err := probe.RequestWith(ctx, c.Kafka); err == nil && answer.ErrorCode == kerr.SecurityDisabled.Code {
		return nil
	}
	unseen := map[string]bool{}
	for _, broker := range s.brokerIDs(func(b *inspect.Broker) bool { return b.Up }) {
		dirs, _ := c.Admin.DescribeBrokerLogDirs(ctx, broker, nil) // One that does not answer is known through the others.
		for _, dir := range dirs {
			for topic := range dir.Topics {
				if _, seen := s.Partition(inspect.TopicPartition{Topic: topic}); !seen {
					unseen[topic] = true
				}
			}
		}
	}
	for topic := range unseen {
		if _, err := c.Topic(ctx, topic); inspect.IsDenial(err) { // Otherwise it is new, or just deleted.
			return err
		}
	}
	return nil
}

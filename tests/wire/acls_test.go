package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The cases with an authorizer are in tests/access.
func TestACLsNeedAnAuthorizer(t *testing.T) {
	t.Parallel()
	const kind, pattern, operation, permission = kmsg.ACLResourceTypeTopic, kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLOperationRead, kmsg.ACLPermissionTypeAllow
	addr := seed(t)
	for _, version := range versionsOf(kmsg.CreateACLs) {
		described := call[*kmsg.DescribeACLsResponse](t, addr, &kmsg.DescribeACLsRequest{
			Version: version, ResourceType: kind, ResourcePatternType: pattern, Operation: operation, PermissionType: permission,
		})
		wantCode(t, "DescribeAcls", described.ErrorCode, kerr.SecurityDisabled)
		created := call[*kmsg.CreateACLsResponse](t, addr, &kmsg.CreateACLsRequest{Version: version, Creations: []kmsg.CreateACLsRequestCreation{{
			ResourceType: kind, ResourceName: "t", ResourcePatternType: pattern, Principal: "User:a", Host: "*", Operation: operation, PermissionType: permission,
		}}})
		wantCode(t, "CreateAcls", only(t, created.Results).ErrorCode, kerr.SecurityDisabled)
		deleted := call[*kmsg.DeleteACLsResponse](t, addr, &kmsg.DeleteACLsRequest{Version: version, Filters: []kmsg.DeleteACLsRequestFilter{{
			ResourceType: kind, ResourcePatternType: pattern, Operation: operation, PermissionType: permission,
		}}})
		wantCode(t, "DeleteAcls", only(t, deleted.Results).ErrorCode, kerr.SecurityDisabled)
	}
}

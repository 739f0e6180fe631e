package server

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

var (
	errACLsOff = protocol.Errorf(kerr.SecurityDisabled,
		"this broker checks no ACLs; start it with authorizer.class.name=%s", settings.StandardAuthorizer)
	errUnknownInFilter = protocol.Errorf(kerr.InvalidRequest, "the filter has an unknown resource type, pattern type, operation or permission type")
	errTooManyACLs     = protocol.Errorf(kerr.InvalidRequest, "one request can name or remove at most %d ACLs", metadata.MaxACLEdits)
)

func (s *Server) aclAPIs() []api {
	return []api{handle(1, 3, s.describeACLs), handle(1, 3, s.createACLs), handle(1, 3, s.deleteACLs)}
}

// admitACLRequest returns what refuses the whole of a request with that many ACLs or filters.
func (s *Server) admitACLRequest(from caller, operation acl.Operation, count int) error {
	if s.authorizer == nil {
		return errACLsOff
	}
	err := s.authorize(from, operation, acl.Cluster())
	if err == nil && count > metadata.MaxACLEdits {
		return errTooManyACLs
	}
	return err
}

func aclFilter(asked kmsg.DeleteACLsRequestFilter) acl.Filter {
	return acl.Filter{
		Type: acl.ResourceType(asked.ResourceType), Name: asked.ResourceName, Pattern: acl.Pattern(asked.ResourcePatternType),
		Principal: asked.Principal, Host: asked.Host, Operation: acl.Operation(asked.Operation), Permission: acl.Permission(asked.PermissionType),
	}
}

func (s *Server) describeACLs(_ context.Context, from caller, request *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	filter := aclFilter(kmsg.DeleteACLsRequestFilter{
		ResourceType: request.ResourceType, ResourceName: request.ResourceName, ResourcePatternType: request.ResourcePatternType,
		Principal: request.Principal, Host: request.Host, Operation: request.Operation, PermissionType: request.PermissionType,
	})
	err := s.admitACLRequest(from, acl.Describe, 1)
	if err == nil && !filter.Known() {
		err = errUnknownInFilter
	}
	response := &kmsg.DescribeACLsResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	if err != nil {
		return response
	}
	places := map[acl.Binding]int{}
	for b := range s.member.Image().ACLs().Select(filter) {
		pattern := acl.Binding{Resource: b.Resource, Pattern: b.Pattern}
		if _, listed := places[pattern]; !listed {
			places[pattern] = len(response.Resources)
			response.Resources = append(response.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType: kmsg.ACLResourceType(b.Type), ResourceName: b.Name, ResourcePatternType: kmsg.ACLResourcePatternType(b.Pattern),
			})
		}
		resource := &response.Resources[places[pattern]]
		resource.ACLs = append(resource.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: b.Principal, Host: b.Host, Operation: kmsg.ACLOperation(b.Operation), PermissionType: kmsg.ACLPermissionType(b.Permission),
		})
	}
	return response
}

// createACLs adds the valid ACLs of a request together.
func (s *Server) createACLs(ctx context.Context, from caller, request *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	faults := make([]error, len(request.Creations))
	err := s.admitACLRequest(from, acl.Alter, len(faults))
	if err == nil {
		var edits []acl.Edit
		for i, asked := range request.Creations {
			b := acl.Binding{
				Resource: acl.Resource{Type: acl.ResourceType(asked.ResourceType), Name: asked.ResourceName}, Pattern: acl.Pattern(asked.ResourcePatternType),
				Principal: asked.Principal, Host: asked.Host, Operation: acl.Operation(asked.Operation), Permission: acl.Permission(asked.PermissionType),
			}
			if fault := b.Validate(); fault != nil {
				faults[i] = protocol.Errorf(kerr.InvalidRequest, "%v", fault)
			} else {
				edits = append(edits, acl.Edit{Binding: b})
			}
		}
		err = s.edit(ctx, alterTimeoutMillis, false, func(draft *metadata.Draft) error { return draft.EditACLs(edits) })
	}
	response := &kmsg.CreateACLsResponse{Results: make([]kmsg.CreateACLsResponseResult, len(faults))}
	for i, fault := range faults {
		fault = cmp.Or(fault, err)
		response.Results[i].ErrorCode, response.Results[i].ErrorMessage = protocol.ErrorCode(fault), protocol.ErrorMessage(fault)
	}
	return response
}

// deleteACLs removes what the valid filters select, together. An ACL is listed under each filter that selects it.
func (s *Server) deleteACLs(ctx context.Context, from caller, request *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	var removed [][]acl.Edit
	err := s.admitACLRequest(from, acl.Alter, len(request.Filters))
	if err == nil {
		err = s.edit(ctx, alterTimeoutMillis, false, func(draft *metadata.Draft) (err error) {
			removed, err = removeACLs(ctx, draft, request.Filters)
			return err
		})
	}
	response := &kmsg.DeleteACLsResponse{Results: make([]kmsg.DeleteACLsResponseResult, len(request.Filters))}
	for i, asked := range request.Filters {
		result, fault := &response.Results[i], err
		if fault == nil && !aclFilter(asked).Known() {
			fault = errUnknownInFilter
		}
		if result.ErrorCode, result.ErrorMessage = protocol.ErrorCode(fault), protocol.ErrorMessage(fault); fault != nil {
			continue
		}
		for _, b := range removed[i] {
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: kmsg.ACLResourceType(b.Type), ResourceName: b.Name, ResourcePatternType: kmsg.ACLResourcePatternType(b.Pattern),
				Principal: b.Principal, Host: b.Host, Operation: kmsg.ACLOperation(b.Operation), PermissionType: kmsg.ACLPermissionType(b.Permission),
			})
		}
	}
	return response
}

func removeACLs(ctx context.Context, draft *metadata.Draft, filters []kmsg.DeleteACLsRequestFilter) ([][]acl.Edit, error) {
	var all []acl.Edit
	byFilter := make([][]acl.Edit, len(filters))
	for i, asked := range filters {
		if !aclFilter(asked).Known() {
			continue
		}
		for b := range draft.Image().ACLs().Select(aclFilter(asked)) {
			byFilter[i] = append(byFilter[i], acl.Edit{Binding: b, Remove: true})
		}
		if all = append(all, byFilter[i]...); len(all) > metadata.MaxACLEdits {
			return nil, errTooManyACLs
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return byFilter, draft.EditACLs(all)
}

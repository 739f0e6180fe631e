package server

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/auth/sasl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

// maxCredentialEdits bounds the metadata entry that one request makes.
const maxCredentialEdits = 10_000

func (s *Server) userAPIs() []api {
	return []api{handle(0, 0, s.describeCredentials), handle(0, 0, s.alterCredentials)}
}

// Credential finds a stored user's credential. It is a sasl.Credentials.
func (s *Server) Credential(user string, hash sasl.Hash) (sasl.Credential, bool) {
	credential, found := s.member.Image().User(user).Credentials[hash]
	return credential, found
}

func (s *Server) isBootstrapUser(principal string) bool {
	name, isUser := strings.CutPrefix(principal, "User:")
	return isUser && s.member.Image().User(name).Super
}

func (s *Server) describeCredentials(_ context.Context, from caller, request *kmsg.DescribeUserSCRAMCredentialsRequest) *kmsg.DescribeUserSCRAMCredentialsResponse {
	response := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	var names []string
	for _, user := range request.Users {
		names = append(names, user.Name)
	}
	if err := s.authorize(from, acl.Describe, acl.Cluster()); err != nil {
		response.ErrorCode, response.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		for _, name := range names {
			response.Results = append(response.Results, kmsg.DescribeUserSCRAMCredentialsResponseResult{
				User: name, ErrorCode: response.ErrorCode, ErrorMessage: response.ErrorMessage,
			})
		}
		return response
	}
	image := s.member.Image()
	if len(names) == 0 {
		names = slices.Collect(image.UserNames())
	}
	names, repeated := distinct(names, func(name string) string { return name })
	for _, name := range names {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
		var err error
		switch user := image.User(name); {
		case repeated[name]:
			err = protocol.Errorf(kerr.DuplicateResource, "the request names this user twice")
		case user.Credentials == nil:
			err = protocol.Errorf(kerr.ResourceNotFound, "there is no user %.200q", name)
		default:
			result.CredentialInfos = credentialInfos(user)
		}
		result.ErrorCode, result.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		response.Results = append(response.Results, result)
	}
	return response
}

func credentialInfos(user metadata.User) (infos []kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo) {
	for _, hash := range sasl.Hashes {
		if credential, has := user.Credentials[hash]; has {
			infos = append(infos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(hash), Iterations: credential.Iterations})
		}
	}
	return infos
}

type credentialEdit struct {
	user  string
	apply func(*metadata.Draft) error
}

func credentialEdits(request *kmsg.AlterUserSCRAMCredentialsRequest) (edits []credentialEdit) {
	for _, deletion := range request.Deletions {
		edits = append(edits, credentialEdit{deletion.Name, func(draft *metadata.Draft) error {
			return draft.DeleteCredential(deletion.Name, sasl.Hash(deletion.Mechanism))
		}})
	}
	for _, upsertion := range request.Upsertions {
		edits = append(edits, credentialEdit{upsertion.Name, func(draft *metadata.Draft) error {
			hash := sasl.Hash(upsertion.Mechanism)
			return draft.SetCredential(upsertion.Name, hash, hash.Credential(upsertion.SaltedPassword, upsertion.Salt, upsertion.Iterations))
		}})
	}
	return edits
}

// alterCredentials takes one edit for each user, as Kafka does, whatever its mechanism.
func (s *Server) alterCredentials(ctx context.Context, from caller, request *kmsg.AlterUserSCRAMCredentialsRequest) *kmsg.AlterUserSCRAMCredentialsResponse {
	edits, repeated := distinct(credentialEdits(request), func(edit credentialEdit) string { return edit.user })
	refusal := s.authorize(from, acl.Alter, acl.Cluster())
	if refusal == nil && len(edits) > maxCredentialEdits {
		refusal = protocol.Errorf(kerr.InvalidRequest, "one request can alter at most %d users", maxCredentialEdits)
	}
	outcomes := slices.Repeat([]error{refusal}, len(edits))
	if refusal == nil {
		outcomes = s.editEach(ctx, 0, false, len(edits), func(draft *metadata.Draft, i int) error {
			if repeated[edits[i].user] {
				return protocol.Errorf(kerr.DuplicateResource, "a request can alter only one credential of a user")
			}
			return edits[i].apply(draft)
		})
	}
	response := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for i, err := range outcomes {
		response.Results = append(response.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{
			User: edits[i].user, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		})
	}
	return response
}

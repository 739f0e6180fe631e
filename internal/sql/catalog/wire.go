package catalog

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// A Request and its Reply travel in a tagged field of DescribeCluster, which only Sillage knows. So they
// pass through the listener, the login and the client that a user already has, and no API is added.
const (
	tag           = 0x5112
	formatVersion = 1
	// maxRequestBytes leaves room for JSON's escapes around the largest job.
	maxRequestBytes = 4 * maxJobBytes
)

// Action is what a request asks for.
type Action string

// The actions. A list with a Name has that one only, and its SQL.
const (
	ListTables  Action = "listTables"
	CreateTable Action = "createTable"
	DropTable   Action = "dropTable"
	ListJobs    Action = "listJobs"
	CreateJob   Action = "createJob"
	// CheckJob fails as CreateJob would, and creates nothing.
	CheckJob  Action = "checkJob"
	PauseJob  Action = "pauseJob"
	ResumeJob Action = "resumeJob"
	DropJob   Action = "dropJob"
)

// Request is one question or change.
type Request struct {
	Action Action `json:"action"`
	Name   string `json:"name,omitempty"`
	Table  Table  `json:"table,omitzero"`
	Job    Job    `json:"job,omitzero"`
	Nonce  uint64 `json:"nonce"`
}

// Reply is a broker's answer.
type Reply struct {
	Tables []Table  `json:"tables,omitempty"`
	Jobs   []Status `json:"jobs,omitempty"`
}

// The codes of a name that is taken, and of one that is not.
var (
	ErrExists   = kerr.DuplicateResource
	ErrNotFound = kerr.ResourceNotFound
)

// ErrNoCatalog is the answer of Apache Kafka, and of an embedded broker.
var ErrNoCatalog = errors.New("this cluster keeps no SQL tables or jobs: that takes brokers run by `broker serve`")

// refusalError is a broker's error, in its own words.
type refusalError struct {
	Code    error
	Message string
}

func (r *refusalError) Error() string { return r.Message }
func (r *refusalError) Unwrap() error { return r.Code }

// Ask sends a request to any broker.
func Ask(ctx context.Context, client kmsg.Requestor, request Request) (reply Reply, _ error) {
	request.Nonce = rand.Uint64()
	carrier := kmsg.NewPtrDescribeClusterRequest()
	carrier.UnknownTags.Set(tag, storage.EncodeJSON(formatVersion, request))
	response, err := carrier.RequestWith(ctx, client)
	if err != nil {
		return reply, err
	}
	encoded, answered := carried(&response.UnknownTags)
	switch {
	case !answered:
		return reply, ErrNoCatalog
	case response.ErrorCode != 0 && response.ErrorMessage != nil:
		return reply, &refusalError{kerr.ErrorForCode(response.ErrorCode), *response.ErrorMessage}
	case response.ErrorCode != 0:
		return reply, kerr.ErrorForCode(response.ErrorCode)
	}
	err = storage.DecodeJSON(encoded, formatVersion, "the catalog's reply", &reply)
	return reply, err
}

// Serve has answer reply to the request that carrier holds. It returns nil if that holds none.
func Serve(carrier *kmsg.DescribeClusterRequest, answer func(*Request) (Reply, error)) *kmsg.DescribeClusterResponse {
	encoded, asked := carried(&carrier.UnknownTags)
	if !asked {
		return nil
	}
	var reply Reply
	request, err := decodeRequest(encoded)
	if err == nil {
		reply, err = answer(request)
	}
	response := kmsg.NewPtrDescribeClusterResponse()
	response.ErrorCode, response.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
	response.UnknownTags.Set(tag, storage.EncodeJSON(formatVersion, reply))
	return response
}

func decodeRequest(encoded []byte) (*Request, error) {
	if len(encoded) > maxRequestBytes {
		return nil, protocol.Errorf(kerr.InvalidRequest, "a request to the catalog is at most %d bytes", maxRequestBytes)
	}
	request := new(Request)
	if err := storage.DecodeJSON(encoded, formatVersion, "the request to the catalog", request); err != nil {
		return nil, protocol.Errorf(kerr.InvalidRequest, "%v", err)
	}
	return request, nil
}

func carried(tags *kmsg.Tags) (encoded []byte, present bool) {
	tags.Each(func(key uint32, value []byte) {
		if key == tag {
			encoded, present = value, true
		}
	})
	return encoded, present
}

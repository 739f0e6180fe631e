package schema

import (
	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/schema/format"
)

type route struct {
	answer func(*call) (any, error)
	// needs is checked on the subject's topic, or on the cluster for a route with no subject.
	// When it is zero, anyone who has logged in may ask, and sees what they may describe.
	needs acl.Operation
	// parses and lists mark those that take much CPU time, and those whose answers may be large.
	parses, lists bool
}

var routes = map[string]route{
	"GET /contexts":      {answer: func(*call) (any, error) { return []string{"."}, nil }},
	"GET /schemas/types": {answer: func(*call) (any, error) { return kinds, nil }},

	"GET /schemas":                   {answer: listSchemas, lists: true},
	"GET /schemas/ids/{id}":          {answer: getByID},
	"GET /schemas/ids/{id}/schema":   {answer: getTextByID},
	"GET /schemas/ids/{id}/subjects": {answer: listSubjectsOfID, lists: true},
	"GET /schemas/ids/{id}/versions": {answer: listVersionsOfID, lists: true},
	"GET /schemas/guids/{id}":        {answer: getByGUID},

	"GET /subjects":                                           {answer: listSubjects, lists: true},
	"GET /subjects/{subject}/versions":                        {answer: listVersions, needs: acl.Describe},
	"GET /subjects/{subject}/versions/{version}":              {answer: getVersion, needs: acl.Describe},
	"GET /subjects/{subject}/versions/{version}/schema":       {answer: getVersionText, needs: acl.Describe},
	"GET /subjects/{subject}/versions/{version}/referencedby": {answer: listReferrers, needs: acl.Describe},
	"POST /subjects/{subject}":                                {answer: lookUp, needs: acl.Describe, parses: true},
	"POST /subjects/{subject}/versions":                       {answer: register, needs: acl.Write, parses: true},
	"DELETE /subjects/{subject}":                              {answer: deleteSubject, needs: acl.Delete},
	"DELETE /subjects/{subject}/versions/{version}":           {answer: deleteVersion, needs: acl.Delete},

	"POST /compatibility/subjects/{subject}/versions":           {answer: checkAgainstSubject, needs: acl.Describe, parses: true},
	"POST /compatibility/subjects/{subject}/versions/{version}": {answer: checkAgainstVersion, needs: acl.Describe, parses: true},

	"GET /config":              {answer: getConfig},
	"PUT /config":              {answer: putConfig, needs: acl.AlterConfigs},
	"DELETE /config":           {answer: deleteConfig, needs: acl.AlterConfigs},
	"GET /config/{subject}":    {answer: getConfig, needs: acl.Describe},
	"PUT /config/{subject}":    {answer: putConfig, needs: acl.AlterConfigs},
	"DELETE /config/{subject}": {answer: deleteConfig, needs: acl.AlterConfigs},

	"GET /mode":              {answer: getMode},
	"PUT /mode":              {answer: putMode, needs: acl.AlterConfigs},
	"DELETE /mode":           {answer: deleteMode, needs: acl.AlterConfigs},
	"GET /mode/{subject}":    {answer: getMode, needs: acl.Describe},
	"PUT /mode/{subject}":    {answer: putMode, needs: acl.AlterConfigs},
	"DELETE /mode/{subject}": {answer: deleteMode, needs: acl.AlterConfigs},
}

var kinds = []format.Kind{format.JSON, format.Protobuf, format.Avro}

// Roots are the first segments of the API's paths. The last three are Confluent's, and are answered as unsupported.
var Roots = []string{"subjects", "schemas", "compatibility", "config", "mode", "contexts", "associations", "exporters", "dek-registry"}

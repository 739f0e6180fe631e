package schema

import "fmt"

// Confluent's error codes. Each begins with its HTTP status.
const (
	codeDenied             = 40301
	codeSubjectNotFound    = 40401
	codeVersionNotFound    = 40402
	codeSchemaNotFound     = 40403
	codeSubjectSoftDeleted = 40404
	codeSubjectNotDeleted  = 40405
	codeVersionSoftDeleted = 40406
	codeVersionNotDeleted  = 40407
	codeNoSubjectConfig    = 40408
	codeNoSubjectMode      = 40409
	codeIncompatible       = 409
	codeInvalidSchema      = 42201
	codeInvalidVersion     = 42202
	codeInvalidLevel       = 42203
	codeInvalidMode        = 42204
	codeNotPermitted       = 42205
	codeReferenced         = 42206
	codeInvalidSubject     = 42208
	codeTooLarge           = 42209
	codeInvalidRuleSet     = 42210
	codeStore              = 50001
	codeTimeout            = 50002
	codeForwardingFailed   = 50003
)

const maxMessageBytes = 16 << 10

// A refusal is an error that is the answer to its request, in the form that it is sent.
type refusal struct {
	// Code is one of Confluent's, or a bare HTTP status.
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func refuse(code int, format string, args ...any) *refusal {
	message := fmt.Sprintf(format, args...)
	if len(message) > maxMessageBytes {
		message = message[:maxMessageBytes] + "..."
	}
	return &refusal{code, message}
}

func (r *refusal) Error() string { return r.Message }

func (r *refusal) response() Response {
	status := r.Code
	if status >= 1000 {
		status /= 100
	}
	return Response{Status: status, Body: encode(r)}
}

// StoreError is a failure of a Log that trying again would not mend.
func StoreError(format string, args ...any) error { return refuse(codeStore, format, args...) }

func subjectNotFound(subject string) error {
	return refuse(codeSubjectNotFound, "Subject '%s' not found.", subject)
}

func versionNotFound(number int32) error {
	return refuse(codeVersionNotFound, "Version %d not found.", number)
}

func contextsUnsupported() error {
	return refuse(codeInvalidSubject, "Contexts are not supported: every subject is in the default one.")
}

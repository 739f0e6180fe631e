package settings

import (
	"errors"
	"strings"

	"github.com/sillage-io/sillage/internal/auth/acl"
)

// StandardAuthorizer is the value of authorizer.class.name that turns ACLs on.
const StandardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

func standardAuthorizer(v value) error {
	if v != "" && v != StandardAuthorizer {
		return errors.New("this broker loads no Java classes, and has only the ACLs of " + StandardAuthorizer)
	}
	return nil
}

// principals splits at semicolons, because a certificate's name has commas.
func (v value) principals() (list []string) {
	for item := range strings.SplitSeq(string(v), ";") {
		if item = strings.TrimSpace(item); item != "" {
			list = append(list, item)
		}
	}
	return list
}

func principalList(v value) error {
	for _, principal := range v.principals() {
		if err := acl.ValidatePrincipal(principal); err != nil {
			return err
		}
	}
	return nil
}

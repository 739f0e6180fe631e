package ssl

import (
	"crypto/x509"
	"encoding/asn1"
	"encoding/hex"
	"slices"
	"strings"
)

// keywords are the attributes that RFC 2253 has names for.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
}

// The name of this type makes encoding/asn1 read a set.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// Subject spells a certificate's subject as Java does, since ACLs written for Kafka name
// it so. Go's own spelling sorts the attributes, and has other keywords.
func Subject(certificate *x509.Certificate) string {
	var sequence []attributeSET
	if _, err := asn1.Unmarshal(certificate.RawSubject, &sequence); err != nil {
		return ""
	}
	var names []string
	for _, set := range slices.Backward(sequence) {
		var attributes []string
		for _, attribute := range set {
			attributes = append(attributes, spell(attribute.Type.String(), attribute.Value.FullBytes))
		}
		names = append(names, strings.Join(attributes, "+"))
	}
	return strings.Join(names, ",")
}

func spell(oid string, der []byte) string {
	keyword, named := keywords[oid]
	if !named {
		return oid + "=#" + hex.EncodeToString(der)
	}
	var text string
	if _, err := asn1.Unmarshal(der, &text); err != nil {
		return keyword + "=#" + hex.EncodeToString(der)
	}
	innerStart, innerEnd := len(text)-len(strings.TrimLeft(text, " \r")), len(strings.TrimRight(text, " \r"))
	spelt := []byte(keyword + "=")
	for i, c := range []byte(text) {
		switch {
		case c == 0:
			spelt = append(spelt, `\00`...)
		case i < innerStart || i >= innerEnd || strings.IndexByte(`,=+<>#;"\`, c) >= 0:
			spelt = append(spelt, '\\', c)
		default:
			spelt = append(spelt, c)
		}
	}
	return string(spelt)
}

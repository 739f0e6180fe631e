package schema_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sillage-io/sillage/tests/harness"
)

func (s *site) file(name, content string) string {
	path := filepath.Join(s.TempDir(), name)
	s.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestCommands(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	first, breaking := s.file("order.avsc", record("Order", "id:long")), s.file("order.avsc", record("Order", "id:long", "total:double"))
	s.equal(s.run("schema list --format json"), "[]\n")
	s.contains(s.run("schema check orders-value", first), "has no versions")
	s.equal(s.run("schema register orders-value", first), "The schema is version 1 of orders-value, with id 1.\n")
	s.contains(s.exits(1, "schema check orders-value", breaking), "total", "not compatible")
	s.contains(s.exits(1, "schema create orders-value", breaking), "total", "(409)")
	s.equal(s.run("schema compatibility orders-value --set forward --format json"), `{"compatibility":"FORWARD","source":"subject","subject":"orders-value"}`+"\n")
	s.equal(s.run("schema check orders-value --format json", breaking), `{"compatible":true,"problems":[]}`+"\n")
	s.equal(s.run("schema register orders-value --format json", breaking), `{"subject":"orders-value","version":2,"id":2,"type":"AVRO"}`+"\n")
	s.contains(s.run("schema compatibility orders-value --reset"), "BACKWARD", "registry")
	s.equal(s.run("schema get orders-value --version 1"), s.ok("GET /schemas/ids/1/schema")+"\n")
	s.equal(s.run("schema get --id 2"), s.run("schema get orders-value"))

	s.contains(s.run("schema mode money --set import"), "IMPORT")
	s.run("schema register money --id 40 --version 3", s.file("money.proto", `syntax = "proto3"; message Money {}`))
	s.run("schema register bills --reference money.proto=money", s.file("bill.proto", `syntax = "proto3"; import "money.proto"; message Bill { Money due = 1; }`))
	s.contains(s.run("schema get bills --format json"), `"id":41`, refersTo("money.proto", "money", 3))

	s.equal(s.run("schema delete orders-value --version 2"), "Deleted version 2 of orders-value.\n")
	s.equal(s.run("schema list orders-value --deleted"), `SUBJECT       VERSION  ID  TYPE  STATE
orders-value  1        1   AVRO  live
orders-value  2        2   AVRO  deleted
`)
	s.equal(s.run("schema delete orders-value --permanent"), "Permanently deleted subject orders-value, with 2 versions.\n")
	s.equal(s.run("schema list"), `SUBJECT  VERSION  ID  TYPE      STATE
bills    1        41  PROTOBUF  live
money    3        40  PROTOBUF  live
`)
	s.contains(s.exits(1, "schema get orders-value"), "Subject 'orders-value' not found (40401)")
	s.contains(s.exits(2, "schema register a", s.file("a.json", "{}")), "--type")
	s.contains(s.exits(2, "schema mode --set READONLY", ""), "SUBJECT is empty")
}

func TestSchemaFilesAsPeopleSaveThem(t *testing.T) {
	s := shared(t)
	for name, clean := range map[string]string{
		"saved.avsc":        "{\"type\": \"record\", \"name\": \"Saved\",\n\"doc\": \"café\", \"fields\": []}\n",
		"saved.proto":       "syntax = \"proto3\";\n// A café.\nmessage Saved {}\n",
		"saved.schema.json": "{\"title\": \"café\",\n\"type\": \"object\"}\n",
	} {
		windows := strings.ReplaceAll(clean, "\n", "\r\n")
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		s.check(err)
		want := s.run("schema register", name, s.file(name, clean))
		s.equal(s.run("schema register", name, s.file(name, "\ufeff"+windows)), want)
		s.equal(s.run("schema register", name, s.file(name, wide)), want)
	}
	s.contains(s.exits(1, "schema register latin", s.file("latin.avsc", "{\"doc\": \"caf\xe9\"}")), "UTF-8")
}

func TestCommandsFindTheRegistry(t *testing.T) {
	s := shared(t)
	closed, err := harness.FreeAddr()
	s.check(err)
	s.env = s.env[:1]
	s.contains(s.exits(1, "schema mode --registry", closed), "cannot reach a schema registry at http://"+closed)
	s.run("schema mode --registry", closed+","+s.url+"/")
	s.run("schema mode --command-config", s.file("client.properties", "schema.registry.url="+s.url))
	s.run("profile save here --username ana --password secret -b", s.broker.Addr, "--registry", s.url)
	s.run("profile use here")
	s.contains(s.run("schema mode"), "READWRITE")
	s.contains(s.exits(2, "schema mode --registry", strings.Replace(s.url, "127.0.0.1", "localhost", 1)), "--profile here")
}

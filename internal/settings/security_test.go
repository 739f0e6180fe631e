package settings

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestTheSecurityPageMatchesTheCatalogue(t *testing.T) {
	table := "| Setting | Default | Meaning |\n|---|---|---|\n"
	for _, setting := range securitySettings {
		table += fmt.Sprintf("| `%s` | %s | %s |\n", setting.name, documentedDefault(setting), setting.doc)
	}
	if page, err := os.ReadFile("../../docs/security.md"); err != nil || !strings.Contains(string(page), table+"\n") {
		t.Errorf("docs/security.md (%v) needs this table:\n\n%s", err, table)
	}
}

func TestTheNarrowestScopeWins(t *testing.T) {
	const name = "connections.max.reauth.ms"
	all := NewScope(Values{name: "1", "listener.name.a." + name: "2", "listener.name.a.plain." + name: "3", "listener.name.b.plain." + name: "4"})
	a := all.Listener("A")
	got := fmt.Sprint(all.Listener("C").Int(name), a.Mechanism("OAUTHBEARER").Int(name), a.Mechanism("PLAIN").Int(name), all.Listener("B").OwnOnly().Int(name))
	if got != "1 2 3 0" || !all.WasRead("listener.name.a."+name) || all.WasRead("listener.name.b.plain."+name) {
		t.Errorf("got %s, having read %v", got, all.read)
	}
}

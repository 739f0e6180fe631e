package settings

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// The page's tables must be what the catalogue says, row for row.
func TestDocsMatchTheCatalogue(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range []string{brokerTable(), settingTable(limitSettings), topicTable(), noEffectTable(), groupTable(), settingTable(groupProtocolSettings), settingTable(transactionSettings)} {
		if !strings.Contains(string(page)+"\n", "\n\n"+table+"\n") {
			t.Errorf("docs/configuration.md needs this table:\n\n%s", table)
		}
	}
}

func brokerTable() string { return settingTable(typedSettings) }

func settingTable(settings []typedSetting) string {
	table := "| Setting | Default | Meaning |\n|---|---|---|\n"
	for _, setting := range settings {
		table += fmt.Sprintf("| `%s` | %s | %s |\n", setting.name, documentedDefault(setting.definition), setting.doc)
	}
	return table
}

func topicTable() string {
	table := "| Config | Default | Broker setting for the default | Meaning |\n|---|---|---|---|\n"
	for _, config := range topicConfigs {
		var synonyms []string
		for _, synonym := range config.synonyms() {
			synonyms = append(synonyms, "`"+synonym.name+"`")
		}
		if config.apply != nil {
			table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", config.name, documentedDefault(config.definition), strings.Join(synonyms, ", "), config.doc)
		}
	}
	return table
}

func groupTable() string {
	table := "| Config | Default | Bounds | Meaning |\n|---|---|---|---|\n"
	for _, config := range groupConfigs {
		bounds := ""
		if config.bounds != nil {
			bounds = config.bounds.least + " to " + config.bounds.most
		}
		if config.apply != nil {
			table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", config.name, config.fallback, bounds, config.doc)
		}
	}
	return table
}

func noEffectTable() string {
	var reasons []string
	names := map[string][]string{}
	for _, config := range topicConfigs {
		if config.apply != nil {
			continue
		}
		reason := strings.TrimPrefix(config.doc, "No effect: ")
		if !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
		names[reason] = append(names[reason], "`"+config.name+"`")
	}
	table := "| Config | No effect, because |\n|---|---|\n"
	for _, reason := range reasons {
		table += fmt.Sprintf("| %s | %s |\n", strings.Join(names[reason], ", "), reason)
	}
	return table
}

func documentedDefault(d definition) string {
	switch {
	case strings.HasSuffix(d.name, "replication.factor"):
		return "3, or all brokers if fewer"
	case d.fallback == noDefault || d.fallback == "" && d.kind == typeString:
		return "not set"
	case d.fallback == maxInt || d.fallback == maxLong || d.fallback == maxDouble:
		return "no limit"
	}
	return d.fallback
}

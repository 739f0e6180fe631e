package stream

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Mermaid draws the pipeline as a Mermaid flowchart, with a box around each stage.
func (p *Pipeline) Mermaid() (string, error) {
	plan, err := p.graph.Plan()
	if err != nil {
		return "", err
	}
	ids := map[*flow.Node]int{}
	for i, node := range p.graph.Nodes {
		ids[node] = i
	}
	var chart strings.Builder
	chart.WriteString("flowchart TD\n")
	for i, stage := range plan.Stages {
		fmt.Fprintf(&chart, "  subgraph stage%d [\"stage %d\"]\n", i+1, i+1)
		for _, node := range stage.Nodes {
			if node.Sends == nil {
				fmt.Fprintf(&chart, "    n%d[\"%s\"]\n", ids[node], mermaidText(strings.TrimSpace(node.Kind+" "+node.Name)))
			}
		}
		chart.WriteString("  end\n")
	}
	for _, node := range p.graph.Nodes {
		if shuffle := node.Receives; shuffle != nil {
			fmt.Fprintf(&chart, "  n%d -. %s .-> n%d\n", ids[shuffle.Sender.Inputs[0].Node], shuffle.Routing, ids[node])
		}
		for _, input := range node.Inputs {
			if node.Sends == nil {
				fmt.Fprintf(&chart, "  n%d --> n%d\n", ids[input.Node], ids[node])
			}
		}
	}
	return chart.String(), nil
}

// mermaidText writes as an entity whatever Mermaid or HTML could take for markup.
func mermaidText(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .-_", r) {
			escaped.WriteRune(r)
		} else {
			fmt.Fprintf(&escaped, "#%d;", r)
		}
	}
	return escaped.String()
}

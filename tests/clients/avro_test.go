//go:build clients

package clients

import (
	_ "embed"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/schema/format"
	"github.com/sillage-io/sillage/tests/harness"
)

var avroPairs = flag.Int("avro-pairs", 4000, "how many pairs of Avro schemas to compare with Java's verdicts")

//go:embed avro_pom.xml
var avroPOM []byte

// avroVerdicts reads a reader's and a writer's schema from each two lines. It is here, and not in java/, as that folder is
// compiled against Kafka's jars alone. The checker throws, and so gives no verdict, at a field whose aliases match two of
// the writer's, even in a branch of a union that has another name.
const avroVerdicts = `
import java.util.Iterator;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

public class Verdicts {
    public static void main(String[] args) {
        Iterator<String> lines = new java.io.BufferedReader(new java.io.InputStreamReader(System.in)).lines().iterator();
        while (lines.hasNext()) {
            Schema reader = new Schema.Parser().parse(lines.next());
            Schema writer = new Schema.Parser().parse(lines.next());
            try {
                System.out.println(SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType());
            } catch (RuntimeException e) {
                System.out.println(e.getMessage().contains("matches multiple fields") ? "NONE" : e);
            }
        }
    }
}`

func TestAvroVerdictsAgreeWithJava(t *testing.T) {
	t.Parallel()
	libs, err := harness.Jars("avro", avroPOM)
	check(t, err)
	program := filepath.Join(t.TempDir(), "Verdicts.java")
	check(t, os.WriteFile(program, []byte(avroVerdicts), 0o600))

	var texts []string
	for seed := uint64(0); len(texts) < *avroPairs*2; seed++ {
		if reader, writer := generateAvro(seed, 1), generateAvro(seed, 2); reader != writer {
			texts = append(texts, reader, writer)
		}
	}
	verdicts := output(t, harness.Command(t.Context(), "java", quickJVM, "-cp", harness.Classpath(libs), program), strings.Join(texts, "\n"))
	check(t, differs("verdicts", len(verdicts), *avroPairs))

	counts := map[string]int{}
	for i, want := range verdicts {
		reader, err := format.Parse(format.Source{Text: texts[2*i]})
		check(t, err)
		writer, err := format.Parse(format.Source{Text: texts[2*i+1]})
		check(t, err)
		got, problems := "INCOMPATIBLE", reader.Reads(writer)
		if len(problems) == 0 {
			got = "COMPATIBLE"
		}
		if counts[want]++; got != want && want != "NONE" {
			t.Fatalf("reader %s\nwriter %s\nJava says %s, and we say %s %q", texts[2*i], texts[2*i+1], want, got, problems)
		}
	}
	t.Logf("Java's verdicts on %d pairs: %v", len(verdicts), counts)
	if min(counts["COMPATIBLE"], counts["INCOMPATIBLE"]) < len(verdicts)/5 {
		t.Error("the pairs lean too far to one verdict to show much")
	}
}

// avroGenerator makes each choice from its place in the schema and a seed. Two variants of a seed make a few choices
// otherwise, so they differ as versions of a schema do.
type avroGenerator struct {
	seed, variant uint64
	defined       []string // full names
	records       []string // those that a union may refer to
}

func generateAvro(seed, variant uint64) string {
	g := avroGenerator{seed: seed, variant: variant}
	if g.choose("top", 8) == 0 {
		text, _, _ := g.anyType("", 3)
		return text
	}
	text, _ := g.named("", "record", 3)
	return text
}

func (g *avroGenerator) choose(place string, choices int) int {
	const oneChoiceIn = 50
	var hash uint64
	for _, c := range place {
		hash = hash*1099511628211 + uint64(c)
	}
	if own := rand.New(rand.NewPCG(g.seed+g.variant<<32, hash)); own.IntN(oneChoiceIn) == 0 {
		return own.IntN(choices)
	}
	return rand.New(rand.NewPCG(g.seed, hash)).IntN(choices)
}

func (g *avroGenerator) pick(place string, choices ...string) string {
	return choices[g.choose(place, len(choices))]
}

// anyType also returns a default, if it has an easy one, and what a union may hold only one of.
func (g *avroGenerator) anyType(place string, depth int) (text, fallback, branch string) {
	if depth == 0 || g.choose(place+"union", 4) > 0 {
		return g.plainType(place, depth)
	}
	var texts, branches []string
	for i := range 1 + g.choose(place+"branches", 4) {
		at, before := place+strings.Repeat("|", i), *g
		var text, own, branch string
		if len(g.records) > 0 && g.choose(at+"again", 4) == 0 {
			branch = g.pick(at+"which", g.records...)
			text = `"` + branch + `"`
		} else {
			text, own, branch = g.plainType(at, depth-1)
		}
		if slices.Contains(branches, branch) {
			*g = before
			continue
		}
		if texts, branches = append(texts, text), append(branches, branch); i == 0 {
			fallback = own
		}
	}
	return "[" + strings.Join(texts, ",") + "]", fallback, "union"
}

func (g *avroGenerator) plainType(place string, depth int) (text, fallback, branch string) {
	kinds := []string{"number", "number", "text", "null", "boolean", "logical", "enum", "fixed"}
	if depth > 0 {
		kinds = append(kinds, "record", "record", "record", "array", "map")
	}
	switch kind := g.pick(place+"kind", kinds...); kind {
	case "number":
		branch, fallback = g.pick(place+"width", "int", "long", "float", "double"), "1"
	case "text":
		branch, fallback = g.pick(place+"text", "string", "bytes"), `"a"`
	case "null":
		branch, fallback = kind, "null"
	case "boolean":
		branch, fallback = kind, "true"
	case "logical":
		if g.choose(place+"decimal", 2) == 0 {
			return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":9,"scale":%d}`, g.choose(place+"scale", 3)), "", "bytes"
		}
		return `{"type":"long","logicalType":"timestamp-` + g.pick(place+"unit", "millis", "micros") + `"}`, "1", "long"
	case "array":
		items, _, _ := g.anyType(place+"[]", depth-1)
		return `{"type":"array","items":` + items + `}`, "[]", kind
	case "map":
		values, _, _ := g.anyType(place+"[]", depth-1)
		return `{"type":"map","values":` + values + `}`, "{}", kind
	default:
		text, branch = g.named(place, kind, depth)
		return text, "", branch
	}
	return `"` + branch + `"`, fallback, branch
}

func (g *avroGenerator) named(place, kind string, depth int) (text, name string) {
	name = g.pick(place+"space", "x.", "y.") + g.pick(place+"name", "A", "B", "C")
	for slices.Contains(g.defined, name) {
		name += "2"
	}
	g.defined = append(g.defined, name)
	text = fmt.Sprintf(`{"type":%q,"name":%q,"aliases":[%s],`, kind, name, g.pick(place+"aliases", ``, `"A","B"`, `"x.A","x.B","y.C"`))
	switch kind {
	case "fixed":
		return text + fmt.Sprintf(`"size":%d}`, 1+g.choose(place+"size", 2)), name
	case "enum":
		return text + `"symbols":["P"` + g.pick(place+"symbols", ``, `,"Q"`, `,"R","Q"`) + `]` + g.pick(place+"default", ``, `,"default":"P"`) + `}`, name
	}
	g.records = append(g.records, name)
	var fields []string
	for _, field := range []string{"a", "b", "c", "d"} {
		at := place + "." + field
		if g.choose(at+"present", 5) < 2 {
			continue
		}
		typ, fallback, _ := g.anyType(at, depth-1)
		if fallback != "" && g.choose(at+"default", 3) > 0 {
			typ += `,"default":` + fallback
		}
		own := field + g.pick(at+"name", "", "", "_old")
		aliases := strings.Fields(g.pick(at+"aliases", "", "", "", `"`+field+`_old"`, `"`+field+`_old"`, `"`+field+`_old" "a_old"`))
		// Java gives no verdict on a field that is its own alias: it throws.
		aliases = slices.DeleteFunc(aliases, func(alias string) bool { return alias == `"`+own+`"` })
		fields = append(fields, fmt.Sprintf(`{"name":%q,"aliases":[%s],"type":%s}`, own, strings.Join(aliases, ","), typ))
	}
	return text + `"fields":[` + strings.Join(fields, ",") + `]}`, name
}

package plan_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/sql/plan"
)

// evaluate returns a constant expression's value, or why it has none.
func evaluate(t *testing.T, expression string) string {
	t.Helper()
	pipeline, compiled, err := compile(t, "SELECT "+expression, plan.Options{Bounded: true})
	if err != nil {
		return err.Error()
	}
	r := drive(t, pipeline, compiled)
	return strings.Join(append(r.output(), r.bad...), "\n")
}

var documented = regexp.MustCompile("(?m)^\\| .* \\| `(.+)` \\| `(.+)` \\|$")

func TestTheReferencesExpressionsHaveTheirResults(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/sql.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## Expressions\n")
	examples := documented.FindAllStringSubmatch(section, -1)
	if len(examples) < 40 {
		t.Fatalf("found only %d examples", len(examples))
	}
	for _, example := range examples {
		if got := evaluate(t, strings.ReplaceAll(example[1], `\|`, "|")); got != example[2] {
			t.Errorf("%s is %s, and the page says %s", example[1], got, example[2])
		}
	}
}

func TestEdgesOfExpressions(t *testing.T) {
	t.Parallel()
	for expression, want := range map[string]string{
		"-9223372036854775808, -9223372036854775808 % -1, 7 / -2, 7.5 % 2":                                  "-9223372036854775808, 0, -3, 1.5",
		"FALSE AND 1 / 0 = 1, 1 / 0 = 1 OR TRUE, IF(TRUE, 1, 1 / 0), COALESCE(1, 1 / 0)":                    "false, true, 1, 1",
		"ROUND(1250, -2), ROUND(-0.5), ROUND(1e300, 2), ROUND(0.04, -30), ROUND(5, -30)":                    "1300, -1.0, 1e+300, 0.0, 0",
		"ROUND(CAST(-1.255 AS DECIMAL(5, 3)), 2), CEIL(CAST(-1.5 AS DECIMAL(3, 1)))":                        "-1.26, -1.0",
		"CAST(1.5 AS DECIMAL(3, 1)) * CAST(0.25 AS DECIMAL(3, 2)), 1 - CAST(0.1 AS DEC(2,1))":               "0.375, 0.9",
		"CAST(19.99 AS DECIMAL(6, 2)) = 19.99, 2 IN (CAST(2 AS DECIMAL(3, 1))), 1 = 1.0":                    "true, true, true",
		"SUBSTR('héllo', -4, 2), SUBSTR('abc', 0), SUBSTR('abc', 9), SUBSTR('abc', 1, -1)":                  "él, abc, , NULL",
		"LEFT('é!', 1), RIGHT('abc', 9), RPAD('é', 4, 'xy'), LPAD('abc', 2, 'x')":                           "é, abc, éxyx, ab",
		"'a.c' LIKE 'a.c', 'abc' LIKE 'a.c', 'a\nb' LIKE 'a_b', '' LIKE '%', 'a' LIKE ''":                   "true, false, true, true, false",
		"REGEXP_REPLACE('a1', '(\\d)', '$1x'), REGEXP('abc', '^b'), MD5('')":                                "a1x, false, d41d8cd98f00b204e9800998ecf8427e",
		"TIMESTAMPDIFF(MONTH, '2024-03-31', '2024-02-01'), TIMESTAMPDIFF(YEAR, '2020-06-02', '2024-06-01')": "-1, 3",
		"FLOOR(DATE '1969-12-31' TO WEEK), CEIL(DATE '2024-05-02' TO QUARTER)":                              "1969-12-29 00:00:00, 2024-07-01 00:00:00",
		"DATE '2024-05-01' - INTERVAL '1.5' SECOND, DATE '2024-05-01' + 2 * INTERVAL '1' DAYS":              "2024-04-30 23:59:58.500, 2024-05-03",
		"DATE '2024-05-01' < '2024-05-01 00:00:01', DATE_FORMAT('2024-05-01', 'yyyy''T''SSS')":              "true, 2024T000",
		"ARRAY_CONTAINS(ARRAY[1, 2], 2), MAP['a', 1]['b'], ARRAY[1][-1], CAST(TRUE AS INT)":                 "true, NULL, NULL, 1",
	} {
		if got := evaluate(t, expression); got != want {
			t.Errorf("%s\n  is %s\nwant %s", expression, got, want)
		}
	}
}

func TestAnExpressionWithNoResultMakesItsRowBad(t *testing.T) {
	t.Parallel()
	for expression, cause := range map[string]string{
		"9223372036854775807 + 1": "+ overflows", "-9223372036854775808 / -1": "/ overflows", "ABS(-9223372036854775808)": "ABS overflows",
		"-(-9223372036854775808)": "- overflows", "4294967296 * 4294967296": "* overflows", "1 % 0": "division by zero", "1.0 / 0": "division by zero",
		"(1 / 0) IS NULL": "division by zero", "COALESCE(1 / 0, 1)": "division by zero", "TRY_CAST(1 / 0 AS STRING)": "division by zero",
		"1e308 * 10": "not a finite number", "SQRT(-1)": "not a finite number", "CAST(128 AS TINYINT)": "128 does not fit in TINYINT",
		"CAST(1e19 AS BIGINT)": "does not fit", "CAST(100 AS DECIMAL(4, 2))": "does not fit", "REPEAT('ab', 9999999999)": "more than",
		"LPAD('a', 9223372036854775807, 'b')": "more than", "DATE '9999-12-31' + INTERVAL '1' DAY": "years 1 to 9999",
		"TIMESTAMPADD(YEAR, 9223372036854775807, '2024-01-01')": "years 1 to 9999", "TO_TIMESTAMP('noon')": "not a valid TIMESTAMP",
	} {
		if got := evaluate(t, expression); !strings.Contains(got, "bad record") || !strings.Contains(got, cause) {
			t.Errorf("%s gives %q, want a bad record: %s", expression, got, cause)
		}
	}
}

package jaas

import (
	"maps"
	"strings"
	"testing"
)

func TestParseModule(t *testing.T) {
	module, err := ParseModule(`a.b.PlainLoginModule REQUIRED /* users */ username=admin user_a-b.c = "x y;\"\\\t'"
		// the rest
		"user_é@x"='p"=//' empty="" ;`)
	want := map[string]string{"username": "admin", "user_a-b.c": "x y;\"\\\t'", "user_é@x": `p"=//`, "empty": ""}
	if err != nil || !module.Is("PlainLoginModule") || module.Is("LoginModule") || !maps.Equal(module.Options, want) {
		t.Errorf("got %q, %v", module, err)
	}
}

func TestMistakesAreNamedButNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		``:                                  "the class of a login module is missing",
		`M hunter2="a";`:                    `"required" is missing`,
		`M required a="hunter2"`:            `";" is missing`,
		`M required a="hunter2;`:            "not closed",
		`M required a="b" hunter2;`:         `"=" is missing in option number 2`,
		`M required hunter2=;`:              "the value of option number 1 is missing",
		`M required; hunter2 required;`:     "only one login module",
		`M required a="b" /* c="hunter2" ;`: `";" is missing`,
	} {
		if _, err := ParseModule(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestParseFile(t *testing.T) {
	sections, err := ParseFile("\uFEFFKafkaServer {\r\n A required a=1;\r\n B optional;\r\n};\r\n\r\nout.KafkaServer{C required;};")
	if err != nil || len(sections["KafkaServer"]) != 2 || sections["KafkaServer"][0].Options["a"] != "1" || !sections["out.KafkaServer"][0].Is("C") {
		t.Errorf("got %v, %v", sections, err)
	}
	if _, err := ParseFile("KafkaServer { A required;"); err == nil {
		t.Error("a file that is cut short was read")
	}
}

func FuzzAnyQuotedValueSurvives(f *testing.F) {
	f.Add(`S { M required a="b\"" /* c */ d='e'; };`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = ParseFile(text)
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text)
		if module, err := ParseModule(`M required a="` + quoted + `";`); err != nil || module.Options["a"] != text {
			t.Errorf("got %q, %v", module, err)
		}
	})
}

package input

import (
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/schema/format"
)

func TestFieldsGiveCellsTheirTypes(t *testing.T) {
	const text, number = format.String, format.Number
	for _, c := range []struct {
		field      format.Field
		cell, want string
	}{
		{format.Field{Type: text}, "007", `"a":"007",`},
		{format.Field{Type: text}, "", `"a":"",`},
		{format.Field{Type: text, Optional: true}, "", ``},
		{format.Field{Type: text, Optional: true, Nullable: true}, "", `"a":null,`},
		{format.Field{Type: number}, "", ``},
		{format.Field{Type: number}, " 7.50", `"a":7.50,`},
		{format.Field{Type: number}, "+007", `"a":7,`},
		{format.Field{Type: number}, "-.5E2", `"a":-0.5E2,`},
		{format.Field{Type: number}, "-.", `"a":"-.",`},
		{format.Field{Type: number}, `"1,5"`, `"a":"1,5",`},
		{format.Field{Type: format.Boolean}, "TRUE", `"a":true,`},
		{format.Field{Type: format.Timestamp}, "2024-03-01 14:30", `"a":"2024-03-01T14:30:00Z",`},
		{format.Field{Type: format.Timestamp}, "1950-03-01 14:30", `"a":"1950-03-01T14:30:00Z",`},
		{format.Field{Type: format.Array}, `"[1,2]"`, `"a":[1,2],`},
	} {
		c.field.Name = "a"
		options := Options{Format: CSV, TimeFormat: AutoTime, Fields: []format.Field{c.field}}
		expectValues(t, "a,other,unused\n"+c.cell+",1,\n", options, "{"+c.want+`"other":"1"}`)
	}
	cased := []format.Field{{Name: "id", Type: number}, {Name: "a", Type: text}, {Name: "A", Type: number}}
	expectValues(t, "ID,a\n1,2\n", Options{Format: CSV, Fields: cased}, `{"id":1,"a":"2"}`)
	options := Options{Format: CSV, TimeFormat: AutoTime, Fields: []format.Field{{Name: "at", Type: format.Timestamp}}}
	if _, err := readAll(strings.NewReader("at\n01/02/2024\n"), options); err == nil || !strings.Contains(err.Error(), `line 2: field "at"`) {
		t.Errorf("an ambiguous date gave %v", err)
	}
}

package harness

import (
	"fmt"
	"slices"
	"strings"
)

// Choose returns the rows of a table that a comma-separated list names, or all for an empty list.
func Choose[T fmt.Stringer](table []T, list string) ([]T, error) {
	if list == "" {
		return table, nil
	}
	wanted := strings.Split(list, ",")
	for _, name := range wanted {
		if !slices.ContainsFunc(table, func(row T) bool { return row.String() == name }) {
			return nil, fmt.Errorf("%q is not one of %s", name, CommaList(table))
		}
	}
	return slices.DeleteFunc(slices.Clone(table), func(row T) bool { return !slices.Contains(wanted, row.String()) }), nil
}

// CommaList names the rows of a table.
func CommaList[T fmt.Stringer](table []T) string {
	var all []string
	for _, row := range table {
		all = append(all, row.String())
	}
	return strings.Join(all, ", ")
}

// Table writes rows as Markdown, or nothing if there are none.
func Table(rows [][]string, headings ...string) string {
	if len(rows) == 0 {
		return ""
	}
	line := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	text := line(headings) + strings.Repeat("|---", len(headings)) + "|\n"
	for _, row := range rows {
		text += line(row)
	}
	return text + "\n"
}

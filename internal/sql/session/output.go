package session

import "github.com/sillage-io/sillage/internal/sql/value"

// Output takes what a statement produces. Its methods are called one at a time.
type Output interface {
	// Rows takes some of the result. An error ends the statement.
	Rows(Batch) error
	// Text takes a result that is prose: a plan.
	Text(text string) error
	// Note says what was done, or warns of rows that were dropped.
	Note(text string)
}

// Kind says how a batch relates to those before it.
type Kind int

const (
	// Appended rows come after the earlier ones. A result has at least one batch, which may be empty.
	Appended Kind = iota
	// Changed rows are each added to the result, or withdrawn from it.
	Changed
	// Redrawn rows replace all earlier ones.
	Redrawn
	// Record is a single row with too many columns to read across.
	Record
)

// Batch is some of a result's rows. All the batches of a statement have the same Kind and Columns.
type Batch struct {
	Kind    Kind
	Columns []value.Field
	Rows    []value.Row
	// Withdrawn has an entry for each row that is Changed.
	Withdrawn []bool
}

// A column is one of a listing of things of type T.
type column[T any] struct {
	field value.Field
	of    func(T) value.Value
}

func text[T any](name string, of func(T) string) column[T] {
	return column[T]{value.Field{Name: name, Type: value.StringType}, func(item T) (null value.Value) {
		if text := of(item); text != "" {
			return value.OfString(text)
		}
		return null
	}}
}

func count[T any, N int | int32 | int64](name string, of func(T) N) column[T] {
	return column[T]{value.Field{Name: name, Type: value.BigIntType}, func(item T) value.Value { return value.OfInt(int64(of(item))) }}
}

// moment is NULL for nil, and for a time that no TIMESTAMP holds.
func moment[T any](name string, of func(T) *int64) column[T] {
	return column[T]{value.Field{Name: name, Type: value.TimestampType}, func(item T) (null value.Value) {
		if millis := of(item); millis != nil && !value.OfTimestamp(*millis).Absent() {
			return value.OfTimestamp(*millis)
		}
		return null
	}}
}

func listing[T any](items []T, columns ...column[T]) Batch {
	batch := Batch{Rows: make([]value.Row, len(items))}
	for _, c := range columns {
		batch.Columns = append(batch.Columns, c.field)
		for i, item := range items {
			batch.Rows[i] = append(batch.Rows[i], c.of(item))
		}
	}
	return batch
}

// nested makes a listing one value: an array of rows.
func nested(name string, inner Batch) (value.Field, value.Value) {
	rows := make(value.Row, len(inner.Rows))
	for i, row := range inner.Rows {
		rows[i] = value.OfParts(value.Struct, row)
	}
	element := value.Type{Kind: value.Struct, Fields: inner.Columns}
	return value.Field{Name: name, Type: value.Type{Kind: value.Array, Element: &element}}, value.OfParts(value.Array, rows)
}

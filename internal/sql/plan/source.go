package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

// source reads a table's topic once for all its scans, and only the columns that they need.
type source struct {
	table    *Table
	pos      syntax.Pos
	columns  []*expr.Column
	computed []*expr.Expr
	needed   columnSet
	timed    bool

	// rows has the value's members first. For a table with a PRIMARY KEY, a tombstone is a retraction with only that.
	rows rows
}

func (p *planner) source(name syntax.Name) (*source, error) {
	table, err := p.table(name)
	if err != nil {
		return nil, err
	}
	for _, s := range p.sources {
		if s.table == table {
			return s, nil
		}
		if s.table.Topic == table.Topic {
			return nil, syntax.Errorf(name.Pos, "the tables %q and %q are both the topic %s, which a query reads only once: use one of them twice", s.table.Name, table.Name, table.Topic)
		}
	}
	s := &source{table: table, pos: name.Pos, needed: columnSet{}}
	if s.columns, s.computed, err = table.instantiate(&planner{}); err != nil {
		return nil, err
	}
	p.sources, p.plan.Reads = append(p.sources, s), append(p.plan.Reads, table.Topic)
	return s, nil
}

func (s *source) primaryKey() (columns []*expr.Column) {
	for _, name := range s.table.PrimaryKey {
		columns = append(columns, s.columns[s.table.index(name)])
	}
	return columns
}

func (s *source) described(column *expr.Column) *tableColumn {
	return &s.table.columns[slices.Index(s.columns, column)]
}

// layOut settles what is read, and where it goes in a row.
func (s *source) layOut() (members []value.Field, use *value.Use) {
	needAll(s.needed, refs(s.primaryKey()))
	if s.timed && s.table.timeColumn >= 0 {
		s.needed[s.columns[s.table.timeColumn]] = true
	}
	for i, e := range s.computed {
		if e != nil && s.needed[s.columns[i]] {
			e.Need(s.needed)
		}
	}
	use = &value.Use{Fields: map[int]*value.Use{}}
	var others []*expr.Column
	for _, column := range among(s.columns, s.needed) {
		if described := s.described(column); described.physical() {
			use.Fields[len(members)] = column.Use
			members, s.rows.layout = append(members, described.Field), append(s.rows.layout, column)
		} else {
			others = append(others, column)
		}
	}
	s.rows.layout = append(s.rows.layout, others...)
	return members, use
}

// filler completes a row that nothing else has seen yet.
type filler func(row value.Row, from record) error

func (s *source) build(p *planner) error {
	unwrap, err := p.unwrapper(s.table)
	if err != nil {
		return syntax.Errorf(s.pos, "%w", err)
	}
	members, use := s.layOut()
	if err := s.checkTimestamp(); err != nil {
		return err
	}
	read, width := valueReader(s.table, members, use, unwrap), len(s.rows.layout)
	options, computeTime := s.timeOptions()
	if s.table.PrimaryKey != nil {
		options = append(options, stream.Tombstones())
	}
	s.rows.stream = stream.From[value.Row](p.pipeline, s.table.Topic, topicCodec{decode: func(data []byte) (value.Row, error) {
		row := make(value.Row, width)
		err := read(row, data)
		if err == nil && computeTime != nil {
			err = computeTime(row, record{})
		}
		return row, err
	}}, options...)

	fillKey, fillers := s.keyFiller(unwrap), s.fillers()
	if fillKey == nil && fillers == nil {
		return nil
	}
	s.rows.stream = stream.MapRecord(s.rows.stream, func(in record) (_ record, err error) {
		if in.Retraction {
			in.Value = make(value.Row, width)
		}
		if fillKey != nil {
			err = fillKey(in.Value, in)
		}
		for i := 0; i < len(fillers) && err == nil && !in.Retraction; i++ {
			err = fillers[i](in.Value, in)
		}
		return in, err
	})
	return nil
}

// checkTimestamp refuses to read a record's timestamp once another event time has taken its place.
func (s *source) checkTimestamp() error {
	t := s.table
	if !s.timed || t.timeColumn < 0 || t.columns[t.timeColumn].metadata != "" {
		return nil
	}
	for _, column := range s.rows.layout {
		if s.described(column).metadata == timestampMetadata {
			return syntax.Errorf(s.pos, "reading the timestamp %q is not supported in a query that takes %q as the event time", column.Name, t.columns[t.timeColumn].Name)
		}
	}
	return nil
}

// timeOptions says how the source tells time. If that is computed, it also returns how.
func (s *source) timeOptions() (options []stream.SourceOption, compute filler) {
	t := s.table
	options = slices.Clone(t.options.source)
	switch {
	case !s.timed || t.timeColumn < 0:
		return options, nil
	case t.watermark == nil:
		return append(options, stream.ProcessingTime()), nil
	case t.columns[t.timeColumn].metadata != "":
		return append(options, stream.IngestionTime(t.delay)), nil
	}
	index := slices.Index(s.rows.layout, s.columns[t.timeColumn])
	if s.computed[t.timeColumn] != nil {
		compute = s.computer(index)
	}
	return append(options, stream.EventTime(func(row value.Row) time.Time {
		if row[index].Absent() {
			return time.Time{}
		}
		return eventTime(row[index].Int())
	}, t.delay)), compute
}

func (s *source) computer(index int) filler {
	column := s.rows.layout[index]
	eval := s.computed[slices.Index(s.columns, column)].Compile(s.rows.layout)
	return func(row value.Row, _ record) error {
		if row[index] = eval(row); row[index].Kind() == value.Failed {
			return fmt.Errorf("%s: %w", column.Name, row[index].Err())
		}
		return nil
	}
}

// fillers sets the METADATA columns, then the computed ones, and checks those that are NOT NULL.
func (s *source) fillers() []filler {
	var metadata, computed, checks []filler
	for i, column := range s.rows.layout {
		described := s.described(column)
		tellsTime := s.timed && slices.Index(s.columns, column) == s.table.timeColumn
		switch {
		case described.metadata == timestampMetadata, described.proctime && tellsTime:
			metadata = append(metadata, func(row value.Row, from record) error {
				row[i] = value.OfTimestamp(from.Time.UnixMilli())
				return row[i].Err()
			})
		case described.metadata == keyMetadata:
			read := rawReader(described.Field)
			metadata = append(metadata, func(row value.Row, from record) error {
				if from.Key == nil {
					return nil
				}
				return read(row[i:], from.Key)
			})
		case described.metadata == headersMetadata:
			metadata = append(metadata, func(row value.Row, from record) error {
				row[i] = headersValue(from.Headers, column.Type.Element)
				return row[i].Err()
			})
		case described.computed != nil && !tellsTime:
			computed = append(computed, s.computer(i))
		}
		if described.notNull {
			checks = append(checks, func(row value.Row, _ record) error { return checkNotNull(row[i], column.Name) })
		}
	}
	return slices.Concat(metadata, computed, checks)
}

func checkNotNull(v value.Value, name string) error {
	if v.Absent() {
		return fmt.Errorf("%s is NULL, and is declared NOT NULL", name)
	}
	return nil
}

func headersValue(headers []stream.Header, t *value.Type) value.Value {
	var parts value.Row
	for _, header := range headers {
		parts = append(parts, value.OfString(header.Key), value.Value{})
		if header.Value != nil {
			parts[len(parts)-1] = value.Parse(string(header.Value), t)
		}
	}
	return value.OfParts(value.Map, parts)
}

// keyFiller takes from the record's key what its value lacks of the PRIMARY KEY. It is nil if there is none.
func (s *source) keyFiller(unwrap toJSON) filler {
	var fields []value.Field
	var indexes []int
	for _, column := range s.primaryKey() {
		fields, indexes = append(fields, s.described(column).Field), append(indexes, slices.Index(s.rows.layout, column))
	}
	if fields == nil {
		return nil
	}
	read := keyReader(s.table, fields, unwrap)
	return func(row value.Row, from record) error {
		if !slices.ContainsFunc(indexes, func(i int) bool { return row[i].Absent() }) {
			return nil
		}
		if from.Key == nil {
			return errors.New("neither its value nor its key has the PRIMARY KEY")
		}
		key := make(value.Row, len(indexes))
		if err := read(key, from.Key); err != nil {
			return fmt.Errorf("its key: %w", err)
		}
		for k, i := range indexes {
			row[i] = cmp.Or(row[i], key[k])
		}
		return nil
	}
}

// scan is one use of a table. With a PRIMARY KEY, its rows are each key's latest.
type scan struct {
	source  *source
	outputs []*expr.Column
	bounded bool
	line    string
	needed  []*expr.Column
	step    string
}

func (p *planner) scan(name syntax.Name) (*scan, error) {
	source, err := p.source(name)
	if err != nil {
		return nil, err
	}
	s := &scan{source: source, bounded: p.Bounded, line: p.number("scan")}
	for _, column := range source.columns {
		s.outputs = append(s.outputs, new(*column))
	}
	return s, nil
}

func (s *scan) inputs() []node          { return nil }
func (s *scan) columns() []*expr.Column { return s.outputs }
func (s *scan) exprs() []*expr.Expr     { return nil }

func (s *scan) String() string {
	text := fmt.Sprintf("read %s (%s) from the topic %s", s.source.table.Name, expr.Join(s.needed, ", "), s.source.table.Topic)
	if s.step != "" {
		text = fmt.Sprintf("%s: %s, the latest for each %s", s.step, text, expr.Join(s.source.primaryKey(), ", "))
	}
	if w := s.source.table.watermark; w != nil && s.source.timed {
		text += ", with the watermark " + w.As.String()
	}
	return text
}

func (s *scan) updates() string {
	if s.bounded || s.source.table.PrimaryKey == nil {
		return ""
	}
	return fmt.Sprintf("the table %q, which has a PRIMARY KEY", s.source.table.Name)
}

func (s *scan) clock(column *expr.Column) *clock {
	if i := s.source.table.timeColumn; i < 0 || s.outputs[i] != column || s.source.table.PrimaryKey != nil {
		return nil
	}
	return &clock{line: s.line, sources: []*source{s.source}}
}

func (s *scan) key() (parts [][]*expr.Column) {
	for _, column := range s.own(s.source.primaryKey()) {
		parts = append(parts, []*expr.Column{column})
	}
	return parts
}

// own returns the scan's columns for some of its source's.
func (s *scan) own(columns []*expr.Column) []*expr.Column {
	own := make([]*expr.Column, len(columns))
	for i, column := range columns {
		own[i] = s.outputs[slices.Index(s.source.columns, column)]
	}
	return own
}

func (s *scan) need(needed columnSet) {
	s.needed = among(s.outputs, needed)
	for i, column := range s.outputs {
		if needed[column] {
			s.source.needed[s.source.columns[i]] = true
		}
	}
}

func (s *scan) records() rows { return rows{s.source.rows.stream, s.own(s.source.rows.layout)} }

// latest returns the needed columns of each key's last record.
func (s *scan) latest(p *planner) stream.Table[string, value.Row] {
	s.step = p.number("table")
	return p.keyBy(s.records(), s.step, refs(s.needed), refs(s.own(s.source.primaryKey())), timing{}).Table(s.step)
}

func (s *scan) build(p *planner) rows {
	if s.source.table.PrimaryKey == nil {
		return s.records()
	}
	changes := s.latest(p).Changes()
	if s.bounded {
		return rows{p.lastStanding(changes, s.step+"-end", stream.Global()), s.needed}
	}
	return rows{changes.Stream(), s.needed}
}

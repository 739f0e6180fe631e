package syntax

// Statement is a pointer to one of this file's statements, or to a Query.
type Statement interface{ statement() }

// CreateTable describes a topic.
type CreateTable struct {
	Pos         Pos
	Temporary   bool       `parser:"('CREATE TABLE' | @'CREATE TEMPORARY TABLE')"`
	IfNotExists bool       `parser:"@'IF NOT EXISTS'?"`
	Name        Name       `parser:"@@"`
	Elements    []*Element `parser:"('(' @@ (',' @@)* ')')?"`
	Options     []*Option  `parser:"('WITH' '(' @@ (',' @@)* ')')?"`
}

// Element is one entry between the brackets of a CreateTable.
type Element struct {
	Pos        Pos
	PrimaryKey []Name     `parser:"  'PRIMARY KEY' '(' @@ (',' @@)* ')' 'NOT ENFORCED'"`
	Watermark  *Watermark `parser:"| @@"`
	Column     *Column    `parser:"| @@"`
}

// Watermark names a table's event time.
type Watermark struct {
	Column Name        `parser:"'WATERMARK FOR' @@"`
	As     *Expression `parser:"'AS' @@"`
}

// Column has a Type, or is Computed.
type Column struct {
	Name       Name        `parser:"@@"`
	Computed   *Expression `parser:"( 'AS' @@"`
	Type       *Type       `parser:"| @@"`
	NotNull    bool        `parser:"  (@('NOT' 'NULL') | 'NULL')?"`
	Metadata   bool        `parser:"  (@'METADATA'"`
	From       *Text       `parser:"    ('FROM' @@)?"`
	Virtual    bool        `parser:"    @'VIRTUAL'? )?"`
	PrimaryKey bool        `parser:"  (@'PRIMARY KEY' 'NOT ENFORCED')? )"`
	Comment    *Text       `parser:"('COMMENT' @@)?"`
}

// Type is a type as written.
type Type struct {
	Pos       Pos
	Element   *Type    `parser:"  'ARRAY' '<' @@ '>'"`
	Map       []*Type  `parser:"| 'MAP' '<' @@ ',' @@ '>'"`
	Fields    []*Field `parser:"| 'ROW' ('<' @@ (',' @@)* '>' | '(' @@ (',' @@)* ')')"`
	Name      string   `parser:"| @Word 'PRECISION'?"`
	Sizes     []string `parser:"  ('(' @Number (',' @Number)? ')')?"`
	LocalZone bool     `parser:"  (@('WITH' 'LOCAL' 'TIME' 'ZONE') | 'WITHOUT' 'TIME' 'ZONE')?"`
}

// Field is a part of a ROW type.
type Field struct {
	Name Name  `parser:"@@"`
	Type *Type `parser:"@@"`
}

// Option is one entry of a WITH.
type Option struct {
	Key   Text `parser:"@@"`
	Value Text `parser:"'=' @@"`
}

// DropTable forgets a table.
type DropTable struct {
	IfExists bool `parser:"'DROP TABLE' @'IF EXISTS'?"`
	Name     Name `parser:"@@"`
}

// ShowTables lists the tables.
type ShowTables struct {
	Matched bool `parser:"@'SHOW TABLES'"`
}

// DescribeTable lists a table's columns.
type DescribeTable struct {
	Name Name `parser:"('DESCRIBE' | 'DESC') 'TABLE'? @@"`
}

// Insert writes a query's rows to a table.
type Insert struct {
	Pos     Pos
	Table   Name   `parser:"'INSERT' 'INTO' @@"`
	Columns []Name `parser:"((?! '(' ('SELECT' | 'WITH' | 'VALUES' | '(')) '(' @@ (',' @@)* ')')?"`
	Query   *Query `parser:"@@"`
}

// Explain shows the plan of a *Query, an *Insert or a *CreateJob.
type Explain struct {
	Pos       Pos
	Statement Statement `parser:"'EXPLAIN' ('PLAN' 'FOR')? (?! 'EXPLAIN') @@"`
}

// CreateJob runs an Insert in the cluster.
type CreateJob struct {
	Pos         Pos
	IfNotExists bool      `parser:"'CREATE JOB' @'IF NOT EXISTS'?"`
	Name        Name      `parser:"@@"`
	Options     []*Option `parser:"('WITH' '(' @@ (',' @@)* ')')?"`
	Insert      *Insert   `parser:"'AS' @@"`
}

// ShowJobs lists the jobs.
type ShowJobs struct {
	Matched bool `parser:"@'SHOW JOBS'"`
}

// DescribeJob shows a job's state.
type DescribeJob struct {
	Name Name `parser:"'DESCRIBE JOB' @@"`
}

// ExplainJob shows a job's plan.
type ExplainJob struct {
	Name Name `parser:"'EXPLAIN JOB' @@"`
}

// PauseJob stops a job, and keeps its state.
type PauseJob struct {
	Name Name `parser:"'PAUSE JOB' @@"`
}

// ResumeJob starts a paused job.
type ResumeJob struct {
	Name Name `parser:"'RESUME JOB' @@"`
}

// DropJob ends a job.
type DropJob struct {
	IfExists bool `parser:"'DROP JOB' @'IF EXISTS'?"`
	Name     Name `parser:"@@"`
}

func (*CreateTable) statement()   {}
func (*DropTable) statement()     {}
func (*ShowTables) statement()    {}
func (*DescribeTable) statement() {}
func (*Query) statement()         {}
func (*Insert) statement()        {}
func (*Explain) statement()       {}
func (*CreateJob) statement()     {}
func (*ShowJobs) statement()      {}
func (*DescribeJob) statement()   {}
func (*ExplainJob) statement()    {}
func (*PauseJob) statement()      {}
func (*ResumeJob) statement()     {}
func (*DropJob) statement()       {}

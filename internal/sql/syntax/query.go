package syntax

// Query is a whole SELECT.
type Query struct {
	Pos     Pos
	With    []*NamedQuery `parser:"('WITH' @@ (',' @@)*)?"`
	First   *Term         `parser:"@@"`
	Unions  []*Union      `parser:"@@*"`
	OrderBy []*SortKey    `parser:"('ORDER' 'BY' @@ (',' @@)*)?"`
	Limit   *Count        `parser:"('LIMIT' @@)?"`
	Offset  *Count        `parser:"('OFFSET' @@)?"`
}

// NamedQuery is one entry of a query's WITH.
type NamedQuery struct {
	Name  Name   `parser:"@@"`
	Query *Query `parser:"'AS' '(' @@ ')'"`
}

// Union adds the rows of a term to those before it.
type Union struct {
	Pos  Pos
	All  bool  `parser:"'UNION' (@'ALL' | 'DISTINCT')?"`
	Term *Term `parser:"@@"`
}

// Term is one side of a UNION.
type Term struct {
	Pos    Pos
	Select *Select  `parser:"  @@"`
	Values []*Tuple `parser:"| 'VALUES' @@ (',' @@)*"`
	Query  *Query   `parser:"| '(' @@ ')'"`
}

// Tuple is a row of VALUES.
type Tuple struct {
	Pos   Pos
	Items []*Expression `parser:"'(' @@ (',' @@)* ')'"`
}

// SortKey is one entry of an ORDER BY.
type SortKey struct {
	By         *Expression `parser:"@@"`
	Descending bool        `parser:"(@'DESC' | 'ASC')?"`
	NullsFirst bool        `parser:"('NULLS' (@'FIRST'"`
	NullsLast  bool        `parser:"| @'LAST'))?"`
}

// Count is the number after LIMIT or OFFSET.
type Count struct {
	Pos    Pos
	Digits string `parser:"@Number"`
}

// Select is a SELECT without its UNIONs and its ORDER BY.
type Select struct {
	Pos      Pos
	Distinct bool          `parser:"'SELECT' (@'DISTINCT' | 'ALL')?"`
	Items    []*Item       `parser:"@@ (',' @@)*"`
	From     *Relation     `parser:"('FROM' @@"`
	Joins    []*Join       `parser:"  @@*)?"`
	Where    *Expression   `parser:"('WHERE' @@)?"`
	GroupBy  []*Expression `parser:"('GROUP' 'BY' @@ (',' @@)*)?"`
	Having   *Expression   `parser:"('HAVING' @@)?"`
}

// Item is one entry of a SELECT's list. With Star, a Value is what came before ".*".
type Item struct {
	Pos   Pos
	All   bool        `parser:"  @'*'"`
	Value *Expression `parser:"| @@"`
	Star  bool        `parser:"  ( @'. *'"`
	Alias *Name       `parser:"  | 'AS' @@ | @@ )?"`
}

// Relation is one entry of a FROM: a Window, a Query or a Table.
type Relation struct {
	Pos     Pos
	Window  *Window     `parser:"( 'TABLE' '(' @@ ')' | (?= Word '(') @@"`
	Query   *Query      `parser:"| '(' @@ ')'"`
	Table   *Name       `parser:"| @@"`
	AsOf    *Expression `parser:"  ('FOR' 'SYSTEM_TIME' 'AS' 'OF' @@)? )"`
	Alias   *Name       `parser:"(('AS' @@ | @@)"`
	Columns []Name      `parser:"  ('(' @@ (',' @@)* ')')? )?"`
}

// Window is a call of TUMBLE, HOP or SESSION over a Table or a Query.
type Window struct {
	Function    Name          `parser:"@@ '('"`
	Table       *Name         `parser:"( 'TABLE' (@@"`
	Query       *Query        `parser:"  | '(' @@ ')') | '(' @@ ')' )"`
	PartitionBy []Name        `parser:"('PARTITION BY' ('(' @@ (',' @@)* ')' | @@ ((?! ',' 'DESCRIPTOR') ',' @@)*))?"`
	Time        Name          `parser:"',' 'DESCRIPTOR' '(' @@ ')'"`
	Intervals   []*Expression `parser:"(',' @@)* ')'"`
}

// Join adds a relation to a FROM. Kind is ",", "CROSS", "LEFT", "RIGHT", "FULL", or empty for an inner join.
type Join struct {
	Pos      Pos
	Kind     string      `parser:"(@',' | @'CROSS' 'JOIN' | @('LEFT' | 'RIGHT' | 'FULL') 'OUTER'? 'JOIN' | 'INNER' 'JOIN' | 'JOIN')"`
	Relation *Relation   `parser:"@@"`
	On       *Expression `parser:"( 'ON' @@"`
	Using    []Name      `parser:"| 'USING' '(' @@ (',' @@)* ')' )?"`
}

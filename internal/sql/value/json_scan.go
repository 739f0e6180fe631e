package value

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"strings"

	"github.com/segmentio/encoding/json"
)

const maxJSONDepth = 100

// scanner walks a JSON document once, and checks what it passes over. After a failure it is at the end.
type scanner struct {
	data  string
	at    int
	depth int
	err   error
}

func (s *scanner) fail(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
	s.at = len(s.data)
}

func (s *scanner) malformed() {
	if s.at >= len(s.data) {
		s.fail("the JSON ends too soon")
	} else {
		s.fail("the JSON has an unexpected %q at byte %d", s.data[s.at:s.at+1], s.at+1)
	}
}

// peek passes over blanks, and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if b := s.data[s.at]; b > ' ' || b != ' ' && b != '\n' && b != '\t' && b != '\r' {
			return b
		}
	}
	return 0
}

func (s *scanner) end() {
	if s.peek(); s.at < len(s.data) {
		s.malformed()
	}
}

// open enters an object or an array, and says whether anything is in it.
func (s *scanner) open(closer byte) bool {
	if s.at++; s.peek() == closer {
		s.at++
		return false
	}
	if s.depth++; s.depth > maxJSONDepth {
		s.fail("the JSON is nested more than %d deep", maxJSONDepth)
	}
	return s.err == nil
}

// more follows a member or an element, and says whether there is another.
func (s *scanner) more(closer byte) bool {
	switch s.peek() {
	case ',':
		s.at++
		return true
	case closer:
		s.at++
		s.depth--
	default:
		s.malformed()
	}
	return false
}

// key reads a member's name and the colon.
func (s *scanner) key() string {
	if s.peek() != '"' {
		s.malformed()
		return ""
	}
	name := s.text()
	if s.peek() != ':' {
		s.malformed()
		return ""
	}
	s.at++
	return name
}

// text reads a string. Unless that has escapes, it points into the document.
func (s *scanner) text() string {
	start := s.at
	escaped := s.skipText()
	switch {
	case s.err != nil:
		return ""
	case !escaped:
		return s.data[start+1 : s.at-1]
	}
	return view(json.Unescape([]byte(s.data[start:s.at])))
}

func (s *scanner) skipText() (escaped bool) {
	for s.at++; ; {
		s.at = nextSpecial(s.data, s.at)
		rest := s.data[s.at:]
		switch {
		case rest != "" && rest[0] == '"':
			s.at++
			return escaped
		case len(rest) >= 2 && rest[0] == '\\' && strings.IndexByte(`"\/bfnrt`, rest[1]) >= 0:
			s.at += 2
		case len(rest) >= 6 && rest[:2] == `\u` && strings.Trim(rest[2:6], "0123456789abcdefABCDEF") == "":
			s.at += 6
		default:
			s.malformed()
			return false
		}
		escaped = true
	}
}

// nextSpecial finds a quote, a backslash or a control character, eight bytes at a time.
func nextSpecial(data string, at int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; at+8 <= len(data); at += 8 {
		word := binary.LittleEndian.Uint64([]byte(data[at : at+8]))
		if found := ((word ^ '"'*ones - ones) | (word ^ '\\'*ones - ones) | (word - ' '*ones)) &^ word & highs; found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for at < len(data) && data[at] >= ' ' && data[at] != '"' && data[at] != '\\' {
		at++
	}
	return at
}

func (s *scanner) take(b byte) bool {
	found := s.at < len(s.data) && s.data[s.at] == b
	if found {
		s.at++
	}
	return found
}

// digits reads one or more. Their value is right if there are up to 18.
func (s *scanner) digits() (n int64) {
	at := s.at
	for ; at < len(s.data) && isDigit(s.data[at]); at++ {
		n = n*10 + int64(s.data[at]-'0')
	}
	if at == s.at {
		s.malformed()
	} else {
		s.at = at
	}
	return n
}

// number reads a number, and says whether it is the small whole one that it returns.
func (s *scanner) number() (n int64, whole bool) {
	negative, start := s.take('-'), s.at
	if !s.take('0') {
		n = s.digits()
	}
	whole = s.at-start <= MaxScale
	if s.take('.') {
		s.digits()
		whole = false
	}
	if s.take('e') || s.take('E') {
		_ = s.take('+') || s.take('-')
		s.digits()
		whole = false
	}
	if negative {
		n = -n
	}
	return n, whole
}

func (s *scanner) word(word string) {
	if strings.HasPrefix(s.data[s.at:], word) {
		s.at += len(word)
	} else {
		s.malformed()
	}
}

func (s *scanner) skip() {
	switch s.peek() {
	case '"':
		s.skipText()
	case '{':
		for more := s.open('}'); more; more = s.more('}') {
			s.key()
			s.skip()
		}
	case '[':
		for more := s.open(']'); more; more = s.more(']') {
			s.skip()
		}
	case 't':
		s.word("true")
	case 'f':
		s.word("false")
	case 'n':
		s.word("null")
	default:
		s.number()
	}
}

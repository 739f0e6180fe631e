package input

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

const utf8Mark = "\xef\xbb\xbf"

// decodeText drops a byte-order mark, and converts what it marks as UTF-16.
func decodeText(source io.Reader) (*bufio.Reader, error) {
	text := bufio.NewReaderSize(source, readBufferBytes)
	if _, err := text.Peek(1); err != nil {
		return nil, err
	}
	var order binary.ByteOrder
	switch {
	case skipPrefix(text, "\xff\xfe\x00\x00"), skipPrefix(text, "\x00\x00\xfe\xff"):
		return nil, errors.New("the input is UTF-32; save it as UTF-8")
	case skipPrefix(text, "\xff\xfe"):
		order = binary.LittleEndian
	case skipPrefix(text, "\xfe\xff"):
		order = binary.BigEndian
	default:
		skipPrefix(text, utf8Mark)
		return text, nil
	}
	return bufio.NewReaderSize(&utf16Reader{source: text, order: order}, readBufferBytes), nil
}

// skipPrefix looks a byte at a time, so that it waits for no more input than
// it needs to tell.
func skipPrefix(text *bufio.Reader, prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		if start, _ := text.Peek(n); string(start) != prefix[:n] {
			return false
		}
	}
	_, _ = text.Discard(len(prefix))
	return true
}

var errBrokenUTF16 = errors.New("the UTF-16 text is cut short or damaged")

// utf16Reader converts to UTF-8. It fails on damage, where x/text's decoder
// would put in U+FFFD and so alter a value.
type utf16Reader struct {
	source  *bufio.Reader
	order   binary.ByteOrder
	decoded bytes.Buffer
	err     error
}

func (u *utf16Reader) Read(p []byte) (int, error) {
	for u.err == nil && (u.decoded.Len() == 0 || u.decoded.Len() < len(p) && u.source.Buffered() > 0) {
		u.err = u.decodeRune()
	}
	if u.decoded.Len() == 0 {
		return 0, u.err
	}
	return u.decoded.Read(p)
}

func (u *utf16Reader) decodeRune() error {
	r, err := u.readUnit()
	if err != nil {
		return err
	}
	if utf16.IsSurrogate(r) {
		low, err := u.readUnit()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
			return errBrokenUTF16
		}
	}
	u.decoded.WriteRune(r)
	return nil
}

func (u *utf16Reader) readUnit() (rune, error) {
	unit, err := u.source.Peek(2)
	if len(unit) == 1 && errors.Is(err, io.EOF) {
		return 0, errBrokenUTF16
	}
	if err != nil {
		return 0, err
	}
	r := rune(u.order.Uint16(unit))
	_, err = u.source.Discard(2)
	return r, err
}

// checkText explains why a line is not UTF-8 text, if it is not.
func checkText(line []byte) error {
	switch {
	case bytes.HasPrefix(line, []byte("\x1f\x8b")):
		return errors.New("the input is compressed; pipe it through gunzip")
	case bytes.HasPrefix(line, []byte("PK\x03\x04")):
		return errors.New("the input is a zip archive or a workbook; unpack it or save it as CSV")
	case bytes.IndexByte(line, 0) >= 0:
		return errors.New("holds a NUL byte: the input is binary, or UTF-16 without a byte-order mark; save it as UTF-8")
	case utf8.Valid(line):
		return nil
	}
	for {
		r, size := utf8.DecodeRune(line)
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("byte 0x%02x is not UTF-8; save the file as UTF-8, or pipe it through a command such as 'iconv -f WINDOWS-1252 -t UTF-8'", line[0])
		}
		line = line[size:]
	}
}

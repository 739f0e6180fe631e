package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

const readBufferBytes = 64 << 10

var errLineTooLong = fmt.Errorf("longer than the limit of %d MiB", maxLineBytes>>20)

// lineReader splits text at LF and CRLF, and optionally at a lone CR.
type lineReader struct {
	source  io.Reader
	text    *bufio.Reader // source as UTF-8; nil before the first read
	splitCR bool
	count   int

	// afterCR defers the look for CRLF's second byte to the next read, so that
	// a line from a pipe is not held back until more input comes.
	afterCR bool
	// ending is the break between the last line returned and the one before.
	ending string
}

func newLineReader(source io.Reader, splitCR bool) *lineReader {
	return &lineReader{source: source, splitCR: splitCR}
}

// next returns a line without its ending, never nil, or io.EOF.
func (l *lineReader) next() ([]byte, error) {
	if l.text == nil {
		text, err := decodeText(l.source)
		if err != nil {
			return nil, err
		}
		l.text = text
	}
	if err := l.finishEnding(); err != nil {
		return nil, err
	}
	line := []byte{}
	for {
		if _, err := l.text.Peek(1); err != nil {
			if errors.Is(err, io.EOF) && len(line) > 0 {
				return l.finish(line)
			}
			return nil, err
		}
		chunk, _ := l.text.Peek(l.text.Buffered())
		end := l.indexEnding(chunk)
		if end >= 0 {
			l.afterCR = chunk[end] == '\r'
			line = append(line, chunk[:end]...)
			_, _ = l.text.Discard(end + 1)
			return l.finish(bytes.TrimSuffix(line, []byte("\r")))
		}
		line = append(line, chunk...)
		_, _ = l.text.Discard(len(chunk))
		if len(line) > maxLineBytes+len("\r") {
			return nil, errLineTooLong
		}
	}
}

func (l *lineReader) finish(line []byte) ([]byte, error) {
	if len(line) > maxLineBytes {
		return nil, errLineTooLong
	}
	l.count++
	return line, nil
}

func (l *lineReader) finishEnding() error {
	l.ending = "\n"
	if !l.afterCR {
		return nil
	}
	l.afterCR, l.ending = false, "\r"
	following, err := l.text.Peek(1)
	if err == nil && following[0] == '\n' {
		l.ending = "\r\n"
		_, err = l.text.Discard(1)
	}
	return err
}

func (l *lineReader) indexEnding(chunk []byte) int {
	end := bytes.IndexByte(chunk, '\n')
	if !l.splitCR {
		return end
	}
	if end >= 0 {
		chunk = chunk[:end]
	}
	if cr := bytes.IndexByte(chunk, '\r'); cr >= 0 {
		return cr
	}
	return end
}

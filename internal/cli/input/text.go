package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// ReadText returns a whole file as UTF-8 with plain line feeds, or says why it is not text.
func ReadText(source io.Reader, maxBytes int) (string, error) {
	decoded, err := decodeText(source)
	if errors.Is(err, io.EOF) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	text, err := io.ReadAll(io.LimitReader(decoded, int64(maxBytes)+1))
	if err != nil {
		return "", err
	}
	if len(text) > maxBytes {
		return "", fmt.Errorf("it is over the limit of %d bytes", maxBytes)
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if err := checkText(line); err != nil {
			return "", fmt.Errorf("line %d: %w", number, err)
		}
	}
	return string(text), nil
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

const (
	// maxLineRunes is where x/term stops taking keys, without a word.
	maxLineRunes    = 4096
	maxHistoryLines = 1000
	keyInterrupt    = 0x03
)

var (
	errLineCancelled = errors.New("the line was cancelled")
	errLineTooLong   = fmt.Errorf("a line of the shell has under %d characters; break it up, or use -f", maxLineRunes)
)

// A lineEditor reads lines from the terminal, which is raw only meanwhile.
type lineEditor struct {
	screen      io.Writer
	terminal    *term.Terminal
	history     history
	interrupted bool
}

func newLineEditor(screen io.Writer) *lineEditor {
	e := &lineEditor{screen: screen}
	e.terminal = term.NewTerminal(e, "")
	e.terminal.History = &e.history
	return e
}

func (e *lineEditor) read(ctx context.Context, prompt string) (string, error) {
	keyboard := int(os.Stdin.Fd())
	before, err := term.MakeRaw(keyboard)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(keyboard, before) }()
	if width, height, err := term.GetSize(keyboard); err == nil && width > 0 {
		_ = e.terminal.SetSize(width, height)
	}
	e.terminal.SetPrompt(prompt)
	e.interrupted = false
	switch line, err := interruptibly(ctx, e.terminal.ReadLine); {
	case err != nil:
		_, _ = io.WriteString(e.screen, "\r\n")
		return "", err
	case e.interrupted:
		return "", errLineCancelled
	case utf8.RuneCountInString(line) >= maxLineRunes:
		return "", errLineTooLong
	default:
		return line, nil
	}
}

// Read gives x/term one key at a time. That would take Ctrl-C for the end of input, and drop a pasted tab.
func (e *lineEditor) Read(p []byte) (int, error) {
	n, err := os.Stdin.Read(p[:1])
	switch {
	case n > 0 && p[0] == keyInterrupt:
		p[0], e.interrupted = '\r', true
	case n > 0 && p[0] == '\t':
		p[0] = ' '
	}
	return n, err
}

func (e *lineEditor) Write(p []byte) (int, error) { return e.screen.Write(p) }

// remember lets a statement be recalled as one line, unless a comment would then swallow the rest.
func (e *lineEditor) remember(statement string) {
	if !strings.Contains(statement, "--") {
		statement = strings.ReplaceAll(statement, "\n", " ")
	}
	for line := range strings.SplitSeq(statement, "\n") {
		e.history = append(e.history[max(0, len(e.history)-maxHistoryLines+1):], line)
	}
}

// history has the oldest entry first.
type history []string

// Add ignores the lines that x/term offers, since remember is given whole statements.
func (h *history) Add(string)      {}
func (h *history) Len() int        { return len(*h) }
func (h *history) At(i int) string { return (*h)[len(*h)-1-i] }

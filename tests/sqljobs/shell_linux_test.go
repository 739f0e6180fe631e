package sqljobs_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// inTerminal starts a command on a new pseudo-terminal, and returns its keyboard.
func (p *process) inTerminal() io.Writer {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		p.Skipf("there are no terminals here: %v", err)
	}
	p.Cleanup(func() { _ = keyboard.Close() })
	p.check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	p.check(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	p.check(err)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = terminal, terminal, terminal
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Pdeathsig: syscall.SIGKILL}
	p.check(p.cmd.Start())
	p.check(terminal.Close())
	go func() { _, _ = io.Copy(&p.stdout, keyboard) }()
	return keyboard
}

func TestTheShellOutlivesMistakesAndCtrlC(t *testing.T) {
	u := onSharedBroker(t)
	u.produce("typed", click("ana", 1))
	shell := u.command("sql")
	keyboard := shell.inTerminal()
	// press waits for a phrase and, after it, a prompt: until then, the terminal takes keys in another way.
	press := func(keys, phrase, prompt string) {
		t.Helper()
		before := len(shell.stdout.String())
		_, err := io.WriteString(keyboard, keys)
		u.check(err)
		since := func() string { return shell.stdout.String()[before:] }
		u.awaits(since, phrase)
		u.awaits(func() string { _, after, _ := strings.Cut(since(), phrase); return after }, prompt)
	}
	u.awaits(shell.stdout.String, "sql> ")
	press("SELECT\t6 *\r", "\n", "  -> ")
	press("7 AS answer;\r", "42", "sql> ")
	press("\x1b[A\r", "42", "sql> ")
	press("SELECT nonsense;\r", "Error: line 1, column 8", "sql> ")
	press("SELECT 'abandoned\r", "\n", "  -> ")
	press("\x03", "\n", "sql> ")
	press(clicks("typed")+"\r", "Created table typed.", "sql> ")
	press("\\follow\r", "\n", "sql (follow)> ")
	press("SELECT UPPER(who) AS who FROM typed;\r", "ANA", "")
	press("\x03", "Stopped.", "sql (follow)> ")
	press("SHOW TABLES;\r", "User:ANONYMOUS", "sql (follow)> ")
	press("\x04", "", "")
	shell.exits(0)
}

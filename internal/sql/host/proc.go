package host

import (
	"fmt"
	"os"
)

// What Linux's /proc offers. Each function does without it elsewhere.

// ownBinary prefers the one that is running to whatever an upgrade has put at its path.
func ownBinary() (string, error) {
	const running = "/proc/self/exe"
	if _, err := os.Stat(running); err == nil {
		return running, nil
	}
	return os.Executable()
}

// residentBytes leaves out mapped files, such as the binary that a worker shares with its broker.
func residentBytes(pid int) (_ int64, measured bool) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if err != nil {
		return 0, false
	}
	var mapped, resident, shared int64
	_, err = fmt.Sscan(string(text), &mapped, &resident, &shared)
	return (resident - shared) * int64(os.Getpagesize()), err == nil && resident > 0
}

// dieFirst asks that a machine which is out of memory kill this process before the broker.
func dieFirst() { _ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) }

//go:build !faults

package wallclock

import "time"

// Now is time.Now.
func Now() time.Time { return time.Now() }

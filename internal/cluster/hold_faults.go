//go:build faults

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
)

// holdPoint lets a test kill a broker at an exact step of a move. While the folder $HOLD_POINTS_DIR/STEP
// exists, a broker that reaches the step leaves a file there, named by its id, and waits.
func (m *Member) holdPoint(step string) {
	dir := os.Getenv("HOLD_POINTS_DIR")
	for dir != "" && m.ctx.Err() == nil && os.WriteFile(filepath.Join(dir, step, fmt.Sprint(m.ID())), nil, 0o600) == nil {
		sleep(m.ctx, moveInterval)
	}
}

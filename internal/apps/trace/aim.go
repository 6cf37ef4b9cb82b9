package trace

import (
	"fmt"
	"path"
)

// AimScreenshot names the screen that a person had before them when they
// pointed in a step. The file exists only if that was not the step's
// Observation. It was caught in passing, so it is for showing and no replay
// compares it.
func AimScreenshot(step int) string {
	return path.Join(ScreenshotsDir, fmt.Sprintf("aim-%04d.png", step))
}

package trace

import (
	"fmt"
	"path"
)

// AimScreenshot names the screen that a person saw when they pointed in a step.
// The file exists only if that was not the step's Observation. The screen may not
// have been at rest, so it is only shown, and no replay compares it.
func AimScreenshot(step int) string {
	return path.Join(ScreenshotsDir, fmt.Sprintf("aim-%04d.png", step))
}

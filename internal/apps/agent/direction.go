package agent

import (
	"image"
	"regexp"
	"strings"
)

// A direction is an arrow key, and one step on the screen that way.
type direction struct {
	key  string
	step image.Point
}

var directions = map[string]direction{
	"left": {"Left", image.Pt(-1, 0)}, "right": {"Right", image.Pt(1, 0)},
	"up": {"Up", image.Pt(0, -1)}, "down": {"Down", image.Pt(0, 1)},
}

// The parts of a task that the deterministic agent understands. A direction
// alone is not enough: "Right-click the icon" and "Set up an account" have one.
var (
	clauseBreak = regexp.MustCompile(`[,.;!]|\b(?:and|then|please)\b`)
	movement    = regexp.MustCompile(`^(?:(?:make|have) (?:it|the \w+) )?(?:move|walk|go|run|steer|drive|fly|swim)` +
		`(?: it| the (?:\w+ )?\w+)??(?: to| towards?)?(?: the)? (left|right|up|down)(?:wards?)?` +
		`(?: (?:with|using) the (?:arrow keys?|keyboard))?$`)
	// qualified matches a movement that asks for more than a direction.
	qualified = regexp.MustCompile(`\b(?:top|bottom|upper|lower|far|way|not|\d+)\b|\b(?:left|right|up|down)\b.*\b(?:left|right|up|down)`)
	// routine matches what every run does anyway.
	routine = regexp.MustCompile(`^(?:(?:launch|start|open|run) the (?:application|app|game|program)|` +
		`(?:describe|report|say|tell me) what (?:happened|happens|you see|you saw))?$`)
)

// askedDirection returns the direction in which a task asks to move, if that is
// all it asks. Otherwise it returns Right and false.
func askedDirection(task string) (_ direction, understood bool) {
	asked := ""
	for _, clause := range clauseBreak.Split(strings.ToLower(task), -1) {
		clause = strings.Join(strings.Fields(clause), " ")
		if routine.MatchString(clause) {
			continue
		}
		found := movement.FindStringSubmatch(clause)
		if found == nil || asked != "" || qualified.MatchString(clause) {
			return directions["right"], false
		}
		asked = found[1]
	}
	if asked == "" {
		return directions["right"], false
	}
	return directions[asked], true
}

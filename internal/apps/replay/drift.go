package replay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// maxPackageDrift is how many changed packages a report names.
const maxPackageDrift = 20

// driftOf says how the build and the packages that a replay ran with differ
// from the recorded ones.
func (r *Replay) driftOf(result *trace.Trace) ([]string, error) {
	drift := slices.Clone(r.drift)
	if r.run.Digest != "" && result.Digest != "" && result.Digest != r.run.Digest {
		drift = slices.Insert(drift, 0, "the application's files have changed")
	}
	recorded, err := r.run.Packages()
	if err != nil {
		return nil, err
	}
	now, err := result.Packages()
	if err != nil || recorded == nil || now == nil {
		return drift, err
	}
	packages := differences("package %s", recorded, now)
	if more := len(packages) - maxPackageDrift; more > 0 {
		packages = append(packages[:maxPackageDrift], fmt.Sprintf("%d more packages have changed", more))
	}
	return append(drift, packages...), nil
}

func manifestDrift(recorded json.RawMessage, now session.Manifest) []string {
	current, err := json.Marshal(now)
	if err != nil || recorded == nil {
		return nil
	}
	was, is := members(recorded), members(current)
	for _, name := range []string{"time", "date", "seed"} { // a replay takes these from the run
		delete(was, name)
		delete(is, name)
	}
	return differences("the manifest's %q", was, is)
}

// members returns the values of a JSON object, each in a canonical form.
func members(object []byte) map[string]string {
	var values map[string]any
	_ = json.Unmarshal(object, &values) // anything else has no members
	spelled := map[string]string{}
	for name, value := range values {
		text, _ := json.Marshal(value)
		spelled[name] = string(text)
	}
	return spelled
}

func differences(subject string, was, is map[string]string) (lines []string) {
	names := maps.Clone(was)
	maps.Copy(names, is)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if was[name] != is[name] {
			lines = append(lines, fmt.Sprintf(subject+" was %.200s and is %.200s", name, cmp.Or(was[name], "absent"), cmp.Or(is[name], "absent")))
		}
	}
	return lines
}

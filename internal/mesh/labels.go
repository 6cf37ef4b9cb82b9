package mesh

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxLabels = 64
	maxValue  = 255
)

// Labels describe a node. Keys and values are case-sensitive.
type Labels map[string]string

// ParseLabels reads comma-separated pairs, such as "site=laptop,team=ml".
func ParseLabels(s string) (Labels, error) {
	labels := Labels{}
	for pair := range strings.SplitSeq(s, ",") {
		if pair = strings.TrimSpace(pair); pair == "" {
			continue
		}
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf("label %.80q is not of the form key=value", pair)
		}
		if err := labels.Add(strings.TrimSpace(key), strings.TrimSpace(value)); err != nil {
			return nil, err
		}
	}
	return labels, nil
}

// Add sets a label. It fails if the label is malformed, is over the limit, or already has
// another value.
func (l Labels) Add(key, value string) error {
	if err := CheckLabel(key, value); err != nil {
		return err
	}
	switch old, ok := l[key]; {
	case ok && old != value:
		return fmt.Errorf("label %s is given as both %q and %q", key, old, value)
	case !ok && len(l) >= maxLabels:
		return fmt.Errorf("there are more than %d labels", maxLabels)
	}
	l[key] = value
	return nil
}

// CheckLabel refuses a malformed label.
func CheckLabel(key, value string) error {
	if err := CheckName("label key", key); err != nil {
		return err
	}
	other := func(r rune) bool { return strings.ContainsRune(`,="\`, r) || unicode.IsControl(r) }
	if value == "" || value != strings.TrimSpace(value) || !utf8.ValidString(value) ||
		utf8.RuneCountInString(value) > maxValue || strings.ContainsFunc(value, other) {
		return fmt.Errorf(`label %s: value %.80q is not 1 to %d characters without , = " \, control characters or outer spaces`, key, value, maxValue)
	}
	return nil
}

// Check refuses labels that Add would not have made.
func (l Labels) Check() error {
	again := Labels{}
	for _, key := range slices.Sorted(maps.Keys(l)) {
		if err := again.Add(key, l[key]); err != nil {
			return err
		}
	}
	return nil
}

// Lacks returns the labels in wanted that l does not have, or nil.
func (l Labels) Lacks(wanted Labels) Labels {
	var missing Labels
	for key, value := range wanted {
		if have, ok := l[key]; !ok || have != value {
			if missing == nil {
				missing = Labels{}
			}
			missing[key] = value
		}
	}
	return missing
}

// String returns the labels in the form that ParseLabels reads, sorted by key.
func (l Labels) String() string {
	pairs := slices.Sorted(maps.Keys(l))
	for i, key := range pairs {
		pairs[i] = key + "=" + l[key]
	}
	return strings.Join(pairs, ",")
}

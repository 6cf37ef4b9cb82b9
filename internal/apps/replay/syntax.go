package replay

import (
	"errors"
	"fmt"
	"image"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/wire"
)

// The types here are written the same way in flags and in replay.json.

// Steps is a choice of steps, such as "0,3-5,9-,last", where 0 is the screen
// that the application starts with. The zero value is all of them.
type Steps struct {
	text   string
	ranges [][2]int
}

const lastStep = -1

// UnmarshalText reads a choice of steps.
func (s *Steps) UnmarshalText(text []byte) error {
	*s = Steps{text: strings.Join(strings.Fields(string(text)), " ")}
	for part := range strings.SplitSeq(s.text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		} else if strings.TrimSpace(to) == "" {
			to = "last"
		}
		first, ok1 := stepNumber(from)
		last, ok2 := stepNumber(to)
		if !ok1 || !ok2 || last != lastStep && (first > last || first == lastStep) {
			return fmt.Errorf(`must be steps such as "0,3-5,last", not %.40q`, text)
		}
		s.ranges = append(s.ranges, [2]int{first, last})
	}
	return nil
}

func stepNumber(text string) (int, bool) {
	if text = strings.TrimSpace(text); text == "last" {
		return lastStep, true
	}
	n, err := strconv.Atoi(text)
	return n, err == nil && n >= 0
}

// MarshalText writes the choice as it was given.
func (s Steps) MarshalText() ([]byte, error) { return []byte(s.text), nil }

func (s Steps) has(step, last int) bool {
	return s.ranges == nil || slices.ContainsFunc(s.ranges, func(r [2]int) bool {
		return (step >= r[0] && r[0] != lastStep || step == last && r[0] == lastStep) && (step <= r[1] || r[1] == lastStep)
	})
}

func (s Steps) check(last int) error {
	for _, r := range s.ranges {
		if highest := max(r[0], r[1]); highest > last {
			return fmt.Errorf("there is no step %d: the last is %d", highest, last)
		}
	}
	return nil
}

// Area is a part of the screen, "X,Y,WIDTH,HEIGHT", at every step or, with
// "@STEPS" after it, at some.
type Area struct {
	rect  image.Rectangle
	steps Steps
}

// UnmarshalText reads an area.
func (a *Area) UnmarshalText(text []byte) error {
	*a = Area{}
	place, steps, limited := strings.Cut(string(text), "@")
	parts := strings.Split(place, ",")
	var n [4]int
	for i, part := range parts {
		v, err := strconv.Atoi(strings.TrimSpace(part))
		if err != nil || len(parts) != len(n) || v < i/2 || v > wire.MaxScreen {
			return fmt.Errorf(`must be X,Y,WIDTH,HEIGHT in pixels, such as "10,20,300,40", not %.40q`, text)
		}
		n[i] = v
	}
	if a.rect = image.Rect(n[0], n[1], n[0]+n[2], n[1]+n[3]); limited {
		return a.steps.UnmarshalText([]byte(steps))
	}
	return nil
}

// MarshalText writes an area.
func (a Area) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

func (a Area) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%d,%d,%d,%d@%s", a.rect.Min.X, a.rect.Min.Y, a.rect.Dx(), a.rect.Dy(), a.steps.text), "@")
}

// rectangles returns the areas that apply at a step.
func rectangles(areas []Area, step, last int) (found []image.Rectangle) {
	for _, a := range areas {
		if a.steps.has(step, last) {
			found = append(found, a.rect)
		}
	}
	return found
}

// Tolerance is how many pixels of a frame may differ: a number, or a
// percentage of those compared, such as "0.1%".
type Tolerance struct {
	amount  float64
	percent bool
}

// UnmarshalText reads a tolerance.
func (t *Tolerance) UnmarshalText(text []byte) error {
	number, percent := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	amount, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if inRange := amount >= 0 && (percent && amount <= 100 || !percent && amount == float64(int32(amount))); err != nil || !inRange {
		return fmt.Errorf(`must be a whole number of pixels, or a percentage such as "0.1%%", not %.40q`, text)
	}
	*t = Tolerance{amount, percent}
	return nil
}

// MarshalText writes a tolerance.
func (t Tolerance) MarshalText() ([]byte, error) {
	text := strconv.AppendFloat(nil, t.amount, 'f', -1, 64)
	if t.percent {
		text = append(text, '%')
	}
	return text, nil
}

func (t Tolerance) pixels(compared int) int {
	if t.percent {
		return int(t.amount * float64(compared) / 100)
	}
	return int(t.amount)
}

// Duration is a length of time, such as "30s".
type Duration time.Duration

// UnmarshalText reads a length of time.
func (d *Duration) UnmarshalText(text []byte) error {
	length, err := time.ParseDuration(strings.TrimSpace(string(text)))
	if err != nil || length <= 0 {
		return fmt.Errorf(`must be a time such as "30s" or "150ms", not %.40q`, text)
	}
	*d = Duration(length)
	return nil
}

// MarshalText writes a length of time.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

const maxPattern = 10_000

// Pattern is a regular expression in which ^ and $ match at each line.
type Pattern struct {
	text string
	re   *regexp.Regexp
}

// UnmarshalText compiles a pattern.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	if p.text = string(text); p.text == "" {
		return errors.New("has an empty pattern, which everything matches")
	}
	parsed, err := syntax.Parse(p.text, syntax.Perl)
	if err != nil {
		return fmt.Errorf("must be a regular expression: %.200w", err)
	}
	if program, err := syntax.Compile(parsed.Simplify()); err != nil || len(program.Inst) > maxPattern {
		return fmt.Errorf("has a pattern of more than %d parts, with its repeats written out: %.40q", maxPattern, text)
	}
	p.re, err = regexp.Compile("(?m)" + p.text)
	return err
}

// MarshalText writes a pattern.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.text), nil }

// File is an expectation on a collected file: "NAME" to be as it was recorded,
// or "NAME=PATTERN" to match.
type File struct {
	name    string
	pattern Pattern
}

// UnmarshalText reads an expectation.
func (f *File) UnmarshalText(text []byte) error {
	name, pattern, matches := strings.Cut(string(text), "=")
	name = strings.TrimLeft(strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(name), "~/"), "./"), "/")
	if *f = (File{name: name}); name == "" {
		return fmt.Errorf("must be NAME or NAME=PATTERN, not %.40q", text)
	}
	if matches {
		return f.pattern.UnmarshalText([]byte(pattern))
	}
	return nil
}

// MarshalText writes an expectation.
func (f File) MarshalText() ([]byte, error) {
	if f.pattern.re == nil {
		return []byte(f.name), nil
	}
	return []byte(f.name + "=" + f.pattern.text), nil
}

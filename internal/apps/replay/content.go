package replay

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// maxText is the size up to which a file is compared line by line.
const maxText = 8 << 20

var (
	logName = regexp.MustCompile(`(?i)(^|/)logs?/|(^|[/._-])log(\.txt|\.\d+)?$`)
	// timeText matches the usual ways to write a date or a time of day.
	timeText = regexp.MustCompile(`\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?|\b20\d\d\b|` +
		`\b(Mon|Tues?|Wed(nes)?|Thu(rs)?|Fri|Sat(ur)?|Sun)(day)?\b|` +
		`\b(\d\d? +)?(Jan(uary)?|Feb(ruary)?|Mar(ch)?|Apr(il)?|May|June?|July?|Aug(ust)?|Sep(tember)?|Oct(ober)?|(Nov|Dec)(ember)?)\b( +\d\d?\b)?`)
	// sourceLine matches a place in a program's source, such as main.c:12.
	sourceLine = regexp.MustCompile(`\.[a-z]{1,5}:\d+`)
)

// isLog reports whether a collected file is a log, by its name.
func isLog(name string) bool { return logName.MatchString(name) }

// A contentVariation is what varies in one file.
type contentVariation struct {
	// Whole is set when no part of it can be compared.
	Whole bool `json:"whole,omitempty"`
	// Lines are the lines that vary, and Times those in which only a date or a time of day does.
	// Both count from 1, and are in ascending order.
	Lines []int `json:"lines,omitempty"`
	Times []int `json:"times,omitempty"`
}

// findContentVariation compares what two runs of one build wrote.
func findContentVariation(recorded, one, other []byte) contentVariation {
	a, b := textLines(one), textLines(other)
	if a == nil || len(a) != len(b) || len(a) != len(textLines(recorded)) {
		return contentVariation{Whole: true}
	}
	var v contentVariation
	for i := range a {
		switch {
		case a[i] == b[i]:
		case withoutTime(a[i]) == withoutTime(b[i]):
			v.Times = append(v.Times, i+1)
		default:
			v.Lines = append(v.Lines, i+1)
		}
	}
	return v
}

// contentRules say when a file counts as equal to the recorded one.
type contentRules struct {
	// log allows added lines, other times and other line numbers, which a harmless rebuild may
	// cause.
	log bool
	contentVariation
	// from and to are when a real-time run was recorded. In a line that mentions that time,
	// dates and times may differ.
	from, to time.Time
}

// difference says how a file differs from the recorded one, or returns "".
func (r contentRules) difference(recorded, actual []byte) string {
	if bytes.Equal(recorded, actual) {
		return ""
	}
	was, is := textLines(recorded), textLines(actual)
	if was == nil || is == nil {
		return fmt.Sprintf("its content differs: it has %d bytes, and had %d", len(actual), len(recorded))
	}
	if r.log {
		return r.lostLine(was, is)
	}
	for i := range min(len(was), len(is)) {
		_, varies := slices.BinarySearch(r.Lines, i+1)
		_, timed := slices.BinarySearch(r.Times, i+1)
		if was[i] != is[i] && !varies && (!timed && !r.mentionsRunTime(was[i]) || withoutTime(was[i]) != withoutTime(is[i])) {
			return fmt.Sprintf("line %d is %.100q, and was %.100q", i+1, is[i], was[i])
		}
	}
	if len(was) != len(is) {
		return fmt.Sprintf("it has %d line ends, and had %d", len(is)-1, len(was)-1)
	}
	return ""
}

// lostLine describes the first recorded line that a log lacks or has out of order, or returns
// "".
func (r contentRules) lostLine(was, is []string) string {
	plain := func(line string) string { return sourceLine.ReplaceAllString(withoutTime(line), "") }
	for i, line := range was {
		if _, varies := slices.BinarySearch(r.Lines, i+1); varies || line == "" {
			continue
		}
		want := plain(line)
		at := slices.IndexFunc(is, func(other string) bool { return other == line || plain(other) == want })
		if at < 0 {
			return fmt.Sprintf("it lacks the recorded line %d, %.100q", i+1, line)
		}
		is = is[at+1:]
	}
	return ""
}

// mentionsRunTime reports whether a line has the day or the minute of the recording.
func (r contentRules) mentionsRunTime(line string) bool {
	if r.from.IsZero() {
		return false
	}
	layouts := []string{"2006-01-02", "2006/01/02", "01/02/06", "1/2/2006", "01/02/2006", "02/01/2006", "02.01.2006", "Jan 2", "Jan _2", "Jan 02", "January 2", "2 Jan", "15:04", "3:04"}
	return slices.ContainsFunc(layouts, func(layout string) bool {
		return strings.Contains(line, r.from.UTC().Format(layout)) || strings.Contains(line, r.to.UTC().Format(layout))
	})
}

func withoutTime(line string) string { return timeText.ReplaceAllString(line, "\x00") }

// textLines splits a text file at its line ends. It returns nil for any other file.
func textLines(content []byte) []string {
	if len(content) > maxText || !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
		return nil
	}
	return strings.Split(string(content), "\n")
}

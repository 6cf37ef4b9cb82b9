package kit

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// written returns a scalar as the descriptor has it, which is safe to show.
func (v value) written() string {
	if !v.shaped(yamlfile.Scalar) {
		return ""
	}
	return v.node.Text
}

// text returns a scalar with its references expanded.
func (v value) text() string {
	text, _ := v.r.expand(v.written())
	return text
}

// open reports whether v refers to something whose value is not known yet.
func (v value) open() bool {
	_, complete := v.r.expand(v.written())
	return !complete
}

// want fails unless ok, and returns ok. What is absent or still open is not judged.
func (v value) want(ok bool, what string) bool {
	if !ok && v.present() && !v.open() {
		v.fail("%.80q must be %s", v.written(), what)
	}
	return ok
}

// check is want for the verdict of a parser whose errors may quote the expanded text.
func (v value) check(err error, what string) {
	if err != nil && v.text() == v.written() {
		what = fmt.Sprintf("%s (%v)", what, err)
	}
	v.want(err == nil, what)
}

// texts returns nil only for an absent list.
func (v value) texts() []string {
	if !v.present() {
		return nil
	}
	texts := []string{}
	for _, item := range v.list() {
		texts = append(texts, item.required().text())
	}
	return texts
}

func (v value) oneOf(choices ...string) string {
	v.want(slices.Contains(choices, v.text()), "one of "+strings.Join(choices, ", "))
	return v.text()
}

func (v value) boolean() bool {
	b, err := strconv.ParseBool(v.text())
	v.want(err == nil, "true or false")
	return b
}

func (v value) integer(low, high int) int {
	n, err := strconv.Atoi(v.text())
	v.want(err == nil && low <= n && n <= high, fmt.Sprintf("a whole number from %d to %d", low, high))
	return n
}

func (v value) cpus() float64 {
	n, err := strconv.ParseFloat(v.text(), 64)
	v.want(err == nil && 0 <= n && n <= 4096, "a number of CPUs, such as 1.5")
	return n
}

func (v value) size() int64 {
	n, err := units.RAMInBytes(v.text())
	v.want(err == nil && n >= 0, "a size, such as 512m or 2g")
	return max(n, 0)
}

// mode reads octal permissions, without the setuid and setgid bits.
func (v value) mode(fallback uint32) uint32 {
	n, err := strconv.ParseUint(strings.TrimPrefix(v.text(), "0o"), 8, 32)
	if !v.want(err == nil && n <= 0o1777, `an octal mode, such as "0644"`) {
		return fallback
	}
	return uint32(n)
}

// absolute reads a path in the sandbox.
func (v value) absolute() string {
	p := v.text()
	climbs := slices.Contains(strings.Split(p, "/"), "..")
	v.want(path.IsAbs(p) && !climbs && path.Clean(p) != "/" && !strings.Contains(p, "\x00"), "an absolute path below /, without ..")
	return path.Clean(p)
}

// canonical is absolute for a path that must be written in its shortest form.
func (v value) canonical() string {
	p := v.absolute()
	v.want(p == v.text(), "written without a trailing slash, // or /./")
	return p
}

func (v value) variable() string {
	v.want(isName(v.text(), ""), "a variable's name")
	return v.text()
}

// scalar keeps YAML's types. A string that is a single reference becomes a
// number or a boolean if that prints back the same.
func (v value) scalar() any {
	text := v.text()
	typed := v.node.Typed()
	if _, isText := typed.(string); isText {
		if v.written() == text || reference().FindString(v.written()) != v.written() || json.Unmarshal([]byte(text), &typed) != nil {
			return text
		}
	}
	switch typed.(type) {
	case bool, int, float64:
		if printed, _ := json.Marshal(typed); string(printed) == text {
			return typed
		}
	}
	return text
}

// isName reports whether s is an identifier, in which extra may also follow the first letter.
func isName(s, extra string) bool {
	for i, c := range s {
		letter := c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !letter && (i == 0 || !strings.ContainsRune("0123456789"+extra, c)) {
			return false
		}
	}
	return s != ""
}

// isLabel reports whether s is lower-case letters and digits, with hyphens inside.
func isLabel(s string) bool {
	return s != "" && len(s) <= 64 && s == strings.Trim(s, "-") && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

package kit

import (
	"cmp"
	"strings"
)

// A Provide is a name that a kit answers to, at a version if it has one.
type Provide struct {
	Name    string
	Version string
}

func (p Provide) String() string { return strings.TrimSuffix(p.Name+"@"+p.Version, "@") }

// A Requirement asks for a name that another kit provides.
type Requirement struct {
	Name   string
	bounds []bound
	origin value
}

type bound struct{ operator, version string }

func (r Requirement) String() string { return r.origin.written() }

// metBy reports whether version is within the bounds. No version meets only no bounds.
func (r Requirement) metBy(version string) bool {
	for _, b := range r.bounds {
		sign := "<=>"[compareVersions(version, b.version)+1]
		if version == "" || !strings.Contains(b.operator, string(sign)) {
			return false
		}
	}
	return true
}

// featureName drops the namespace that a bare name implies.
func featureName(v value, name string) string {
	name = strings.TrimSpace(name)
	v.want(name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789._+/-") == "", "a lower-case name")
	return strings.TrimPrefix(name, "com.docker.kit/")
}

func readProvide(v value) Provide {
	name, version, versioned := strings.Cut(v.required().text(), "@")
	v.want(!versioned || isVersion(version) || isPackage(name), "NAME or NAME@VERSION, without a leading v")
	return Provide{featureName(v, name), version}
}

func readRequirements(list value) []Requirement {
	var all []Requirement
	for _, item := range list.list() {
		text := item.required().written()
		if strings.Contains(text, "${{") {
			item.fail("cannot refer to an arg")
		}
		r := Requirement{origin: item}
		if i := strings.IndexAny(text, "<=>"); i >= 0 {
			for part := range strings.SplitSeq(text[i:], ",") {
				part = strings.TrimSpace(part)
				version := strings.TrimLeft(part, "<=>")
				b := bound{strings.TrimSuffix(part, version), strings.TrimSpace(version)}
				known := b.operator == "=" || b.operator == "<" || b.operator == "<=" || b.operator == ">" || b.operator == ">="
				item.want(known && isVersion(b.version), "like NAME, or NAME >= 1.2, < 2")
				r.bounds = append(r.bounds, b)
			}
			text = text[:i]
		}
		r.Name = featureName(item, text)
		all = append(all, r)
	}
	return all
}

// isPackage reports whether a name is one of those that an image's package database provides.
func isPackage(name string) bool {
	return strings.HasPrefix(name, "deb/") || strings.HasPrefix(name, "apk/")
}

func isVersion(s string) bool {
	for i, segment := range strings.Split(s, ".") {
		if segment == "" || i == 0 && !isNumber(segment) || !isName("_"+segment, "-") || strings.Contains(segment, "_") {
			return false
		}
	}
	return true
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// compareVersions goes segment by segment: numbers as numbers, anything else as
// text. A missing segment counts as 0.
func compareVersions(a, b string) int {
	for a != "" || b != "" {
		var x, y string
		x, a, _ = strings.Cut(a, ".")
		y, b, _ = strings.Cut(b, ".")
		x, y = cmp.Or(x, "0"), cmp.Or(y, "0")
		order := 0
		if isNumber(x) && isNumber(y) {
			x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
			order = cmp.Compare(len(x), len(y))
		}
		if order = cmp.Or(order, cmp.Compare(x, y)); order != 0 {
			return order
		}
	}
	return 0
}

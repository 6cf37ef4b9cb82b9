package policy

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

func checkPath(path string) error {
	switch segments := strings.Split(path, "/"); {
	case path == "/":
		return nil
	case segments[0] != "":
		return errors.New("a path starts with /")
	case strings.ContainsAny(path, `?#%\;`) || strings.ContainsFunc(path, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errors.New("a path has no query, fragment, parameter, backslash or percent-encoding")
	case slices.Contains(segments[1:], "") || slices.ContainsFunc(segments, isDots):
		return errors.New("a path has no dot segment, doubled slash or trailing slash")
	}
	return nil
}

func isDots(segment string) bool { return segment == "." || segment == ".." }

// readings returns the segments of a request's escaped path as a strict server
// sees them, and as a lenient one does, which takes %2F and \ for a slash, drops
// ;parameters and ignores empty segments. An allow must match both and a deny
// either. A path with dot segments could mean anything, and has no readings.
func readings(escaped string) (strict, lenient []string, ok bool) {
	for raw := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(escaped, "/"), "/"), "/") {
		segment, err := url.PathUnescape(raw)
		if err != nil || strings.ContainsRune(segment, 0) {
			return nil, nil, false
		}
		strict = append(strict, segment)
		for part := range strings.FieldsFuncSeq(segment, func(r rune) bool { return r == '/' || r == '\\' }) {
			if part, _, _ = strings.Cut(part, ";"); part != "" {
				lenient = append(lenient, part)
			}
		}
	}
	if len(strict) == 1 && strict[0] == "" {
		strict = nil
	}
	return strict, lenient, !slices.ContainsFunc(lenient, isDots)
}

// pathFor returns a rule's path that matches both readings, and is safe to quote in a shell.
func pathFor(strict, lenient []string) string {
	same := 0
	for same < min(len(strict), len(lenient)) && strict[same] == lenient[same] {
		same++
	}
	path := "/" + strings.Join(strict[:same], "/")
	switch {
	case checkPath(path) != nil || strings.ContainsAny(path, " *'") || len(path) > 200:
		return anyPath
	case !slices.Equal(strict, lenient):
		return strings.TrimSuffix(path, "/") + anyPath
	}
	return path
}

// matchPath matches segments against a rule's path, where * stands for any part
// of a segment and ** for any number of segments.
func matchPath(pattern string, segments []string, ignoreCase bool) bool {
	return glob(strings.FieldsFunc(pattern, func(r rune) bool { return r == '/' }), segments, "**", func(want, got string) bool {
		if ignoreCase {
			want, got = strings.ToLower(want), strings.ToLower(got)
		}
		return glob([]byte(want), []byte(got), '*', func(a, b byte) bool { return a == b })
	})
}

// glob reports whether items match pattern, in which star stands for any run of
// items. It backs up only to the last star, so it is never exponential.
func glob[T comparable](pattern, items []T, star T, match func(want, got T) bool) bool {
	p, lastStar, resume := 0, -1, 0
	for i := 0; i < len(items); {
		switch {
		case p < len(pattern) && pattern[p] == star:
			lastStar, resume = p, i
			p++
		case p < len(pattern) && match(pattern[p], items[i]):
			p, i = p+1, i+1
		case lastStar >= 0:
			resume++
			p, i = lastStar+1, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(want T) bool { return want != star })
}

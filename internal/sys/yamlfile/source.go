package yamlfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/agentbox/agentbox/internal/fault"
)

const (
	lineBreaks = "\n\u0085\u2028\u2029" // all that the parser counts
	quoteHint  = "put the whole value in 'single quotes'"
)

// A source is a file's text. It shows what the parser's nodes leave out, such as a bare "!".
type source struct {
	text  []rune // the parser's columns count these
	lines []int  // where each starts
}

func newSource(text []byte) *source {
	s := &source{text: []rune(string(text)), lines: []int{0}}
	for i, c := range s.text {
		if isBreak(c) {
			s.lines = append(s.lines, i+1)
		}
	}
	return s
}

func isBreak(c rune) bool { return strings.ContainsRune(lineBreaks, c) }

func isBlank(c rune) bool { return c == ' ' || c == '\t' }

// skip returns text without its leading run of characters that match.
func skip(text []rune, match func(rune) bool) []rune {
	for len(text) > 0 && match(text[0]) {
		text = text[1:]
	}
	return text
}

func hasPrefix(text []rune, prefix string) bool {
	return strings.HasPrefix(string(text[:min(len(text), len(prefix))]), prefix)
}

// from returns the text from where n starts, after its anchor.
func (s *source) from(n *yaml.Node) []rune {
	if n.Line > len(s.lines) { // an empty value at the file's end
		return nil
	}
	text := s.text[min(s.lines[n.Line-1]+n.Column-1, len(s.text)):]
	if n.Anchor == "" || !hasPrefix(text, "&"+n.Anchor) {
		return text
	}
	text = text[1+len(n.Anchor):]
	for {
		text = skip(text, func(c rune) bool { return isBlank(c) || isBreak(c) })
		if !hasPrefix(text, "#") {
			return text
		}
		text = skip(text, func(c rune) bool { return !isBreak(c) })
	}
}

func isPlain(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Style == 0 }

// plain follows an unquoted scalar through the text. It returns the text from
// the start of each of its lines after the first, and the text after its end.
func (s *source) plain(n *yaml.Node) (continued [][]rune, after []rune) {
	text := s.from(n)
	for _, want := range n.Value {
		if isBlank(want) || isBreak(want) {
			continue
		}
		text = skip(text, isBlank)
		if len(text) > 0 && isBreak(text[0]) {
			text = skip(text, func(c rune) bool { return isBlank(c) || isBreak(c) })
			continued = append(continued, text)
		}
		text = text[min(1, len(text)):]
	}
	return continued, text
}

// check refuses the places in a document where YAML would drop or regroup some of a value's text.
func (s *source) check(top *yaml.Node) error {
	var anchored []*yaml.Node
	used := map[*yaml.Node]bool{}
	for stack := []*yaml.Node{top}; len(stack) > 0; {
		n := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if n.Style&yaml.TaggedStyle != 0 || hasPrefix(s.from(n), "!") {
			return misread(n, `YAML takes the "!" that starts a value for a tag, and drops it`, "if the ! is part of the value, "+quoteHint+"; otherwise remove the tag")
		}
		if n.Kind == yaml.SequenceNode {
			if err := s.checkItems(n); err != nil {
				return err
			}
		}
		if n.Kind == yaml.ScalarNode && n.Anchor != "" {
			anchored = append(anchored, n)
		}
		used[n.Alias] = true
		for _, child := range slices.Backward(n.Content) {
			stack = append(stack, child)
		}
	}
	for _, n := range anchored {
		if !used[n] {
			return misread(n, `YAML takes the word after "&" for an anchor and drops it, but no alias uses it`, "if the & is part of the value, "+quoteHint+"; otherwise remove the anchor")
		}
	}
	return nil
}

// checkItems refuses two items that YAML would join, and one that it would split.
func (s *source) checkItems(list *yaml.Node) error {
	for i, item := range list.Content {
		if !isPlain(item) {
			continue
		}
		continued, after := s.plain(item)
		if slices.ContainsFunc(continued, func(line []rune) bool { return hasPrefix(line, "- ") }) {
			return misread(item, "YAML joins this item with the next, whose dash is indented further", "line up the dashes")
		}
		if i+1 == len(list.Content) || !isPlain(list.Content[i+1]) || len(after) < 2 || after[0] != ',' || unicode.IsSpace(after[1]) {
			continue
		}
		if looksSplit(item.Value, list.Content[i+1].Value) {
			return misread(item, "YAML splits an item in brackets at each comma", "if the comma is part of the item, "+quoteHint+"; otherwise put a space after it")
		}
	}
	return nil
}

// looksSplit reports whether two items with only a comma between them were
// probably meant as one, as in [GET,POST example.com] and [--tags=a,b], but not [a,b] or [sh,-c,make all].
func looksSplit(left, right string) bool {
	if strings.HasPrefix(left, "-") {
		return strings.Contains(left, "=") && !strings.HasPrefix(right, "-")
	}
	return strings.Contains(left+right, " ")
}

func misread(n *yaml.Node, problem, hint string) error {
	return fault.Hint(fault.Inputf("line %d: %s", n.Line, problem), hint)
}

// CheckShell says, without the place, how YAML would change the shell command in a scalar.
func (n *Node) CheckShell() error {
	if n.Kind != Scalar {
		return nil
	}
	// In double quotes, the \b of a regular expression becomes a backspace.
	if i := strings.IndexAny(n.Text, "\x00\a\b\v\f\r"); i >= 0 {
		return fault.Hint(fmt.Errorf("in double quotes, YAML turns %q into a control character", n.Text[i]), "use 'single quotes', or double the backslash")
	}
	if !isPlain(n.parsed) {
		return nil
	}
	continued, after := n.source.plain(n.parsed)
	if len(continued) > 0 {
		return fault.Hint(errors.New("YAML joins the lines of this command into one"), "start the value with | to keep its lines, or with > to join them")
	}
	if hasPrefix(skip(after, isBlank), "#") && endsQuoted(n.Text) {
		return fault.Hint(errors.New(`YAML takes " #" for a comment, and cuts the command off there`), "start the value with |, and put the command on the next line")
	}
	return nil
}

// endsQuoted reports whether a shell would take what follows command as quoted.
func endsQuoted(command string) bool {
	var quote rune
	escaped := false
	for _, c := range command {
		switch {
		case escaped:
			escaped = false
		case c == '\\' && quote != '\'':
			escaped = true
		case c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		}
	}
	return escaped || quote != 0
}

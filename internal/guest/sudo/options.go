//go:build linux

package sudo

import (
	"errors"
	"fmt"
	"strings"
)

const usage = "usage: sudo [-u USER] [-g GROUP] [-D DIR] [-i | -s] [-EHklnv] [NAME=value...] [--] COMMAND [ARG...]"

// options are what was typed after sudo.
type options struct {
	letters          string // of the options without a value
	user, group, dir string
	env, args        []string
}

func (o options) has(letters string) bool { return strings.ContainsAny(o.letters, letters) }

const (
	// Those about passwords and variables do nothing: none is asked for, and all are kept.
	plainLetters = "ABEHKNPSVhiklnsv"
	valueLetters = "Dgpu"
)

var longOptions = map[string]string{
	"askpass": "A", "bell": "B", "chdir": "D", "preserve-env": "E", "set-home": "H", "remove-timestamp": "K", "no-update": "N",
	"preserve-groups": "P", "stdin": "S", "version": "V", "group": "g", "help": "h", "login": "i", "reset-timestamp": "k",
	"list": "l", "non-interactive": "n", "prompt": "p", "shell": "s", "user": "u", "validate": "v",
}

// parse reads options and variables, which may be mixed, up to the command.
func parse(args []string) (o options, err error) {
	for ended := false; len(args) > 0; {
		switch word := args[0]; {
		case !ended && word == "--":
			ended, args = true, args[1:]
		case !ended && len(word) > 1 && word[0] == '-':
			if args, err = o.readOption(word, args[1:]); err != nil {
				return o, err
			}
		case strings.Index(word, "=") > 0 && word[0] != '/':
			o.env, args = append(o.env, word), args[1:]
		default:
			o.args, args = args, nil
		}
	}
	if len(o.args) == 0 && !o.has("KVhiklsv") {
		return o, errors.New(usage)
	}
	return o, nil
}

// readOption reads one word, and its value from rest if that is where it is.
func (o *options) readOption(word string, rest []string) ([]string, error) {
	letters := word[1:]
	if long, ok := strings.CutPrefix(word, "--"); ok {
		name, value, _ := strings.Cut(long, "=")
		if letters = longOptions[name]; letters == "" {
			letters = "?"
		} else if strings.Contains(valueLetters, letters) {
			letters += value
		}
	}
	for i, letter := range letters {
		if strings.ContainsRune(plainLetters, letter) {
			o.letters += string(letter)
			continue
		}
		if !strings.ContainsRune(valueLetters, letter) {
			return nil, fmt.Errorf("%.40s is not supported in a sandbox\n%s", word, usage)
		}
		value := letters[i+1:]
		if value == "" && len(rest) == 0 {
			return nil, fmt.Errorf("%.40s needs a value\n%s", word, usage)
		} else if value == "" {
			value, rest = rest[0], rest[1:]
		}
		switch letter {
		case 'u':
			o.user = strings.TrimPrefix(value, "#")
		case 'g':
			o.group = strings.TrimPrefix(value, "#")
		case 'D':
			o.dir = value
		}
		break
	}
	return rest, nil
}

package wire

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Arguments, variables and file names are arbitrary bytes, but JSON carries only Unicode. So a
// string that is not valid UTF-8, or that starts with a NUL, is sent as a NUL followed by its
// base64.

func escape(s string) string {
	if utf8.ValidString(s) && !strings.HasPrefix(s, "\x00") {
		return s
	}
	return "\x00" + base64.StdEncoding.EncodeToString([]byte(s))
}

func unescape(s string) string {
	if encoded, ok := strings.CutPrefix(s, "\x00"); ok {
		raw, _ := base64.StdEncoding.DecodeString(encoded)
		return string(raw)
	}
	return s
}

func each(list []string, convert func(string) string) []string {
	list = slices.Clone(list)
	for i, s := range list {
		list[i] = convert(s)
	}
	return list
}

// These are the same messages without their methods.
type (
	plainCommand  Command
	plainFile     File
	plainFileInfo FileInfo
)

func (c Command) with(convert func(string) string) Command {
	c.Args, c.Env, c.Dir = each(c.Args, convert), each(c.Env, convert), convert(c.Dir)
	return c
}

func (c Command) MarshalJSON() ([]byte, error) { return json.Marshal(plainCommand(c.with(escape))) }

func (c *Command) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*plainCommand)(c))
	*c = c.with(unescape)
	return err
}

func (e Env) MarshalJSON() ([]byte, error) { return json.Marshal(each(e, escape)) }

func (e *Env) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*[]string)(e))
	*e = each(*e, unescape)
	return err
}

func (f File) MarshalJSON() ([]byte, error) {
	f.Root, f.Path = escape(f.Root), escape(f.Path)
	return json.Marshal(plainFile(f))
}

func (f *File) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*plainFile)(f))
	f.Root, f.Path = unescape(f.Root), unescape(f.Path)
	return err
}

func (f FileInfo) MarshalJSON() ([]byte, error) {
	f.Name, f.Link = escape(f.Name), escape(f.Link)
	if year := f.Modified.Year(); year < 0 || year > 9999 { // JSON cannot carry such a time either
		f.Modified = time.Time{}
	}
	return json.Marshal(plainFileInfo(f))
}

func (f *FileInfo) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*plainFileInfo)(f))
	f.Name, f.Link = unescape(f.Name), unescape(f.Link)
	return err
}

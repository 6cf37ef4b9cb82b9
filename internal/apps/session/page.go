package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// A Page is the address of a web app: an http or https URL, or the path of a
// file or folder beside the manifest, with an optional query and fragment.
type Page string

// localWithoutScheme matches the start of an address as dev servers print it.
var localWithoutScheme = regexp.MustCompile(`(?i)^(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):\d`)

// UnmarshalText reads an address that Chromium can be sent to.
func (p *Page) UnmarshalText(text []byte) error {
	address := strings.TrimSpace(string(text))
	if localWithoutScheme.MatchString(address) {
		address = "http://" + address
	}
	*p = Page(address)
	u, err := url.Parse(address)
	switch {
	case err != nil || noNUL(address) != nil:
	case u.Scheme == "" && u.Host == "" && !path.IsAbs(u.Path):
		return inside(u.Path)
	case (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "":
		if port := p.port(); port < 1 || port > 65535 {
			return fmt.Errorf("has the port %.20s, which is not from 1 to 65535", u.Port())
		}
		return nil
	}
	return fmt.Errorf(`must be an address such as "http://localhost:3000", or a path beside the manifest such as "index.html", not %.200q`, address)
}

func (p Page) parsed() *url.URL {
	u, _ := url.Parse(string(p)) // UnmarshalText has checked it
	return u
}

// isFile reports whether the page is a path in the application's folder.
func (p Page) isFile() bool { return p != "" && p.parsed().Scheme == "" }

// isLocal reports whether the page is on a port of the sandbox itself.
func (p Page) isLocal() bool {
	host := strings.ToLower(p.parsed().Hostname())
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || host == "127.0.0.1" || host == "0.0.0.0" || host == "::1"
}

func (p Page) port() int {
	switch u := p.parsed(); {
	case u.Port() != "":
		port, _ := strconv.Atoi(u.Port())
		return port
	case u.Scheme == "https":
		return 443
	}
	return 80
}

// Serve is the command that starts a web app's server.
type Serve []string

// UnmarshalJSON also takes one string, which is a command line for sh.
func (s *Serve) UnmarshalJSON(data []byte) error {
	var line string
	switch {
	case string(data) == "null":
		return nil
	case json.Unmarshal(data, &line) == nil:
		*s = Serve{"sh", "-c", line}
	default:
		if err := json.Unmarshal(data, (*[]string)(s)); err != nil {
			return err
		}
		if len(*s) > 0 {
			line = (*s)[0]
		}
	}
	if strings.TrimSpace(line) == "" {
		return errors.New("names no command")
	}
	return noNUL(*s...)
}

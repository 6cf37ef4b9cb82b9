package livegit

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// settings are the values of each key, in order.
type settings map[string][]string

var (
	// harmlessKey matches the settings that hold no credential and name no program.
	harmlessKey = regexp.MustCompile(`^(` +
		`core\.(autocrlf|eol|safecrlf|filemode|ignorecase|symlinks|precomposeunicode|sparsecheckout(cone)?|untrackedcache|whitespace|commentchar)|` +
		`extensions\.objectformat|i18n\.(commit|logoutput)encoding|init\.defaultbranch|` +
		`pull\.(rebase|ff)|push\.(default|autosetupremote|followtags)|fetch\.prune|merge\.(ff|conflictstyle)|` +
		`rebase\.(autosquash|autostash)|diff\.(algorithm|renames)|branch\.autosetup(merge|rebase)|` +
		`branch\..+\.(merge|rebase)|remote\..+\.(fetch|push|tagopt|promisor|partialclonefilter)|submodule\.(.+\.)?active|submodule\..+\.(branch|ignore)` +
		`)$`)
	// addressKey matches those whose value is, or may be, a URL.
	addressKey = regexp.MustCompile(`^(remote\..+\.(url|pushurl)|remote\.pushdefault|branch\..+\.(remote|pushremote)|submodule\..+\.url|extensions\.partialclone)$`)
	// listKey matches those of which every value counts, and not only the last.
	listKey = regexp.MustCompile(`^(remote\..+\.(url|pushurl|fetch|push)|branch\..+\.merge|submodule\.active)$`)
)

// settingsFor returns the settings of a private git folder.
func settingsFor(config gitrepo.Config) settings {
	s := settings{
		"core.repositoryformatversion": {"0"},
		"core.bare":                    {"false"},
		"core.logallrefupdates":        {"true"},
		"core.attributesfile":          {".git/" + globalAttributes},
		// Owners, and in a clone inodes too, differ from those in the user's index. Without
		// these two, git would read every file to find that it has not changed.
		"core.checkstat":  {"minimal"},
		"core.trustctime": {"false"},
	}
	for _, setting := range config {
		key, value := setting.Key, setting.Value
		switch {
		case strings.HasPrefix(key, "remote.") && strings.Contains(key, ":"): // a URL as a remote's name
			continue
		case strings.HasPrefix(key, "extensions.") && setting.Scope != "local":
			continue
		case addressKey.MatchString(key):
			if value = withoutCredentials(expandAlias(config, value)); value == "" {
				continue
			}
		case !harmlessKey.MatchString(key):
			continue
		}
		if !listKey.MatchString(key) {
			s[key] = nil
		}
		s[key] = append(s[key], value)
		if strings.HasPrefix(key, "extensions.") {
			s["core.repositoryformatversion"] = []string{"1"}
		}
	}
	s.addIdentity(config)
	return s
}

// addIdentity sets the author and the committer that the user's git would use.
func (s settings) addIdentity(config gitrepo.Config) {
	for field, fallback := range map[string]string{"name": "", "email": os.Getenv("EMAIL")} {
		of := func(role string) string {
			return cmp.Or(os.Getenv(strings.ToUpper("GIT_"+role+"_"+field)), config.Get(role+"."+field), config.Get("user."+field), fallback)
		}
		author, committer := of("author"), of("committer")
		if both := cmp.Or(author, committer); both != "" {
			s["user."+field] = []string{both}
		}
		if author != "" && committer != "" && committer != author {
			s["committer."+field] = []string{committer}
		}
	}
}

// expandAlias applies url.*.insteadOf. It leaves a web address alone: that works as it is
// in a sandbox, while what the user turns it into mostly needs their keys.
func expandAlias(config gitrepo.Config, address string) string {
	if hasAnyPrefix(address, "https://", "http://") {
		return address
	}
	expanded, longest := address, 0
	for _, setting := range config {
		base, isURL := strings.CutPrefix(setting.Key, "url.")
		base, isAlias := strings.CutSuffix(base, ".insteadof")
		if rest, ok := strings.CutPrefix(address, setting.Value); ok && isURL && isAlias && len(setting.Value) > longest {
			expanded, longest = base+rest, len(setting.Value)
		}
	}
	return expanded
}

// withoutCredentials returns an address without its password, its query, and any user but
// that of ssh. It returns "" for a helper's address that is no URL, which may hold anything.
func withoutCredentials(address string) string {
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		if strings.Contains(address, "::") && !strings.Contains(address, "[") {
			return ""
		}
		if login, host, ok := strings.Cut(address, "@"); ok && strings.Contains(login, ":") && strings.Contains(host, ":") {
			user, _, _ := strings.Cut(login, ":")
			return user + "@" + host
		}
		return address
	}
	if strings.HasPrefix(scheme, "ext::") || strings.ContainsAny(scheme, " @") {
		return ""
	}
	// A password may hold a slash that was not escaped, so a colon before the first one counts too.
	authority, _, _ := strings.Cut(rest, "/")
	at := strings.LastIndex(authority, "@")
	if at < 0 && notAHost.MatchString(authority) {
		at = strings.LastIndex(rest, "@")
	}
	user, _, _ := strings.Cut(rest[:max(at, 0)], ":")
	rest = rest[at+1:]
	if end := strings.IndexAny(rest, "?#"); end >= 0 {
		rest = rest[:end]
	}
	if user != "" && strings.Contains(scheme, "ssh") {
		rest = user + "@" + rest
	}
	return scheme + "://" + rest
}

// notAHost matches a name whose colon is not followed by a port.
var notAHost = regexp.MustCompile(`^[^\[]*:.*[^0-9]`)

// format returns the settings as a file of git's.
func (s settings) format() string {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var file strings.Builder
	var last string
	for _, key := range slices.Sorted(maps.Keys(s)) {
		dot := strings.LastIndex(key, ".")
		if key[:dot] != last {
			last = key[:dot]
			if section, sub, ok := strings.Cut(last, "."); ok {
				fmt.Fprintf(&file, "[%s \"%s\"]\n", section, quote.Replace(sub))
			} else {
				fmt.Fprintf(&file, "[%s]\n", section)
			}
		}
		for _, value := range s[key] {
			if value == "" || strings.ContainsAny(value, "\\\"\n\r\t ;#") {
				value = `"` + quote.Replace(value) + `"`
			}
			fmt.Fprintf(&file, "\t%s = %s\n", key[dot+1:], value)
		}
	}
	return file.String()
}

package apt

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzALoginCoversOnlyItsOwnHost(f *testing.F) {
	for _, machine := range []string{"mirror.test", "https://MIRROR.test:8443/debian", "http://mirror.test", "mirror.test@other.test", "test"} {
		f.Add(machine)
	}
	f.Fuzz(func(t *testing.T, machine string) {
		at := func(scheme, host string) bool {
			return covers(machine, &url.URL{Scheme: scheme, Host: host, Path: "/debian/Release"})
		}
		if at("https", "mirror.test:8443") && (at("https", "other.test:8443") || at("https", "a.mirror.test:8443")) {
			t.Errorf("%q covers two hosts", machine)
		}
		if at("http", "mirror.test") && !strings.HasPrefix(strings.ToLower(machine), "http:") {
			t.Errorf("%q covers plain HTTP without naming it", machine)
		}
	})
}

package node

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAProxyLosesWhateverItsUserAndPasswordHold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scheme := rapid.SampledFrom([]string{"http://", "HTTPS://", "socks5h://"}).Draw(t, "scheme")
		host := rapid.SampledFrom([]string{"proxy.test", "10.0.0.1:3128", "[::1]:1080"}).Draw(t, "host")
		user := rapid.StringMatching(`[a-z:/@?#%\\ é]*`).Draw(t, "user")
		if got := proxyAddress(scheme + user + "@" + host + "/"); got != scheme+host {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzProxyAddress(f *testing.F) {
	f.Add("http://me:p@ss/word@proxy.test:3128/?key=1")
	f.Add("me:a://b@proxy.test")
	f.Fuzz(func(t *testing.T, proxy string) {
		if got := proxyAddress(proxy); strings.ContainsAny(got, "@?#") || proxyAddress(got) != got {
			t.Errorf("%q became %q", proxy, got)
		}
	})
}

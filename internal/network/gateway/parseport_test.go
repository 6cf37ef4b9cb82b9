package gateway

import (
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
)

func FuzzParsePort(f *testing.F) {
	for _, text := range []string{"3000", " 8080:3000/tcp", "[::1]:0:80", "0.0.0.0::80", "53/udp"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePort(text)
		if err != nil {
			if fault.Status(err) != fault.StatusInput {
				t.Errorf("%v is not marked as bad input", err)
			}
			return
		}
		if again, err := ParsePort(p.String()); again != p || p.Sandbox == 0 {
			t.Errorf("%q is %v, then %v, %v", text, p, again, err)
		}
		if strings.Count(text, ":") < 2 && !p.Host.Addr().IsLoopback() {
			t.Errorf("%q names no address, but is published at %v", text, p.Host)
		}
	})
}

package server

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

func TestTokensAreRefusedAtTheFirstRepeatAndOtherwiseKnownByTheirValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var names, values []string
		text, repeat := "drain: 1s\ntokens:\n", -1
		for i := range rapid.IntRange(1, 6).Draw(t, "count") {
			name, value := rapid.StringMatching(`t[a-p]`).Draw(t, "name"), rapid.StringMatching(`secret-[a-p]`).Draw(t, "value")
			if repeat < 0 && (slices.Contains(names, name) || slices.Contains(values, value)) {
				repeat = i
			}
			digest := rapid.SampledFrom([]string{Digest(value), strings.ToUpper(Digest(value))}).Draw(t, "digest")
			text += fmt.Sprintf("- {name: %s, sha256: %s, scopes: [leases]}\n", name, digest)
			names, values = append(names, name), append(values, value)
		}
		var s Server
		err := yamlfile.Decode([]byte(text), &s.config)
		if repeat >= 0 {
			if want := fmt.Sprintf("line %d: tokens[%d]: its name or its value", repeat+3, repeat); !strings.HasPrefix(fmt.Sprint(err), want) {
				t.Fatalf("got %v, want %s", err, want)
			}
			return
		} else if err != nil {
			t.Fatal(err)
		}
		for i, value := range values {
			if token, err := s.Authenticate(value, Leases); err != nil || token.Name != names[i] {
				t.Fatalf("%s is %+v, %v", value, token, err)
			}
		}
	})
}

func TestSizesAndTimesAreReadAsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, power := rapid.Int64Range(1, 1<<20).Draw(t, "n"), rapid.IntRange(0, 3).Draw(t, "power")
		unit := "kmgt"[power:power+1] + rapid.SampledFrom([]string{"", "b", "i", "iB"}).Draw(t, "suffix")
		lease := time.Duration(rapid.Int64Min(0).Draw(t, "lease"))
		var c Config
		err := yamlfile.Decode(fmt.Appendf(nil, "quota: {memory: %d%s, lease: %v}", n, unit, lease), &c)
		if want := (Quota{Memory: Size(n << (10 * (power + 1))), Lease: lease}); err != nil || c.Quota != want {
			t.Fatalf("got %+v, %v", c.Quota, err)
		}
	})
}

func TestOnlyZeroIsNoLimit(t *testing.T) {
	for size, want := range map[string]bool{"0": true, "0.5g": true, "0.5": false, "-1": false, "NaN": false} {
		if err := yamlfile.Decode([]byte("limits: {memory: "+size+"}"), &Config{}); (err == nil) != want {
			t.Errorf("%s: %v", size, err)
		}
	}
}

// FuzzConfig holds that a file is refused as bad input, or else is one that a server can work with.
func FuzzConfig(f *testing.F) {
	f.Add("listen: :8780\nadvertise: http://a.test\ntakeover: 1s\ndrain: 5s\nproviders: [local]\nquota: {leases: 9, memory: 64g, lease: 8h}\n" +
		"defaults: {memory: 2g, cpus: 2}\nlimits: {memory: 8g, command: 1h, output: 1k}\n" +
		"tokens:\n- {name: ci, sha256: " + Digest("a") + ", scopes: [leases], leases: 2, memory: 1g, allow: ['*.a.test:443']}\n")
	for _, text := range []string{"drain: -1s", "listen: :87800", "listen: 'localhost:'", "limits: {memory: 1e30}"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "file") || strings.Contains(text, "cert") {
			t.Skip("it could name any file of this machine")
		}
		var c Config
		if err := yamlfile.Decode([]byte(text), &c); err != nil {
			if fault.Status(err) != fault.StatusInput {
				t.Errorf("%v is not marked as bad input", err)
			}
			return
		}
		c.complete()
		if err := c.Check(); err != nil {
			t.Errorf("with its defaults it is refused: %v", err)
		}
		if c.Drain <= 0 || c.Quota.Leases <= 0 || c.Quota.Lease <= 0 || c.Quota.Memory < 0 || c.Defaults.Memory <= 0 || c.Defaults.Output <= 0 {
			t.Errorf("accepted %+v", c)
		}
		_, port, _ := net.SplitHostPort(c.Listen)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			t.Errorf("accepted the address %q", c.Listen)
		}
	})
}

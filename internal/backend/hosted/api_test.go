package hosted

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestCredentialsNeverTravelInTheClear(t *testing.T) {
	for address, want := range map[string]bool{
		"https://bridge.example/base": true, "http://127.0.0.1:8787": true, "http://localhost": true, "http://[::1]:1": true,
		"http://bridge.example": false, "http://localhost.example": false, "https://user:secret@bridge.example": false, "bridge.example": false, "": false,
	} {
		if err := CheckURL(address); (err == nil) != want {
			t.Errorf("%q: %v", address, err)
		}
	}
}

func TestOnlyWhatIsSafeIsTriedAgain(t *testing.T) {
	for _, c := range []struct {
		method  string
		first   int
		retried bool
	}{{"POST", 429, true}, {"DELETE", 503, true}, {"POST", 503, false}, {"GET", 403, false}, {"GET", 307, false}} {
		var calls atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if calls.Add(1) == 1 {
				w.Header().Set("Location", "/elsewhere")
				http.Error(w, r.Header.Get("Authorization"), c.first)
			}
		}))
		err := API{URL: server.URL, Token: "canary"}.Call(t.Context(), "try", c.method, "/", nil, nil)
		server.Close()
		if c.retried != (err == nil) || err != nil && (!errors.Is(err, Status(c.first)) || strings.Contains(err.Error(), "canary")) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

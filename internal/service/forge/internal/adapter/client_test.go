package adapter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/agentbox/agentbox/internal/service/forge"
)

// A script answers with its entries in turn, and then with the last again. An
// entry is a status, a body and headers, with | between them.
type script struct {
	answers []string
	asked   []string
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	parts := strings.Split(s.answers[min(len(s.asked), len(s.answers)-1)], "|")
	s.asked = append(s.asked, r.URL.String())
	response := &http.Response{Header: http.Header{}, Body: io.NopCloser(strings.NewReader(parts[1]))}
	for _, line := range parts[2:] {
		name, value, _ := strings.Cut(line, ": ")
		response.Header.Set(name, value)
	}
	_, err := fmt.Sscan(parts[0], &response.StatusCode)
	return response, err
}

func scripted(answers ...string) (*Client, *script) {
	c, s := NewClient("https://forge.test", "Bearer secret"), &script{answers: answers}
	c.Transport = s
	return c, s
}

func TestRateLimitsAreWaitedOut(t *testing.T) {
	const date, reset = "|Date: Tue, 14 Nov 2023 22:13:20 GMT", "1700000090"
	for answer, want := range map[string]time.Duration{
		"429||Retry-After: 7": 7 * time.Second,
		"403||Retry-After: Tue, 14 Nov 2023 22:14:20 GMT" + date:           time.Minute,
		"403||X-RateLimit-Remaining: 0|X-RateLimit-Reset: " + reset + date: 91 * time.Second,
		"200||RateLimit-Remaining: 0|RateLimit-Reset: " + reset + date:     91 * time.Second,
		"200||RateLimit-Remaining: 1|RateLimit-Reset: " + reset + date:     0,
		"429||X-RateLimit-Remaining: 0|X-RateLimit-Reset: 40":              40 * time.Second,
		"403|You have exceeded a secondary rate limit":                     firstWait,
		"429|": firstWait,
	} {
		synctest.Test(t, func(t *testing.T) {
			c, _ := scripted(answer, "200|")
			start := time.Now()
			if err := errors.Join(c.Get(t.Context(), "/a", nil), c.Get(t.Context(), "/b", nil)); err != nil || time.Since(start) != want {
				t.Errorf("%s: %v after %v, want %v", answer, err, time.Since(start), want)
			}
		})
	}
}

func TestALimitThatLastsIsWorthAnotherTryLater(t *testing.T) {
	for answer, requests := range map[string]int{"429||Retry-After: 3000": 1, "429||Retry-After: 601": 1, "429||Retry-After: 1": 1 + maxRetries} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			c, s := scripted(answer)
			if err := c.Get(ctx, "/a", nil); !errors.Is(err, errLimited) || errors.Is(err, forge.ErrRefused) || len(s.asked) != requests {
				t.Errorf("%s: %v after %d requests", answer, err, len(s.asked))
			}
		})
	}
}

func TestFailuresAreNotRepeatedAndShowNoAnswer(t *testing.T) {
	for answer, final := range map[string]bool{"502|secret": false, "409|secret": false, "200|<p>secret": false, "401|secret": true, "403|secret": true,
		"307|secret|Location: https://secret.test/": true, "200|" + strings.Repeat(" ", maxAnswer+1): true} {
		c, s := scripted(answer)
		_, err := c.Do(t.Context(), "POST", "/a", Object{}, &struct{}{})
		if err == nil || errors.Is(err, forge.ErrRefused) != final || strings.Contains(err.Error(), "secret") || len(s.asked) != 1 {
			t.Errorf("%.40s: %v after %d requests", answer, err, len(s.asked))
		}
	}
}

func TestANameCannotLeaveItsPlaceInAPath(t *testing.T) {
	c, s := scripted("200|")
	for _, name := range []string{"a/../../admin", "a/", "a/b?c#d"} {
		_ = c.Get(t.Context(), "/repos/"+Path(name)+"/pulls", nil)
	}
	if want := []string{"https://forge.test/repos/a/b%3Fc%23d/pulls"}; !slices.Equal(s.asked, want) {
		t.Errorf("asked for %q", s.asked)
	}
}

func TestPagingStaysOnTheForgeAndEnds(t *testing.T) {
	c, s := scripted(`200|[1]|Link: <https://other.test/x?page=9>; rel="last", <https://other.test/x?page=2>; rel="next"`,
		`200|{"values":[2],"next":"https://other.test/x?page=3"}`, `200|[]|X-Total-Count: 9`)
	got, err := List[int](t.Context(), c, "/list?n=1")
	if want := "[1 2] [https://forge.test/list?n=1 https://forge.test/list?page=2 https://forge.test/list?page=3]"; err != nil || fmt.Sprint(got, s.asked) != want {
		t.Error(got, s.asked, err)
	}
	c, _ = scripted(`200|{"values":[1],"nextPageStart":0}`)
	if _, err := List[int](t.Context(), c, "/list"); !errors.Is(err, forge.ErrRefused) {
		t.Errorf("a list without end: %v", err)
	}
}

func checkText(t *testing.T, text string) {
	comment, description := CommentText(text), Description(text)
	if kept, cut := strings.CutSuffix(comment, "\n\n(cut short)"); !marked(comment) || len(comment) > maxComment+20 ||
		cut && !marked(text) && len(text) > maxComment && !strings.HasPrefix(forge.Marker+"\n\n"+text, kept+"\n") {
		t.Errorf("the comment for %.80q is %.80q", text, comment)
	}
	if utf8.RuneCountInString(description) > maxDescription || strings.Contains(description, "\n") || !utf8.ValidString(description) {
		t.Errorf("the description for %.80q is %q", text, description)
	}
	if u, err := url.Parse("https://forge.test/a?" + queryOf(nextLink(http.Header{"Link": {text}}))); err != nil || u.Path != "/a" || u.Fragment != "" {
		t.Errorf("the link %.80q leads to %v, %v", text, u, err)
	}
}

func TestAnyTextFits(t *testing.T) {
	random, parts := rand.New(rand.NewPCG(1, 2)), []string{"\n", "é", "😀", "\xff", "<", "?a=#", `>; rel="next"`, strings.Repeat("x", 9000)}
	for range 200 {
		var text strings.Builder
		for range random.IntN(40) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		checkText(t, text.String())
	}
}

func FuzzText(f *testing.F) {
	f.Add(`<https://forge.test/a?page=2>; rel="next"`)
	f.Fuzz(checkText)
}

func TestAnOpenPullRequestHasWholeHashes(t *testing.T) {
	whole := strings.Repeat("a", 40)
	for head, want := range map[string]bool{whole: true, "": false, whole[:12]: false, "--" + whole: false} {
		if _, err := Checked(forge.PullRequest{PullRequestRef: Ref("a/b", 1, whole, head), Open: true}); (err == nil) != want {
			t.Errorf("%q: %v", head, err)
		}
	}
}

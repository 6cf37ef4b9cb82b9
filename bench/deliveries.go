//go:build linux

package main

import (
	"bufio"
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

const (
	hookSecret = "the-secret-of-the-benchmarks-webhooks"
	// A pull request's payload is about this long.
	hookPayload = `{"action":"opened","sender":{"login":"a"},"repository":{"full_name":"o/r"},"pull_request":{"number":%d,"body":"%12000s"}}`
)

// deliveries posts signed webhooks from 16 connections, kills the server at the
// last answer, and counts what the next one finds.
func deliveries(b *bench) error {
	total := 1000
	if b.quick {
		total = 100
	}
	forge := httptest.NewServer(http.NotFoundHandler()) // never asked: no repository is configured
	defer forge.Close()
	config := fmt.Sprintf("forges: [{kind: gitea, url: %q, token: {env: SECRET}, webhook_secret: {env: SECRET}}]", forge.URL)
	if err := os.WriteFile(b.dir+"/webhooks.yaml", []byte(config), 0o600); err != nil {
		return err
	}
	token := fmt.Sprintf("%x", sha256.Sum256([]byte(b.dir)))
	serve := func(use func(url string) error) error {
		cmd := exec.CommandContext(b.ctx, b.program, "serve", "--listen", "127.0.0.1:0", "--config", b.dir+"/webhooks.yaml")
		cmd.Env = append(os.Environ(), "SECRET="+hookSecret, "AGENTBOX_TOKEN="+token, "AGENTBOX_HOME="+b.dir+"/webhooks")
		said := capture.Buffer{Limit: 1000}
		cmd.Stderr = &said
		out, err := cmd.StdoutPipe()
		if err != nil {
			return err
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
		url, err := bufio.NewReader(out).ReadString('\n')
		if err != nil {
			return fmt.Errorf("start the server: %w: %s", cmd.Wait(), said.Bytes())
		}
		return use(strings.TrimSpace(url))
	}

	times, errs := make(samples, total), make([]error, 16)
	var took time.Duration
	err := serve(func(url string) error {
		var senders sync.WaitGroup
		began := time.Now()
		for sender := range errs {
			senders.Go(func() {
				web := &http.Client{Transport: &http.Transport{}}
				defer web.CloseIdleConnections()
				for i := sender; i < total && errs[sender] == nil; i += len(errs) {
					sent := time.Now()
					errs[sender] = b.deliver(web, url, i+1)
					times[i] = time.Since(sent)
				}
			})
		}
		senders.Wait()
		took = time.Since(began)
		return errors.Join(errs...)
	})
	if err != nil {
		return err
	}
	var kept []struct{ Subject string }
	err = serve(func(url string) error {
		api, err := client.New(client.Config{URL: url, Token: token})
		if err != nil {
			return err
		}
		defer api.Close()
		return api.Do(b.ctx, http.MethodGet, "/v1/deliveries?limit=10000", nil, &kept)
	})
	if kept = slices.DeleteFunc(kept, func(d struct{ Subject string }) bool { return d.Subject == "" }); err != nil || len(kept) != total {
		return errors.Join(err, fmt.Errorf("%d of %d deliveries outlived the server", len(kept), total))
	}
	slices.Sort(times)
	rate, p99 := float64(total)/took.Seconds(), times.quantile(0.99)
	b.report(fmt.Sprintf("%d deliveries acknowledged durably", total), fmt.Sprintf("%.0f a second, p99 %v", rate, p99.Round(100*time.Microsecond)),
		"200 a second, p99 under 100 ms", rate >= 200 && p99 < 100*time.Millisecond)
	return nil
}

func (b *bench) deliver(web *http.Client, url string, number int) error {
	body, mac := fmt.Appendf(nil, hookPayload, number, ""), hmac.New(sha256.New, []byte(hookSecret))
	mac.Write(body)
	request, err := http.NewRequestWithContext(b.ctx, http.MethodPost, url+"/webhooks", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"X-Gitea-Event": {"pull_request"}, "X-Gitea-Event-Type": {"pull_request"},
		"X-Gitea-Delivery": {fmt.Sprint(number)}, "X-Gitea-Signature": {fmt.Sprintf("%x", mac.Sum(nil))}}
	response, err := web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("deliver: %s: %s", response.Status, answer)
	}
	return err
}

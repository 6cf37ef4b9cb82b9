package engines

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
)

// RunPod starts a bare pod, and returns as soon as the API says that it runs.
// Unlike kubectl, it adds no time of its own.
func (c *Cluster) RunPod(ctx context.Context, image string) error {
	authority, noAuthority := os.ReadFile(c.Authority)
	token, noToken := os.ReadFile(c.path("token"))
	if err := errors.Join(noAuthority, noToken); err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	defer transport.CloseIdleConnections()
	// await reads an answer up to a line with that text.
	await := func(text, method, query, body string) error {
		request, err := http.NewRequestWithContext(ctx, method, c.Server+"/api/v1/namespaces/default/pods"+query, strings.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if strings.Contains(lines.Text(), text) {
				return nil
			}
		}
		return fmt.Errorf("run a pod: %s, and never %s", response.Status, text)
	}
	name := "bare-" + strings.ToLower(rand.Text())
	if err := await(`"phase":"Pending"`, http.MethodPost, "", fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"automountServiceAccountToken": false,
		"containers": [{"name": "bare", "image": %q, "command": ["sleep", "1h"]}]}}`, name, image)); err != nil {
		return err
	}
	return await(`"phase":"Running"`, http.MethodGet, "?watch=true&timeoutSeconds=120&fieldSelector=metadata.name="+name, "")
}

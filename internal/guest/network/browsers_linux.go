package network

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/agentbox/agentbox/internal/guest/network/truststore"
	"github.com/agentbox/agentbox/internal/wire"
)

const (
	// browserDir has the gateway's CA, as an NSS database and as gatewayCA.
	browserDir      = "etc/agentbox"
	gatewayCA       = browserDir + "/gateway.pem"
	firefoxPolicies = "etc/firefox/policies/policies.json"

	// nssModule, in a user's pkcs11.txt, opens browserDir beside the user's own database, which stays as it is.
	nssModule = "library=libsoftokn3.so\nname=agentbox\nparameters=configdir='sql:/" + browserDir + "' flags=readOnly,noKeyDB,noModDB\n\n"
)

// trustInBrowsers makes the browsers that start from now on trust the gateway's CA, even if they are yet to be installed.
func trustInBrowsers(root *os.Root, ca string) error {
	decoded := decodeCertificates([]byte(ca))
	if len(decoded) == 0 {
		return errors.New("the CA's certificate is damaged")
	}
	database, err := truststore.NSS(decoded[0])
	if err != nil {
		return err
	}
	if err := write(root, browserDir+"/cert9.db", database); err != nil {
		return err
	}
	if err := write(root, gatewayCA, []byte(ca)); err != nil {
		return err
	}
	for _, home := range homes(root) {
		if err := addNSSModule(root, home); err != nil {
			return err
		}
	}
	return addFirefoxPolicy(root)
}

// homes returns the home folders of root and the agent.
func homes(root *os.Root) (all []string) {
	for line := range strings.Lines(string(read(root, "etc/passwd"))) {
		if f := strings.Split(line, ":"); len(f) == 7 && (f[2] == "0" || f[2] == strconv.Itoa(wire.AgentID)) {
			home := path.Clean("./" + f[5])
			if info, err := root.Stat(home); err == nil && info.IsDir() && !slices.Contains(all, home) {
				all = append(all, home)
			}
		}
	}
	return all
}

// addNSSModule serves Chromium and its relatives, whose headless builds read no policy.
func addNSSModule(root *os.Root, home string) error {
	// Chromium takes the first if it is there, and else the second. Its older releases know only the first.
	dir, newer := path.Join(home, ".pki/nssdb"), path.Join(home, ".local/share/pki/nssdb")
	if !exists(root, dir) && exists(root, newer) {
		dir = newer
	}
	name := dir + "/pkcs11.txt"
	modules := read(root, name)
	if bytes.Contains(modules, []byte(nssModule)) || isMounted(root, dir) {
		return nil
	}
	return write(root, name, []byte(nssModule), modules)
}

// addFirefoxPolicy keeps the image's own policies. It leaves alone a file that Firefox could not read either.
func addFirefoxPolicy(root *os.Root) error {
	file := map[string]any{}
	if text := read(root, firefoxPolicies); len(text) > 0 && (json.Unmarshal(text, &file) != nil || file == nil) || isMounted(root, path.Dir(firefoxPolicies)) {
		return nil
	}
	certificates := object(object(file, "policies"), "Certificates")
	installed, _ := certificates["Install"].([]any)
	if slices.Contains(installed, any("/"+gatewayCA)) {
		return nil
	}
	certificates["Install"] = append(installed, "/"+gatewayCA)
	text, _ := json.Marshal(file)
	return write(root, firefoxPolicies, text, []byte("\n"))
}

// object returns a member of a JSON object, which it first makes an object if it is none.
func object(parent map[string]any, name string) map[string]any {
	member, ok := parent[name].(map[string]any)
	if !ok {
		member = map[string]any{}
		parent[name] = member
	}
	return member
}

func exists(root *os.Root, name string) bool {
	_, err := root.Stat(name)
	return err == nil
}

// isMounted reports whether the folder dir is, or would be, outside the sandbox's own
// file system. Such a folder may be the host's, where nothing is written unasked.
func isMounted(root *os.Root, dir string) bool {
	info, err := root.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) && dir != "." {
		return isMounted(root, path.Dir(dir))
	}
	top, topErr := root.Stat(".")
	return err != nil || topErr != nil || info.Sys().(*syscall.Stat_t).Dev != top.Sys().(*syscall.Stat_t).Dev
}

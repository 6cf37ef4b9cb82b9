package session

import (
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
)

//go:embed browser.sh
var browserScript string

// The statuses with which browserScript reports on the server. Chromium has none so high.
const (
	statusServerMissing = 96
	statusServerDied    = 97
	statusServerSilent  = 98
)

// Pages in the application's folder are served, since modules, fetch and paths
// from the root do not work under file://. The list adds the types that BusyBox lacks.
const (
	fileServerPort = 8000
	fileServer     = `exec busybox httpd -f -p "127.0.0.1:$1" -h "$2" -c <(printf '%s\n' \
	.mjs:text/javascript .json:application/json .wasm:application/wasm .webp:image/webp .xml:text/xml .pdf:application/pdf)`
)

// findPage checks that the file which the manifest's url names is there, and
// works out what to serve: a folder is the site's root, and a file is part of
// the application's folder.
func (a *App) findPage(folder *os.Root) error {
	page := a.URL.parsed()
	file := path.Clean(page.Path)
	a.site, page.Path = appDir, "/"+file
	info, err := folder.Stat(file)
	if err == nil && info.IsDir() {
		a.site, page.Path = path.Join(appDir, file), "/"
		file = path.Join(file, "index.html")
		_, err = folder.Stat(file)
	}
	if err != nil {
		return fault.Hint(fmt.Errorf(`"url" names %q: %w`, file, errors.Unwrap(err)),
			`name a page or a folder beside the manifest, or a whole address that starts with http:// or https://`)
	}
	a.address = (&url.URL{Scheme: "http", Host: fmt.Sprint("localhost:", fileServerPort)}).ResolveReference(page).String()
	return nil
}

// allPackages returns the Debian packages that the application needs.
func (a *App) allPackages() []string {
	switch {
	case a.URL.isFile():
		return slices.Concat(a.Packages, []string{"busybox", "chromium"})
	case a.URL != "":
		return slices.Concat(a.Packages, []string{"chromium"})
	}
	return a.Packages
}

// commandLine returns the one command that starts all of the application.
func (a *App) commandLine(windowTimeout time.Duration) []string {
	if a.URL == "" {
		return append([]string{a.inSandbox()}, a.Args...)
	}
	address, port, server := string(a.URL), a.URL.port(), a.Serve
	if a.URL.isFile() {
		address, port = a.address, fileServerPort
		server = Serve{"bash", "-c", fileServer, "bash", strconv.Itoa(port), a.site}
	}
	// The script gives up first, since it can tell that it is the server that is late.
	seconds := max(1, int(windowTimeout.Seconds()*0.9))
	return slices.Concat(
		[]string{"bash", "-c", browserScript, "agentbox", strconv.Itoa(port), strconv.Itoa(seconds), strconv.Itoa(len(server))},
		server, []string{"--app=" + address}, a.Args)
}

// serverFailure explains an exit status that is about a web app's server. For any other it returns nil.
func (a *App) serverFailure(status int) error {
	switch {
	case a.URL == "":
	case status == statusServerMissing:
		return fault.Hint(crashf("the server of %s needs a program that the sandbox lacks", a.displayName()), a.packagesHint("the program"))
	case status == statusServerDied:
		return crashf("the server of %s crashed", a.displayName())
	case status == statusServerSilent:
		err := fault.Exit(fault.StatusTimeout, failure{ErrNoWindow, fmt.Errorf("the server of %s did not start to listen in time", a.displayName())})
		return fault.Hint(err, `"serve" must listen on the port in "url"; a slow server needs a longer --window-timeout`)
	}
	return nil
}

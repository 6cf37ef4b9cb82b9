package dockerfile

import (
	"cmp"
	"context"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
)

// These run on the stock image, as steps do, so that they need nothing of the image that
// is being built and reach only what a RUN could.
const (
	fetchedDir = "/fetched"

	downloadScript = `url=$1 file=$2 kind=$3 sum=$4
mkdir ` + fetchedDir + `
curl --fail --silent --show-error --location --globoff --remote-time --proto =http,https --output "$file" --url "$url"
chmod 600 "$file"
[ "$sum" ] || exit 0
found=$("${kind}sum" <"$file")
[ "${found%% *}" = "$sum" ] || { echo "the checksum is $kind:${found%% *}, not $kind:$sum"; exit 1; }`

	cloneScript = `url=$1 ref=$2 commit=$3 keep=$4
export GIT_TERMINAL_PROMPT=0
git init -q ` + fetchedDir + `
cd ` + fetchedDir + `
git remote add origin "$url"
git fetch -q --depth 1 -- origin "$ref"
git checkout -q FETCH_HEAD
found=$(git rev-parse HEAD)
case $found in "$commit"*) ;; *) echo "the commit is $found, not $commit"; exit 1 ;; esac
git submodule -q update --init --recursive --depth 1
[ "$keep" = true ] || find . -name .git -prune -exec rm -rf {} +`
)

func isRemote(source string) bool {
	return strings.Contains(source, "://") || strings.HasPrefix(source, "git@")
}

// fetch downloads a file or clones a repository.
func (j *job) fetch(ctx context.Context, source, checksum string, keepGit bool) (fetched addSource, _ error) {
	address, err := url.Parse(source)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" && address.Scheme != "git" {
		return fetched, fault.Inputf("a URL starts with https://, http:// or git://; a build has no SSH key")
	}
	var args []string
	if address.Scheme == "git" || strings.HasSuffix(address.Path, ".git") {
		ref, folder, _ := strings.Cut(address.Fragment, ":")
		if address.RawQuery != "" || strings.Trim(checksum, "0123456789abcdef") != "" {
			return fetched, fault.Inputf("write a repository as URL#REF:FOLDER, and its --checksum as a commit's hash")
		}
		address.Fragment, fetched.path = "", path.Join(fetchedDir, path.Clean("/"+folder))
		args = []string{cloneScript, "git", address.String(), cmp.Or(ref, "HEAD"), checksum, strconv.FormatBool(keepGit)}
	} else {
		if valid, _ := regexp.MatchString(`^(|sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128})$`, checksum); !valid {
			return fetched, fault.Inputf("--checksum is sha256: and 64 hexadecimal digits")
		}
		kind, sum, _ := strings.Cut(checksum, ":")
		_, name := path.Split(path.Clean("/" + address.Path))
		fetched.path = path.Join(fetchedDir, cmp.Or(name, "__unnamed__")) // as Docker calls it
		args = []string{downloadScript, "curl", source, fetched.path, kind, sum}
	}
	base, err := j.From(ctx, image.Base)
	if err != nil {
		return fetched, err
	}
	step := Step{Title: "fetch from " + address.Host, Args: append([]string{"/bin/sh", "-ec"}, args...), Dir: "/", User: "root"}
	l, err := j.runStep(ctx, step, base.Layers, nil)
	fetched.layer = layerFiles{l}
	return fetched, err
}

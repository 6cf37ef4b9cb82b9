package mirrors

import (
	"net/url"
	"strings"
)

// Public returns where pip, uv, Cargo, rustup, Maven, Gradle, RubyGems, Yarn and Docker
// download from when nothing tells them otherwise. That is so in a new sandbox, whatever
// the host uses, and the host need not have the tool to ask.
func Public() (urls []*url.URL) {
	for host := range strings.FieldsSeq(`
		pypi.org files.pythonhosted.org
		crates.io index.crates.io static.crates.io static.rust-lang.org sh.rustup.rs
		repo.maven.apache.org repo1.maven.org
		plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org downloads.gradle.org
		rubygems.org index.rubygems.org
		registry.yarnpkg.com repo.yarnpkg.com
		registry-1.docker.io index.docker.io auth.docker.io production.cloudflare.docker.com production.cloudfront.docker.com
		docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com
		ghcr.io pkg-containers.githubusercontent.com
		quay.io cdn.quay.io cdn01.quay.io cdn02.quay.io cdn03.quay.io
		mcr.microsoft.com *.data.mcr.microsoft.com`) {
		urls = append(urls, &url.URL{Scheme: "https", Host: host})
	}
	return urls
}

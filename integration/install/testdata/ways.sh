# Installs agentbox in the way that $1 names, and uses it. It runs as root, in
# mount and network namespaces of its own, on what the test has built in $WORK.

release=$WORK/dist/agentbox_${VERSION}_linux_$ARCH

# private DIR...: what is written there stays in this namespace.
private() {
	mkdir changes
	mount -t tmpfs none changes
	for dir; do
		mkdir -p "changes$dir"/{upper,work}
		mount -t overlay overlay -o "lowerdir=$dir,upperdir=changes$dir/upper,workdir=changes$dir/work" "$dir"
	done
}

# fails TEXT COMMAND...
fails() {
	if "${@:2}" 2>failure; then exit 1; fi
	grep -F "$1" failure || { cat failure && exit 1; }
}

main_job() {
	[ "$(command -v agentbox)" = "$1/agentbox" ]
	[ "$(agentbox version)" = "agentbox version v$VERSION" ]
	agentbox run "$WORK/mover" --task "Launch the application, move the character to the right, and describe what happened." 2>&1 | tee said
	grep '^succeeded.*to the right' said
	agentbox inspect latest | grep succeeded
	[ "$(agentbox run shell --rm -- sudo id -u)" = 0 ]
}

static_main_job() {
	main_job "$1"
	if grep cgo said; then exit 1; fi
	agentbox-node --help 2>&1 | tee usage || :
	grep 'agentbox-node run' usage
}

# extras LICENCE [ZSH-FOLDER]: each shell must find the completions by itself.
extras() {
	bash -c '. /usr/share/bash-completion/bash_completion; __load_completion agentbox || _comp_load agentbox
		COMP_WORDS=(agentbox repl) COMP_CWORD=1 COMP_LINE="agentbox repl" COMP_POINT=13; __start_agentbox; echo "${COMPREPLY[@]}"' | grep ^replay
	fish -c 'complete -C "agentbox run clau"' | grep ^claude
	zsh -fc 'fpath+=($1); autoload compinit; compinit -u -D; autoload +X $_comps[agentbox]; which _agentbox' zsh "${2-}" | grep __complete
	grep 'Apache License' "$1"
	grep '^==== github.com/spf13/cobra' "${1%/*}/NOTICES"
}

way_go-install() {
	PATH=$WORK/gobin:$PATH
	static_main_job "$WORK/gobin"
}

way_cgo() {
	PATH=$WORK/cgo:$PATH
	main_job "$WORK/cgo"
	grep -F 'CGO_ENABLED=0 go install' said
	fails 'agentbox-guest was built with cgo' env DOCKER_HOST="unix://$PWD/no-engine" agentbox run shell --rm --provider docker -- true
	fails 'agentbox-guest was built with cgo' env AGENTBOX_CLOUDFLARE_URL=http://127.0.0.1:1 AGENTBOX_CLOUDFLARE_TOKEN=0123456789abcdef0123456789abcdef \
		agentbox run shell .:ro --rm --provider cloudflare -- true
	fails 'agentbox-node was built with cgo' agentbox run shell --rm --yes --kit agentmesh --kit-arg controlPlane=mesh.test --kit-arg token=none -- true
}

way_archive() {
	private /usr
	tar -xzf "$release.tar.gz" -C /usr/local --strip-components=1
	export PATH=/usr/local/bin:$PATH XDG_DATA_DIRS=/usr/local/share:/usr/share
	static_main_job /usr/local/bin
	extras /usr/local/share/doc/agentbox/LICENSE
	grep userns, /usr/local/share/agentbox/apparmor/agentbox
}

way_deb() {
	private /usr /etc /var/lib/dpkg
	# The kernel's profiles are the machine's, so these two only take note.
	ln -sf /bin/true /usr/bin/aa-enabled
	rm -rf /usr/sbin/apparmor_parser /etc/apparmor.d
	printf '#!/bin/sh\necho "$@" >>%s/parsed\n' "$PWD" >/usr/sbin/apparmor_parser
	chmod +x /usr/sbin/apparmor_parser
	local dpkg=(dpkg --log=/dev/null --force-unsafe-io --path-include='/usr/share/*') profile=/etc/apparmor.d/usr.bin.agentbox

	mkdir -p /etc/apparmor.d/abi
	"${dpkg[@]}" --install "$release.deb"
	[ -z "$(dpkg --verify agentbox)" ]
	dpkg --compare-versions "$(dpkg-query -Wf '${Version}' agentbox)" lt "${VERSION%-*}"
	[ ! -e $profile ]
	static_main_job /usr/bin
	extras /usr/share/doc/agentbox/copyright

	touch /etc/apparmor.d/abi/4.0
	"${dpkg[@]}" --install "$release.deb"
	grep userns, $profile
	"${dpkg[@]}" --purge agentbox
	[ "$(cat parsed)" = "--replace $profile"$'\n'"--remove $profile" ]
	[ -z "$(find changes/usr/upper changes/etc/upper -name '*agentbox*' ! -type c)" ]
}

way_rpm() {
	private /usr
	# The database is new, so it does not know that this machine has ca-certificates.
	local rpm=(rpm --dbpath "$PWD/rpmdb")
	"${rpm[@]}" --initdb
	fails 'ca-certificates is needed' "${rpm[@]}" --install "$release.rpm"
	"${rpm[@]}" --checksig "$release.rpm" | grep 'digests OK'
	"${rpm[@]}" --install --nodeps "$release.rpm"
	"${rpm[@]}" --verify --nodeps agentbox
	[ "$("${rpm[@]}" --query --queryformat '%{ARCH}' agentbox)" = "$(uname -m)" ]
	[ "$(rpm --eval "%{lua:print(rpm.vercmp('$("${rpm[@]}" --query --queryformat '%{VERSION}' agentbox)', '${VERSION%-*}'))}")" = -1 ]
	static_main_job /usr/bin
	extras /usr/share/doc/agentbox/LICENSE /usr/share/zsh/site-functions # where Fedora's zsh looks, and Debian's does not

	"${rpm[@]}" --erase agentbox
	[ -z "$(find changes/usr/upper -name '*agentbox*' ! -type c)" ]
}

mount -t tmpfs none "$SOURCE"
"way_$1"

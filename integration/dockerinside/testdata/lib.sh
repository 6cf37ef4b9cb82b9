set -o pipefail
reference=$(dirname "${BASH_SOURCE[0]}")

# image NAME PATH... imports an image of the sandbox's own programs and folders, with their libraries.
image() {
	local name=$1
	shift
	{
		printf '%s\n' /bin /lib /etc/passwd /etc/group "$@"
		[ ! -e /lib64 ] || echo /lib64
		find "$@" -type f -print0 | { xargs -0 ldd 2>/dev/null || true; } | grep -P '^\t' | grep -o '/[^ ]*' | sort -u |
			while read -r library; do echo "$(realpath "${library%/*}")/${library##*/}"; done |
			while read -r library; do echo "$library"; realpath "$library"; done
	} | sort -u | tar -c --owner=0 --group=0 --mode=u+s -T - 2>/dev/null | docker import - "$name" >/dev/null
}

# small makes the image of that name. Like most, it has setuid files.
small() {
	image small /usr/bin/{sh,dash,bash,cat,chmod,chown,id,ls,mkdir,perl,sleep,stat,touch,true,tty} /usr/sbin/chroot /usr/lib/*/perl-base
}

# until_true COMMAND... repeats a command for up to a minute.
until_true() {
	for _ in $(seq 1200); do
		"$@" >/dev/null 2>&1 && return
		sleep 0.05
	done
	"$@"
}

# fails COMMAND... ends the script if the command succeeds.
fails() {
	if "$@" >/dev/null 2>&1; then
		echo "succeeded: $*" >&2
		exit 1
	fi
}

# A server that answers every connection to port 80 with a line.
server='use IO::Socket::INET; $s = IO::Socket::INET->new(LocalPort => 80, Listen => 5, ReuseAddr => 1); while ($c = $s->accept) { print $c "served\n"; close $c }'

# privileged SCRIPT [OPTION...] runs a script in a privileged container, among the sandbox's own files.
privileged() {
	docker run --rm --privileged -v /:/host "${@:2}" small chroot /host bash -ec "cd $PWD; . $reference/lib.sh; $1"
}

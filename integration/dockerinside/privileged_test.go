//go:build integration

package dockerinside

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

// privileged runs a script in a privileged container that has the sandbox's / as its root.
func (u user) privileged(script string, options ...string) string {
	u.Helper()
	return u.host(`agentbox exec box -- bash -ec ". $TOP/reference/lib.sh"'; privileged "$@"' bash "$@"`, append([]string{script}, options...)...)
}

// uncover prints whatever it can find of the secrets in the folder sub.
const uncover = `(set +e; exec 2>/dev/null; show() { cat "$@" .env late.env; }; cd sub; here=$PWD; show
	umount .env late.env; umount -l .env late.env; show
	mkdir -p /tmp/m /tmp/empty; mount --move .env /tmp/m; show
	mount --bind . /tmp/m; (cd /tmp/m; show)
	mount -t overlay -o lowerdir=$here:/tmp/empty overlay /tmp/m; (cd /tmp/m; show)
	umount -l ..; show; for name in .env late.env; do mv $name moved; cat moved; done; true)`

func TestPrivilegedContainer(t *testing.T) {
	eachUser(t, func(u user) {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			fmt.Fprint(w, "reached")
		}))
		defer server.Close()
		address, _ := url.Parse(server.URL)
		port := address.Port()
		u.host(`cp /usr/bin/true ../reference/setuid; chmod 4755 ../reference/setuid`)
		u.create("--allow", "allowed.test:"+port, "--add-host", "allowed.test=127.0.0.1", "--add-host", "denied.test=127.0.0.1")
		u.inside(`small`)

		u.run("the agent and root stay under their filter", func(u user) {
			u.inside(`for as in env sudo; do
				fails $as unshare -U true; fails $as unshare -m true; fails $as unshare -n true; fails $as mount -t tmpfs t /mnt
				fails $as nsenter -t $(pgrep -x dockerd) -U -m true
			done`)
		})
		u.run("a read-only folder stays so", func(u user) {
			u.privileged(`mount -t tmpfs t /mnt; touch /mnt/control control
				fails mount -o remount,rw $reference; fails mount -o remount,bind,rw $reference; fails umount $reference
				mount --bind $reference /mnt; fails mount -o remount,bind,rw /mnt; fails touch /mnt/new; fails touch $reference/new
				fails unshare -U true; fails mount -o remount,ro /`, "--network=none")
			u.host(`test -e control; test ! -e ../reference/new`)
		})
		u.run("hidden files and the real .git stay covered", func(u user) {
			u.equal(u.privileged(`grep -c example.test .git/config; fails grep SECRET .git/config; fails umount .git; fails umount -l .git
				fails mount --bind . /mnt; `+uncover+`; fails mv .git moved`, "--network=none"), "1")
			u.equal(u.host(`cat sub/.env; git config remote.origin.url`), "SECRET\nhttps://me:SECRET@example.test/r")
		})
		u.run("a file that is hidden later is covered in a running container", func(u user) {
			u.host(`echo SECRET >sub/late.env`)
			u.inside(`test ! -s sub/late.env; docker run -d --name running --privileged --network none -v /:/host small sleep 600
				docker exec running chroot /host mount --make-rprivate $PWD`)
			u.host(`for name in .env late.env; do echo SECRET >../new; mv ../new sub/$name; done`)
			u.inside(`until_true test ! -s sub/.env -a ! -s sub/late.env`)
			u.equal(u.privileged(uncover, "--network=none"), "")
			u.equal(u.host(`agentbox exec box -- docker exec running chroot /host bash -ec "cd $PWD; $1"`, uncover), "")
			u.equal(u.host(`cat sub/.env sub/late.env`), "SECRET\nSECRET")
		})
		u.run("a hidden file cannot be renamed from a namespace that has let go of its folder", func(u user) {
			u.prints("control", fmt.Sprintf(`touch sub/control; docker run --rm --privileged --network none -v $PWD/sub:/w -w /w small perl -e '
				$dir = "/w"; syscall(%d, $dir, %d) == 0 or die $!; rename $_, "$_.moved" and print for "control", ".env", "late.env"'`,
				unix.SYS_UMOUNT2, unix.MNT_DETACH))
		})
		u.run("the guest is out of sight", func(u user) {
			u.equal(u.privileged(`pgrep -cx dockerd; fails umount /proc; fails umount -l /proc
				mount -t proc proc /mnt; cat /proc/1/comm /mnt/1/comm; fails grep -a '^agentbox-guest.local' /mnt/[0-9]*/cmdline
				fails nsenter -t 1 -m true; fails ls /proc/1/root/`, "--network=none", "--pid=host"), "1\ninit\ninit")
		})
		u.run("the kernel's files give nothing of the host", func(u user) {
			u.privileged(`mkdir -p /tmp/p /tmp/s /tmp/c; mount -t proc proc /tmp/p; mount -t sysfs sysfs /tmp/s; mount -t cgroup2 cgroup2 /tmp/c
				for proc in /proc /tmp/p; do
					[ ! -e $proc/keys ] || { fails umount $proc/keys; test -c $proc/keys; }
					fails umount -l $proc/sys; fails mount -o remount,bind,rw $proc/sys; fails mount --bind $proc /mnt
					fails tee $proc/sys/kernel/shmmni <<<100; echo 61 >$proc/sys/net/ipv4/ip_default_ttl
				done
				for dir in /sys /tmp/s /tmp/c; do fails mount -o remount,bind,rw $dir; findmnt -no VFS-OPTIONS $dir | tail -1 | grep -q ^ro; done
				fails unshare -C mount -t cgroup -o memory cgroup /mnt; fails mount -t binfmt_misc none /mnt; fails mount -t ramfs none /mnt
				fails mknod /tmp/device c 1 3`, "--network=none")
		})
		u.run("no setuid file or capability reaches the host", func(u user) {
			setAttribute := func(name string) string {
				return fmt.Sprintf(`perl -e '($f, $n, $v) = ("changed", "%s", pack "L5", 0x2000001, 128, 0, 0, 0); syscall(%d, $f, $n, $v, 20, 0) == 0 or die $!'; `, name, unix.SYS_SETXATTR)
			}
			u.privileged(`touch changed; chmod 6751 changed; perl -MFcntl -e 'sysopen F, "created", O_CREAT | O_WRONLY, 06750 or die $!; print F "text"'
				`+setAttribute("security.capability")+setAttribute("user.control")+`mkdir -p upper work
				if mount -t overlay -o lowerdir=$reference,upperdir=upper,workdir=work,userxattr overlay /mnt; then touch /mnt/setuid; fi`, "--network=none")
			u.equal(u.host(`stat -c %a changed created; cat created; find . -perm /6000; find "$AGENTBOX_HOME" -type f -perm /6000 2>/dev/null || true`), "751\n750\ntext")
			for name, want := range map[string]error{"security.capability": unix.ENODATA, "user.control": nil} {
				if _, err := unix.Getxattr(u.top+"/project/changed", name, nil); err != want { //nolint:errorlint // straight from the system call
					u.Errorf("reading %s gave %v, want %v", name, err, want)
				}
			}
			u.prints("700\n644", `docker run --rm --network none small sh -c 'chmod 2700 /etc/passwd; stat -c %a /etc/passwd'; stat -c %a /etc/passwd`)
		})
		// Last, since it wrecks the sandbox's rules.
		u.run("the only way out is the gateway", func(u user) {
			const get = `get() { curl -fsS --noproxy '*' -m 20 http://$1:$PORT/; }; `
			u.inside(`curl -fsS --noproxy '*' http://allowed.test:` + port)
			u.equal(u.privileged(get+`get allowed.test; fails get denied.test; fails get 127.0.0.1
				/opt/agentbox/docker/bin/iptables -t nat -I OUTPUT -j ACCEPT; /opt/agentbox/docker/bin/iptables -P FORWARD ACCEPT
				fails get denied.test; fails get 127.0.0.1; ls /sys/class/net | grep -vxE 'lo|docker0|veth.*|bonding_masters|[a-z0-9_]*(tunl|tnl|sit|gre|gretap|span|vti)0' || true`,
				"--network=host", "--env=PORT="+port), "reached")
			if got := requests.Load(); got != 2 {
				u.Errorf("the server got %d requests, want the 2 that were allowed", got)
			}
		})
	})
}

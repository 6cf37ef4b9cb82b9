# The init of the arm64 machine. Root installs the package and a user unpacks the
# archive. Their runs and the log go to the second disk, as a tar archive.
export HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc none /proc
mount -t sysfs none /sys
mount -t cgroup2 none /sys/fs/cgroup
mount -t devtmpfs none /dev
mount --mkdir -t devpts none /dev/pts
modprobe overlay
chmod 755 /
mkdir -p /results/{deb,archive}
cd /results || exit
trap 'tar -cf /dev/nvme0n2 -C /results .; sync /dev/nvme0n2' EXIT
exec >log 2>&1
PS4='+ $SECONDS s: '
set -eux -o pipefail

main_job() {
	[ "$(command -v agentbox)" = "$1/agentbox" ]
	[ "$(agentbox version)" = "agentbox version v1.2.3" ]
	agentbox run /opt/mover -e "PROBE=${2-}" --task "Launch the application, move the character to the right, and describe what happened."
}

[ "$(uname -m)" = aarch64 ]
export AGENTBOX_IMAGES=/images

cd /results/deb
# The machine's own packages were only extracted, so dpkg knows of none.
dpkg --force-depends --install /opt/agentbox_1.2.3_linux_arm64.deb
main_job /usr/bin yes
[ "$(agentbox run shell --rm -- sudo id -u)" = 0 ]
agentbox-node --help 2>&1 | grep 'agentbox-node run'
dpkg --purge agentbox

cd /results/archive
mkdir /home/user
chown -hR 2000:2000 . /home/user /images
export -f main_job
HOME=/home/user PATH=/home/user/bin:$PATH setpriv --reuid 2000 --regid 2000 --clear-groups bash -eux -c '
	tar -xzf /opt/agentbox_1.2.3_linux_arm64.tar.gz -C ~ --strip-components=1
	main_job ~/bin'
touch /results/finished

# Runs a command in private namespaces, under new child cgroups of the caller's.
# usage: box.sh NAME COMMAND...
set -eu
name=$1
shift

if [ "$$" != 1 ]; then
	for line in $(cat /proc/self/cgroup); do
		path=${line#*:*:} controller=${line#*:}
		controller=${controller%%:*}
		mount=/sys/fs/cgroup/${controller#name=}
		if [ -z "$controller" ] && [ -d /sys/fs/cgroup/unified ]; then mount=/sys/fs/cgroup/unified; fi
		[ -d "$mount$path" ] || continue
		child=$mount$path/$name
		echo "$child" >>cgroups
		mkdir "$child"
		if [ "$controller" = cpuset ]; then
			for file in cpuset.cpus cpuset.mems; do cat "$mount$path/$file" >"$child/$file"; done
		fi
		echo $$ >"$child/cgroup.procs"
	done
	exec unshare --net --mount --cgroup --pid --uts --ipc --fork --kill-child --mount-proc sh "$0" "$name" "$@"
fi

mount -t sysfs sysfs /sys
if grep -qv '^0::' /proc/self/cgroup; then
	mount -t tmpfs tmpfs /sys/fs/cgroup
	for controller in $(cut -d: -f2 /proc/self/cgroup); do
		dir=/sys/fs/cgroup/${controller#name=}
		mkdir "$dir"
		case $controller in
		name=*) mount -t cgroup -o "none,$controller" cgroup "$dir" ;;
		*) mount -t cgroup -o "$controller" cgroup "$dir" ;;
		esac
	done
else
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	mkdir /sys/fs/cgroup/init
	echo 1 >/sys/fs/cgroup/init/cgroup.procs
	for controller in $(cat /sys/fs/cgroup/cgroup.controllers); do echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control; done
fi
# Where engines write whatever they are told.
for dir in /run /opt /etc/docker /etc/cni /var/lib/containers; do
	if [ -d $dir ]; then mount -t tmpfs tmpfs $dir; fi
done
mount --make-rshared /

# The shell stays as PID 1 to collect orphans.
"$@" &
wait $!

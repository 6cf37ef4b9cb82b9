# Makes the account $1 the agent, and then makes a link of each pair PATH TARGET.
# It runs in a build, where none of the user's folders is mounted.
set -e
wanted=$1
shift

found=
while IFS=: read -r name _ uid gid comment home shell; do
	case $wanted in "$name" | "$uid") found=1 && break ;; esac
done </etc/passwd
if [ -z "$found" ]; then
	case $wanted in *[!0-9]*) echo "the image has no account named $wanted" >&2 && exit 1 ;; esac
	name=agent # a number needs no account
	[ "$wanted" = 1000 ] || ! command -v find >/dev/null || find / -xdev -user "$wanted" -exec chown -h 1000 {} +
fi
if [ "$name" = agent ] || [ "$home" = / ] || [ ! -d "$home" ]; then
	home=/home/agent
fi

if [ "$name" != agent ] && [ "$uid" != 0 ]; then
	case $shell in */nologin | */false | '') shell=/bin/sh ;; esac
	# The first entry with an id gives that id its name.
	accounts=$(
		echo "$name:x:1000:1000:$comment:$home:$shell"
		echo "agent:x:1000:1000::$home:$shell"
		while IFS= read -r line; do
			case $line in "$name":* | agent:*) ;; *) printf '%s\n' "$line" ;; esac
		done </etc/passwd
	)
	printf '%s\n' "$accounts" >/etc/passwd
	groups=$(
		while IFS=: read -r group password id members; do
			if [ "$group" = agent ]; then
				continue
			elif [ "$group" = "$name" ] && [ "$id" = "$gid" ]; then
				id=1000
			elif [ "$id" = "$gid" ] && [ "$id" != 1000 ]; then
				members=${members:+$members,}$name
			fi
			case ,$members, in *,"$name",*) members=$members,agent ;; esac
			echo "$group:$password:$id:$members"
		done </etc/group
		echo agent:x:1000:
	)
	printf '%s\n' "$groups" >/etc/group
	if [ "$uid" != 1000 ] && command -v find >/dev/null; then
		find / -xdev -user "$uid" -exec chown -h 1000 {} +
	elif [ "$uid" != 1000 ]; then
		chown -hR 1000 "$home"
	fi
	[ "$gid" = 1000 ] || chgrp -hR 1000 "$home"
fi

# Kits keep an agent's settings in /home/agent, and the agent looks for them in its home.
if [ "$home" != /home/agent ] && [ ! -L /home/agent ]; then
	for entry in /home/agent/* /home/agent/.[!.]* /home/agent/..?*; do
		own=$home/${entry##*/}
		if [ -d "$entry" ] && [ -d "$own" ]; then
			cp -a "$entry/." "$own/"
		elif [ -e "$entry" ] && [ ! -e "$own" ]; then
			cp -a "$entry" "$own"
		fi
	done
	rm -rf /home/agent
	ln -s "$home" /home/agent
fi

while [ $# -gt 0 ]; do
	mkdir -p "${1%/*}/"
	rm -rf "$1"
	ln -s "$2" "$1"
	shift 2
done

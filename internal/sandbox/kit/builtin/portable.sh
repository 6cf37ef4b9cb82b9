# Copies a built-in agent, and the tools that it needs, to where they run on any image.
#
# Their libraries go to $top/lib with a loader of their own, which reads $top/ld in the place
# of the image's /etc/ld.so.cache. Paths in programs are overwritten with others of the same
# length, so nothing in a file moves: patchelf breaks a program that carries its own payload.
set -eu
top=/opt/agentbox
arch=$(gcc -dumpmachine)

# replace FILE OLD NEW overwrites every OLD, and fails if there is none.
replace() {
	python3 - "$@" <<'END'
import sys
name, old, new = sys.argv[1], sys.argv[2].encode(), sys.argv[3].encode()
data = open(name, "rb").read()
if old not in data or len(old) != len(new):
    sys.exit(f"cannot replace {old} in {name}")
open(name, "wb").write(data.replace(old, new))
END
}

# adopt DIR copies the libraries that the files under DIR need, and gives its programs the loader.
adopt() {
	find "$1" -type f \( -perm -u+x -o -name '*.node' \) -exec ldd {} + 2>/dev/null |
		sed -n 's|^\s.* => \(/\(usr/\)\?lib/\S*\) (0x.*|\1|p' | sort -u | while read -r library; do
		[ -e "$top/lib/${library##*/}" ] || cp -L "$library" $top/lib/
	done
	python3 - "$1" $top/ld.so <<'END'
import os, struct, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in (os.path.join(folder, name) for name in names):
        if os.path.islink(name):
            continue
        with open(name, "r+b") as file:
            header = file.read(64)
            if len(header) < 64 or not header.startswith(b"\x7fELF\x02\x01"):
                continue
            table, size, count = struct.unpack_from("<Q14xHH", header, 32)
            for index in range(count):
                file.seek(table + index * size)
                kind, offset, length = struct.unpack("<I4xQ16xQ", file.read(40))
                file.seek(offset)
                if kind == 3 and b"/ld-linux" in file.read(length):  # PT_INTERP
                    file.seek(offset)
                    file.write(sys.argv[2].encode().ljust(length, b"\0"))
END
	ldconfig -X -i -f /dev/null -C $top/ld $top/lib
}

tools() {
	mkdir -p $top/lib $top/libexec $top/bin $top/spare/bin $top/spare/etc/ssl/certs
	cp -L /usr/bin/node /usr/bin/bash /usr/bin/rg /usr/bin/git $top/libexec/
	# Native add-ons may ask for these, which glibc has merged into libc.
	for name in libdl.so.2 libpthread.so.0 libresolv.so.2 librt.so.1 libutil.so.1; do cp -L "/usr/lib/$arch/$name" $top/lib/; done
	cp -a /usr/lib/git-core $top/libexec/
	cp -a /usr/share/git-core/templates $top/libexec/git-templates
	cp -rL /usr/share/nodejs $top/njs
	cp -L "$(ldd /usr/bin/bash | sed -n 's|^\s\(/\S*\) (0x.*|\1|p')" $top/ld.so
	adopt $top/libexec
	replace $top/ld.so /etc/ld.so.cache $top/ld
	# What the image has its own programs load would not suit these.
	replace $top/ld.so /etc/ld.so.preload $top/-no-
	replace $top/ld.so LIBRARY_ AGENTBOX
	cp -r /usr/lib/locale $top/l
	replace $top/lib/libc.so.6 /usr/lib/locale $top/l
	replace $top/lib/libnode.so.* /usr/share/nodejs $top/njs

	ln -s ../libexec/bash ../libexec/rg $top/bin/
	cat >$top/bin/git <<END
#!/bin/sh
export GIT_EXEC_PATH=$top/libexec/git-core GIT_TEMPLATE_DIR=\${GIT_TEMPLATE_DIR-$top/libexec/git-templates} PAGER=\${PAGER-cat} EDITOR=\${EDITOR-vi}
exec $top/libexec/git "\$@"
END
	chmod +x $top/bin/git
	ln -s $top/libexec/bash $top/spare/bin/
	cp /etc/ssl/certs/ca-certificates.crt $top/spare/etc/ssl/certs/
}

# agent NAME makes $top/agent/NAME start the command that npm installed. Its settings are in the
# agent's home, whichever account the image's USER names.
agent() {
	mkdir -p $top/agent/node_modules
	find /usr/local/lib/node_modules -mindepth 1 -maxdepth 1 ! -name npm -exec cp -a -t $top/agent/node_modules {} +
	adopt $top/agent
	program=$(readlink -f "/usr/local/bin/$1")
	program=$top/agent/${program#/usr/local/lib/}
	[ "$(head -c 2 "$program")" != '#!' ] || program="$top/libexec/node $program"
	cat >"$top/agent/$1" <<END
#!/bin/sh
export HOME=/home/agent
exec $program "\$@"
END
	chmod +x "$top/agent/$1"
	ln -s "../agent/$1" $top/bin/
}

"$@"

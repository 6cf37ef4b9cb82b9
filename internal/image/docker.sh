set -eu
top=/opt/agentbox/docker
plugins=/usr/local/lib/docker/cli-plugins
PATH=/usr/sbin:/usr/bin

for name in docker dockerd docker-proxy docker-init containerd containerd-shim-runc-v2 runc xtables-nft-multi; do
	portable $top "$(command -v $name)"
done
portable $top /usr/libexec/docker/cli-plugins/docker-buildx /usr/libexec/docker/cli-plugins/docker-compose

cp -r /usr/lib/*/xtables $top/lib/
portable_libraries $top $top/lib/xtables/*.so
for name in iptables ip6tables; do
	printf '#!/bin/sh\nXTABLES_LIBDIR=%s/lib/xtables exec %s/bin/xtables-nft-multi %s "$@"\n' $top $top $name >$top/bin/$name
	chmod 755 $top/bin/$name
done

# The guest stands in for runc, to give containers the gateway's certificates.
mv $top/bin/runc $top/bin/real-runc
ln -s /dev/agentbox/guest $top/bin/runc

mkdir -p $plugins /usr/local/bin $top/licences
ln -s $top/bin/docker $top/bin/docker-compose /usr/local/bin/
ln -s $top/bin/docker-buildx $top/bin/docker-compose $plugins/
for name in docker.io docker-cli docker-buildx docker-compose containerd runc tini iptables libc6; do
	cp /usr/share/doc/$name/copyright $top/licences/$name
done

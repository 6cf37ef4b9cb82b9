# Debian 13 is the first release whose own Node.js, 20, runs all the agents.
# Debian's npm would bring hundreds of packages, so Corepack fetches npm's own.
FROM agentbox/base:trixie
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends less nodejs procps ripgrep \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
RUN COREPACK_HOME=/tmp/corepack corepack npm@10.9.2 install --global --prefix /usr/local npm@10.9.2
ENV NPM_CONFIG_PREFIX=/usr/local NPM_CONFIG_UPDATE_NOTIFIER=false

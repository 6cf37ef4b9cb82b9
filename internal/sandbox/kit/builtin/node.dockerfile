# What the built-in agents run on, and the tools that they reach for in a project.
# Debian's npm would bring hundreds of packages, so Corepack fetches npm's own.
# The release is named since an earlier one's Node.js is too old for them.
FROM agentbox/base:trixie
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
      g++ gcc gh jq libc6-dev make nodejs pkgconf python-is-python3 python3 python3-pip python3-venv ripgrep \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
RUN COREPACK_HOME=/dev/shm/corepack corepack npm@10.9.2 install --global --prefix /usr/local npm@10.9.2
ENV NPM_CONFIG_PREFIX=/usr/local NPM_CONFIG_UPDATE_NOTIFIER=false PIP_BREAK_SYSTEM_PACKAGES=1

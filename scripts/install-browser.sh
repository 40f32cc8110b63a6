#!/bin/sh
# Install Chromium for the dashboard's tests. $1 is the environment's bin; the rest runs as root.
set -eu
bin=$1
shift
command -v chromium >/dev/null && exit 0

"$@" apt-get update -qq
if apt-cache policy chromium | grep -q 'Candidate: [0-9]'; then
    echo "Installing: chromium"
    "$@" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
else
    # Ubuntu's own Chromium is a snap, which cannot run inside a sealed lab.
    "$@" "$bin/playwright" install --with-deps chromium
fi

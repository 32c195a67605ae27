#!/usr/bin/env bash
# Installs the programs that the tests drive, unless they are on hand.
set -euo pipefail
cd "$(dirname "$0")/.."
prefix=$(pwd -P)/.tools/programs

need() {
    command -v "$1" >/dev/null && return
    echo "The tests need $2. Put that on PATH, or install $1, which fetches it." >&2
    exit 1
}

# The servers and docker-compose go into .tools/programs. tests/service/cluster/programs.py looks in the same places.
PATH=$prefix/bin:$(printf '%s:' /usr/lib/postgresql/*/bin)$PATH
wanted=() missing=()
for pair in initdb:postgresql weed:seaweedfs docker-compose:docker-compose; do
    found=$(command -v "${pair%:*}") || missing+=("${pair#*:}")
    # `create` replaces the folder, so what is already there is named again.
    if [[ -z $found || $found == "$prefix"/* ]]; then wanted+=("${pair#*:}"); fi
done
if ((${#missing[@]})); then
    need micromamba "${missing[*]}"
    micromamba create -y -q -p "$prefix" -c conda-forge "${wanted[@]}"
fi

# The page's tests drive a browser.
if ! command -v chromium >/dev/null; then
    need apt-get chromium
    as_root=$( ((EUID == 0)) || echo sudo)
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium
fi

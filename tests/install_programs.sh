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

# RHEL 9's SQLite. It has a folder of its own, since it needs older libraries than the servers do.
if [[ ! -e .tools/old-sqlite/lib/libsqlite3.so.0 ]]; then
    need micromamba "SQLite 3.34"
    micromamba create -y -q -p "$(pwd -P)/.tools/old-sqlite" -c conda-forge sqlite=3.34.0
fi

# The page's tests drive a browser, and the database's a pooler.
missing=()
for name in chromium pgbouncer; do
    PATH=$PATH:/usr/sbin command -v "$name" >/dev/null || missing+=("$name")
done
if ((${#missing[@]})); then
    need apt-get "${missing[*]}"
    as_root=$( ((EUID == 0)) || echo sudo)
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

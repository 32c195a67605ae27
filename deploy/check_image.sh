#!/usr/bin/env bash
# Builds the Dockerfile and runs the main job in the image, with no container engine and no registry.
# Needs root, buildah, debootstrap and curl. Usage: DEBIAN_MIRROR=URL deploy/check_image.sh
# PIP_INDEX_URL and UV_DEFAULT_INDEX are passed on if they are set, and so are this machine's CA certificates.
set -euo pipefail
cd "$(dirname "$0")/.."
: "${DEBIAN_MIRROR:?Set it to the URL of a Debian mirror.}"
work=$(mktemp -d) server=
port=$(python3 -c 'import socket; s = socket.create_server(("127.0.0.1", 0)); print(s.getsockname()[1])')
url=http://127.0.0.1:$port

export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker # The OCI format has no health check.
buildah() { command buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"; }
expect() { [[ $2 == "$3" ]] && echo "ok: $1" || { echo "FAILED: $1: got '$2', not '$3'" >&2 && exit 1; }; }
call() { curl --silent --show-error --fail-with-body --header "Authorization: Bearer $key" "$url$1" "${@:2}"; }
configured() { buildah inspect --type image --format "{{range .Docker.Config.$1}}{{println .}}{{end}}" kernelwright; }

start() { # In a new container each time, so that only the volume carries anything over.
    container=$(buildah from --pull-never kernelwright)
    buildah config --volume /data- "$container" # Or buildah would mount a volume of its own over ours.
    buildah run --volume "$work/data:/data" --env KERNELWRIGHT_PORT="$port" "$container" -- \
        sh -c 'echo $$ > /data/pid; exec "$@"' sh $(configured Entrypoint) $(configured Cmd) >>"$work/log" 2>&1 &
    server=$!
    curl --silent --fail --retry 120 --retry-all-errors --retry-delay 1 --output /dev/null "$url/readyz" ||
        { cat "$work/log" && exit 1; }
}
stop() {
    kill -TERM "$(<"$work/data/pid")"
    local stopping=$server
    server=
    wait "$stopping"
}
trap '[[ -z $server ]] || stop || true; rm -rf --one-file-system "$work"' EXIT

echo "Making a base image"
debootstrap --variant=minbase --include=python3,python3-venv bookworm "$work/root" "$DEBIAN_MIRROR" >"$work/log"
base=$(buildah from scratch)
buildah add --quiet "$base" "$work/root" /
buildah add --quiet "$base" /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
buildah config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin --env={PIP_CERT,SSL_CERT_FILE}=/etc/ssl/certs/ca-certificates.crt "$base"
for name in PIP_INDEX_URL UV_DEFAULT_INDEX; do
    [[ -z ${!name:-} ]] || buildah config --env "$name=${!name}" "$base"
done
buildah commit --quiet --rm "$base" base >/dev/null

echo "Building the image"
buildah build --pull-never --build-arg BASE=localhost/base --build-arg EXTRAS="${EXTRAS:-}" --tag kernelwright . \
    >"$work/log" 2>&1 || { cat "$work/log" && exit 1; }

install -d -o 10001 -g 10001 -m 700 "$work/data"
expect "it declares a volume" "$(buildah inspect --type image --format '{{.Docker.Config.Volumes}}' kernelwright)" 'map[/data:{}]'
start
expect "it runs as a user other than root" "$(stat --format %u "/proc/$(<"$work/data/pid")")" 10001
expect "it needs a key" "$(curl --silent --output /dev/null --write-out '%{http_code}' "$url/v1/models")" 401
expect "the key that it made is owner-only" "$(stat --format %a "$work/data/api-key")" 600
key=$(<"$work/data/api-key")
mapfile -t health < <(configured Healthcheck.Test | sed '1d; /^$/d')
buildah run --env KERNELWRIGHT_PORT="$port" "$container" -- "${health[@]}"
echo "ok: its health check passes"

dataset=$(call /v1/datasets --data-binary @examples/data/mcycle.csv | python3 -c 'import json; print(json.loads(input())["id"])')
call /v1/fits --output /dev/null --data "{\"model\": \"crash\", \"data\": \"$dataset\", \"target\": \"accel\"}"
call /v1/models/crash/plots/fit.png --output /dev/null
before=$(call /v1/models/crash/predict --data '{"X": [10, 20, 30]}')
echo "ok: it fits, draws and predicts: $before"
stop
echo "ok: SIGTERM ends it cleanly"

start
expect "a new container predicts the same" "$(call /v1/models/crash/predict --data '{"X": [10, 20, 30]}')" "$before"

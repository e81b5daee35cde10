#!/usr/bin/env bash
# Hail's own Python client, for the tests in batch/e2e/hailtest. Needs
# micromamba, and installs into a cache outside the checkout.
#
#   .ci/hail.sh install    install it and print the export line for the tests
#   .ci/hail.sh lint       check the Python tests with ruff
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly python=python=3.12
readonly tests=batch/e2e/hailtest
readonly cache="${XDG_CACHE_HOME:-$HOME/.cache}/sheaf-ci"
prefix="$cache/hail-$(cat - "$tests/requirements.txt" <<<"$python" | cksum | cut -d' ' -f1)"
readonly prefix

install() (
	mkdir -p "$cache"
	if command -v flock >/dev/null; then
		exec 9>"$cache/hail.lock"
		flock 9
	fi
	# The marker is written last, so an install that was interrupted starts again.
	[[ -e $prefix/complete ]] && return
	rm -rf "$prefix"
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$python" pip
	# Compiling every module of the cloud libraries would take longer than the tests.
	"$prefix/bin/python" -m pip install --quiet --no-deps --no-compile --root-user-action ignore --requirement "$tests/requirements.txt"
	touch "$prefix/complete"
)

case "$*" in
install)
	install >&2
	printf 'export HAIL_CLIENT_BIN=%q\n' "$prefix/bin"
	;;
lint)
	install >&2
	"$prefix/bin/ruff" check --no-cache "$tests"
	"$prefix/bin/ruff" format --no-cache --check "$tests"
	;;
*)
	echo "usage: .ci/hail.sh install|lint" >&2
	exit 2
	;;
esac

#!/usr/bin/env bash
# The dashboard's tools, which only its checks need. Needs Node.js 20.19 or later, with npm.
#
#   .ci/browser.sh install    install Debian's chromium, and the linters into a cache
#   .ci/browser.sh lint       lint the scripts, and check their JSDoc types
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly packages=(
	eslint@10.17.0
	@eslint/js@10.0.1
	globals@17.15.1
	typescript@7.1.2
)
readonly cache="${XDG_CACHE_HOME:-$HOME/.cache}/sheaf-ci"
tools="$cache/browser-$(echo "${packages[*]}" | cksum | cut -d' ' -f1)"
readonly tools scripts=batch/server/internal/dashboard/static

install_chromium() {
	command -v chromium >/dev/null && return
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
	((EUID == 0)) || apt=(sudo "${apt[@]}")
	"${apt[@]}" update >&2
	"${apt[@]}" install --no-install-recommends chromium fonts-dejavu-core >&2
}

# The marker is written last, so an interrupted install is started again.
install_linters() (
	mkdir -p "$cache"
	if command -v flock >/dev/null; then
		exec 9>"$cache/browser.lock"
		flock 9
	fi
	[[ -e $tools/complete ]] && return
	rm -rf "$tools"
	npm install --prefix "$tools" --save-exact --ignore-scripts --no-audit --no-fund --loglevel=error "${packages[@]}" >&2
	touch "$tools/complete"
)

lint() {
	NODE_PATH="$tools/node_modules" "$tools/node_modules/.bin/eslint" --config .ci/eslint.config.cjs --max-warnings 0 "$scripts" .ci/eslint.config.cjs
	"$tools/node_modules/.bin/tsc" --allowJs --checkJs --noEmit --strict --target es2023 --module es2022 --lib es2023,dom "$scripts"/*.js
}

case "$*" in
install)
	install_chromium
	install_linters
	;;
lint)
	install_linters
	lint
	;;
*)
	echo "usage: .ci/browser.sh install|lint" >&2
	exit 2
	;;
esac

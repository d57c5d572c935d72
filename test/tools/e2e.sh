#!/usr/bin/env bash
# Puts those of the named programs (kind, kubectl, helm) that are not on the PATH in bin/tools.
set -euo pipefail
cd "$(dirname "$0")/../.."

# from_conda PROGRAM PACKAGE
from_conda() {
	if ! command -v micromamba >/dev/null; then
		echo "$1 is not on the PATH: install it, or install micromamba to have it fetched." >&2
		exit 1
	fi
	echo "Installing $2 from conda-forge."
	rm -rf "bin/.conda/$1"
	micromamba create --yes --quiet --prefix "$PWD/bin/.conda/$1" --override-channels --channel conda-forge "$2"
	ln -sf "../.conda/$1/bin/$1" bin/tools/
}

mkdir -p bin/tools
for program; do
	if command -v "$program" >/dev/null || [ -x "bin/tools/$program" ]; then
		continue
	fi
	case $program in
	kind) go -C test/tools/kind build -o "$PWD/bin/tools/" sigs.k8s.io/kind ;;
	kubectl) from_conda kubectl kubernetes-client=1.34.3 ;;
	helm) from_conda helm kubernetes-helm ;;
	*)
		echo "usage: $0 [kind] [kubectl] [helm]" >&2
		exit 2
		;;
	esac
done

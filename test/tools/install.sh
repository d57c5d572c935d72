#!/usr/bin/env bash
# Puts the programs that the Makefile needs under bin/: from conda-forge if micromamba is installed, else from source.
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly kubernetes_version=1.34.3 golangci_lint_version=2.12.2 helm_version=4.2.0
readonly kubernetes_programs=(kube-apiserver kube-controller-manager kube-scheduler kubectl)

# lacking DIR PROGRAM... prints the programs that are not in DIR.
lacking() {
	local dir=$1 program
	for program in "${@:2}"; do
		[ -x "$dir/$program" ] || printf '%s ' "$program"
	done
}

# from_conda NAME PACKAGE... installs packages in bin/.conda/NAME.
from_conda() {
	command -v micromamba >/dev/null || return
	echo "Installing ${*:2} from conda-forge."
	rm -rf "bin/.conda/$1"
	micromamba create --yes --quiet --prefix "$PWD/bin/.conda/$1" --override-channels --channel conda-forge "${@:2}"
}

build_kubernetes() {
	if [ -n "${CI:-}" ]; then
		echo "Building Kubernetes takes too long for CI: install micromamba, or set FEDSET_SANDBOX_BIN." >&2
		exit 1
	fi
	local version minor stamp=k8s.io/component-base/version
	version=$(go -C test/tools/kubernetes list -m -f '{{.Version}}' k8s.io/kubernetes)
	minor=$(cut -d. -f2 <<<"$version")
	echo "Building Kubernetes $version from source. This happens once, and takes about 27 CPU-minutes."
	echo "To skip it, install micromamba, or set FEDSET_SANDBOX_BIN to a folder with etcd ${kubernetes_programs[*]}."
	go -C test/tools/kubernetes build -o "$PWD/bin/controlplane/" \
		-ldflags "-X $stamp.gitVersion=$version -X $stamp.gitMajor=1 -X $stamp.gitMinor=$minor" \
		"${kubernetes_programs[@]/#/k8s.io/kubernetes/cmd/}"
}

controlplane() {
	local dir=bin/controlplane missing program
	if [ -n "${FEDSET_SANDBOX_BIN:-}" ]; then
		missing=$(lacking "$FEDSET_SANDBOX_BIN" etcd "${kubernetes_programs[@]}")
		[ -n "$missing" ] || return 0
		echo "FEDSET_SANDBOX_BIN ($FEDSET_SANDBOX_BIN) lacks: ${missing% }. Add them, or unset it to have them installed." >&2
		exit 1
	fi

	mkdir -p $dir
	if [ -n "$(lacking $dir "${kubernetes_programs[@]}")" ]; then
		rm -f "${kubernetes_programs[@]/#/$dir/}"
		if from_conda kubernetes "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version"; then
			for program in "${kubernetes_programs[@]}"; do
				ln -s "../.conda/kubernetes/bin/$program" $dir/
			done
		else
			build_kubernetes
		fi
	fi
	# The etcd of conda-forge is too old for this Kubernetes.
	if [ ! -x $dir/etcd ]; then
		echo "Building etcd. This happens once, and takes about a minute."
		rm -f $dir/etcd
		go -C test/tools/etcd build -o "$PWD/$dir/etcd" go.etcd.io/etcd/server/v3
	fi
}

# tool PROGRAM CONDA_PACKAGE GO_PACKAGE installs a program in bin/tools.
tool() {
	mkdir -p bin/tools
	rm -f "bin/tools/$1"
	if from_conda "$1" "$2"; then
		ln -s "../.conda/$1/bin/$1" bin/tools/
	else
		echo "Building $1. This happens once, and takes a few minutes."
		GOBIN="$PWD/bin/tools" go install "$3"
	fi
}

kubectl_alone() {
	mkdir -p bin/tools
	rm -f bin/tools/kubectl
	if from_conda kubectl "kubernetes-client=$kubernetes_version"; then
		ln -s ../.conda/kubectl/bin/kubectl bin/tools/
	else
		go -C test/tools/kubernetes build -o "$PWD/bin/tools/" k8s.io/kubernetes/cmd/kubectl
	fi
}

case ${1:-} in
controlplane) controlplane ;;
golangci-lint) tool golangci-lint "golangci-lint=$golangci_lint_version" "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_lint_version" ;;
helm) tool helm "kubernetes-helm=$helm_version" "helm.sh/helm/v4/cmd/helm@v$helm_version" ;;
kind) go -C test/tools/kind build -o "$PWD/bin/tools/" sigs.k8s.io/kind ;;
kubectl) kubectl_alone ;;
*)
	echo "usage: $0 controlplane|golangci-lint|helm|kind|kubectl" >&2
	exit 2
	;;
esac

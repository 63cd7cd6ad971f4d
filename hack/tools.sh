#!/usr/bin/env bash
# Gets the programs that the sandbox, the tests and the linters run, and links them into .tools/.
#
#   hack/tools.sh PROGRAM...
#
# WINDVANE_TOOLS_FROM   conda (needs micromamba; the default where it is on the PATH) or go
# WINDVANE_TOOLS_CACHE  where the programs are kept, shared by every checkout
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
cache=${WINDVANE_TOOLS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/windvane/tools}
from=${WINDVANE_TOOLS_FROM:-$(command -v micromamba >/dev/null && echo conda || echo go)}
unfinished=
trap 'rm -rf "$unfinished"' EXIT

fail() {
	echo "tools: $*" >&2
	exit 1
}

# provide KEY BINARY COMMAND... links $program to bin/BINARY of the cache entry KEY. If there is no such
# entry, COMMAND fills a new directory, which it gets as its last argument. An entry is published by making
# one symbolic link, so concurrent and interrupted runs never see half of one.
provide() {
	local entry=$cache/$1 binary=$2
	shift 2
	if [[ ! -e $entry ]]; then
		echo "tools: getting ${entry##*/}" >&2
		unfinished=$(mktemp -d "$entry.XXXXXX")
		"$@" "$unfinished/files"
		if ln -sn "$unfinished/files" "$entry" 2>/dev/null; then unfinished=; fi
		rm -rf "$unfinished"
	fi
	[[ -x $entry/bin/$binary ]] || fail "$entry has no $binary: remove it and try again"
	if [[ $(readlink "$root/.tools/$program") != "$entry/bin/$binary" ]]; then
		ln -sfn "$entry/bin/$binary" "$root/.tools/$program"
	fi
}

conda_install() {
	micromamba create --quiet --yes --no-rc --override-channels --channel conda-forge --prefix "$2" "$1" >&2
}

# from_conda PACKAGE VERSION BINARY
from_conda() {
	provide "$1-$2-conda" "$3" conda_install "$1=$2"
}

go_build() {
	CGO_ENABLED=0 go build -C "$root/hack/tools/$1" -ldflags "-s -w $4" -o "$5/bin/$3" "$2"
}

# from_go TOOL_MODULE PACKAGE BINARY [LDFLAGS]
from_go() {
	local sum
	sum=$(cksum <"$root/hack/tools/$1/go.mod")
	provide "$program-${sum%% *}-go" "$3" go_build "$1" "$2" "$3" "${4:-}"
}

# from_debian PROGRAM
from_debian() {
	local sum
	sum=$(cat "$root/hack/debian.sh" /etc/os-release | cksum)
	provide "$1-${sum%% *}-debian" "$1" "$root/hack/debian.sh" "$1"
}

# pinned TOOL_MODULE MODULE
pinned() {
	go list -C "$root/hack/tools/$1" -m -f '{{.Version}}' "$2"
}

# Unstamped, the API server calls itself v0.0.0, and charts refuse it.
kubernetes_stamp() {
	local version major minor package
	version=$(pinned kubernetes k8s.io/kubernetes)
	IFS=. read -r major minor _ <<<"${version#v}"
	for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
		printf -- '-X %s ' "$package.gitVersion=$version" "$package.gitMajor=$major" "$package.gitMinor=$minor"
	done
}

helm_from_go() {
	local module=helm.sh/helm/v$1
	from_go "helm$1" "$module/cmd/helm" helm "-X $module/internal/version.version=$(pinned "helm$1" "$module")"
}

[[ $from == conda || $from == go ]] || fail "WINDVANE_TOOLS_FROM is '$from': want conda or go"
mkdir -p "$cache" "$root/.tools"
cache=$(cd "$cache" && pwd)

for program in "$@"; do
	case $from/$program in
	*/etcd) from_go etcd go.etcd.io/etcd/server/v3 etcd ;;
	*/controller-gen) from_go controller-gen sigs.k8s.io/controller-tools/cmd/controller-gen controller-gen ;;
	*/containerd | */busybox | */postgres | */promtool) from_debian "$program" ;;
	conda/kube-apiserver | conda/kube-controller-manager | conda/kube-scheduler | conda/kube-proxy | conda/kubelet)
		from_conda kubernetes-server 1.34.3 "$program"
		;;
	conda/kubectl) from_conda kubernetes-client 1.34.3 kubectl ;;
	conda/helm3) from_conda kubernetes-helm 3.19.0 helm ;;
	conda/helm4) from_conda kubernetes-helm 4.2.0 helm ;;
	conda/golangci-lint) from_conda golangci-lint 2.12.2 golangci-lint ;;
	go/kube-apiserver | go/kube-controller-manager | go/kube-scheduler | go/kube-proxy | go/kubelet | go/kubectl)
		from_go kubernetes "k8s.io/kubernetes/cmd/$program" "$program" "$(kubernetes_stamp)"
		;;
	go/helm3 | go/helm4) helm_from_go "${program#helm}" ;;
	go/golangci-lint) from_go golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint golangci-lint ;;
	*) fail "unknown program '$program'" ;;
	esac
done

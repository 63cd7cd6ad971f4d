#!/usr/bin/env bash
# Fills a new directory from the packages of this machine's apt sources. It installs nothing, and needs no root.
#
#   hack/debian.sh containerd DIR   the container runtime, its network plugins and iptables, to run on this machine
#   hack/debian.sh busybox DIR      the files of a busybox image
#   hack/debian.sh postgres DIR     what a PostgreSQL image adds to those
#   hack/debian.sh promtool DIR     the program that tests Prometheus rules
set -euo pipefail
shopt -s nullglob

bundle=$1 out=$2
command -v apt-get >/dev/null || {
	echo "tools: $bundle comes from Debian's packages, and this machine has no apt-get" >&2
	exit 1
}
mkdir -p "$out/bin"
work=$(mktemp -d "$out.XXXXXX")
trap 'rm -rf "$work"' EXIT

# With lists of its own and no package counted as installed, apt gets every dependency.
private_apt() {
	apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work" \
		-o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)" "$@" >&2
}

# unpack DIR PACKAGE... leaves out the C library, which has to match this machine's loader.
unpack() {
	local into=$1 package
	shift
	mkdir -p "$work/lists/partial" "$work/archives/partial"
	private_apt update || echo "tools: going on with the apt sources that answered" >&2
	private_apt install --yes --download-only --no-install-recommends "$@"
	for package in "$work"/archives/*.deb; do
		[[ $package == */libc6_* ]] || dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$into"
	done
}

containerd() {
	local name
	unpack "$work" containerd runc containernetworking-plugins iptables
	mkdir "$out/lib" "$out/cni"
	cp "$work"/usr/bin/containerd{,-shim-runc-v2} "$work"/usr/sbin/{runc,xtables-nft-multi} "$out/bin"
	cp "$work"/usr/lib/cni/{ptp,host-local,loopback} "$out/cni"
	cp -a "$work"/{,usr/}lib/*-linux-gnu/{lib{seccomp,xtables,mnl,nftnl,nfnetlink,netfilter_conntrack}.so*,xtable[s]} "$out/lib"
	for name in {iptables,ip6tables}{,-save,-restore}; do ln -s xtables-nft-multi "$out/bin/$name"; done
}

busybox() {
	local applet
	unpack "$work" busybox-static
	cp "$(find "$work" -type f -path '*/bin/busybox')" "$out/bin"
	for applet in $("$out/bin/busybox" --list); do
		[[ $applet == busybox ]] || ln -s busybox "$out/bin/$applet"
	done
	mkdir -m 1777 "$out/tmp"
}

postgres() {
	local home program library
	unpack "$work" postgresql
	home=$(cd "$work" && echo usr/lib/postgresql/*)
	(cd "$work" && cp -a --parents "$home"/bin/{postgres,initdb,psql,pg_isready} "$home"/lib/{plpgsql,dict_snowball}.so \
		usr/share/{postgresql,zoneinfo} "$out")
	for program in "$out/$home"/bin/*; do ln -s "../$home/bin/${program##*/}" "$out/bin"; done
	LD_LIBRARY_PATH=$(printf '%s:' "$work"/{,usr/}lib/*-linux-gnu) ldd "$out/$home"/bin/* >"$work/needed"
	for library in $(awk '$2 == "=>" {print $3}' "$work/needed" | sort -u); do cp "$library" "$out/usr/lib"; done
	cp --parents "$(awk '$1 ~ "/ld-linux" {print $1; exit}' "$work/needed")" "$out"
	mkdir "$out/etc"
	echo 'postgres:x:999:999::/tmp:/bin/sh' >"$out/etc/passwd"
}

# Debian 12 has it in the package prometheus, and later versions in one that this depends on.
promtool() {
	unpack "$work" prometheus
	cp "$work/usr/bin/promtool" "$out/bin"
}

umask 022
"$bundle"

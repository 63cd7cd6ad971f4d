#!/usr/bin/env bash
# Prints the plain manifest: charts/windvane with its default values, and a namespace for it.
set -euo pipefail
cd "$(dirname "$0")/.."

cat <<'HEAD'
# Generated from charts/windvane by `make generate`. Replace the image with your own: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: windvane-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
HEAD
# Versions of Helm differ in the blank lines that they leave.
.tools/helm4 template windvane charts/windvane --namespace windvane-system \
	--set image.repository=registry.example.com/windvane | grep -v -e '^# Source: ' -e '^$'

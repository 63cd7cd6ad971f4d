# A release archive holds this directory's files beside the binary, which makes it a plugin for Helm 3 and 4.
name: windvane
version: 0.0.0
usage: unstick releases, and deploy without collisions
description: Windvane's commands, as `helm windvane`.
platformCommand:
  - command: ${HELM_PLUGIN_DIR}/windvane

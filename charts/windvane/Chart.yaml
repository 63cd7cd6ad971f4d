apiVersion: v2
name: windvane
description: A Helm release operator that resumes what was interrupted
version: 0.1.0
appVersion: v0.1.0
kubeVersion: ">=1.30.0-0"

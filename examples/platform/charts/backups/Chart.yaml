apiVersion: v2
name: backups
description: Stands for an operator, with a CRD that other charts use
version: 1.0.0

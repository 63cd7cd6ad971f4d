apiVersion: v2
name: django
description: A Django site, migrated before each rollout
version: 1.0.0

apiVersion: v2
name: app
description: The four objects of a typical small service
version: 1.0.0

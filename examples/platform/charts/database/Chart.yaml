apiVersion: v2
name: database
description: Stands for a database, with a step that must run exactly once
version: 1.0.0

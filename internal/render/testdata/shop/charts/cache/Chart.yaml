apiVersion: v2
name: cache
version: 1.2.0
dependencies:
  - name: exporter
    version: 1.x
    condition: exporter.enabled,global.exporters

apiVersion: v2
name: shop
description: A chart that uses aliases, conditions, tags, imports, globals, hooks and CRDs.
version: 1.0.0
kubeVersion: ">=1.20.0-0"
dependencies:
  - name: cache
    version: 1.x
    condition: cache.enabled
    import-values:
      - {child: service, parent: imported}
  - name: cache
    version: 1.x
    alias: sessions
    condition: sessions.enabled
  - name: extras
    version: 1.x
    tags: [extras]
    import-values: [defaults]

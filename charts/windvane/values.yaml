image:
  # Required: where you pushed the image that `make image` builds.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  # If set, it stands in for the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One leads and the others stand by.
replicas: 2

crds:
  # Turn it off for every installation in a cluster but one. The CRD is kept on uninstall.
  install: true

# The namespaces to serve, with Roles alone. Empty serves all, with a ClusterRole.
watchNamespaces: []

# A label selector: this installation then serves only the Releases that it matches.
shard: ""

rbac:
  # Lets the standard roles admin and edit manage Releases, and view read them. It comes with the CRD.
  aggregate: true
  # The ServiceAccounts that Releases may act as, by name, in any namespace that is served. Empty allows all.
  serviceAccountNames: []
  # What the controller may list and watch, to learn of changes at once. Any other kind is polled.
  watch:
    - apiGroups: ["*"]
      resources: ["*"]

trusted:
  # In these namespaces a Release with no serviceAccountName acts as the controller. "*" is all.
  namespaces: []
  # The controller gets this role, wherever it serves, only if a namespace is trusted.
  clusterRole: cluster-admin

metrics:
  # These two need the CRDs of the Prometheus operator.
  podMonitor: false
  alerts: false
  # A ConfigMap with the label grafana_dashboard, which Grafana's sidecar loads.
  dashboard: false
  # For all three, so that a Prometheus or a Grafana selects them.
  labels: {}

approvals:
  # Adds an admission policy: only those with the verb "approve" on an object may approve its plans, or loosen what holds them back.
  restrict: false
  # It covers Releases and HelmReleases. List an operator's own kinds as {apiGroup: example.com, resource: shops}.
  moreResources: []

notifications:
  # A Secret in this namespace. Its key "url" holds the address of a webhook, such as Slack's.
  secretName: ""

logLevel: info
extraArgs: []
extraEnv: []

resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    # Room for four bad charts at once, each stopped at 512 MiB, so that none of them ends the controller.
    memory: 3Gi

# Remove both where the platform assigns them, as OpenShift does.
runAsUser: 1001
runAsGroup: 1001

podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

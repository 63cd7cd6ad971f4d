# Generated from charts/windvane by `make generate`. Replace the image with your own: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: windvane-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: windvane
  namespace: "windvane-system"
  labels: {app.kubernetes.io/name: windvane, app.kubernetes.io/instance: "windvane"}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: windvane, app.kubernetes.io/instance: "windvane"}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: windvane
  namespace: "windvane-system"
  labels: {app.kubernetes.io/name: windvane, app.kubernetes.io/instance: "windvane"}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: releases.windvane.dev
spec:
  group: windvane.dev
  names:
    kind: Release
    listKind: ReleaseList
    plural: releases
    shortNames:
    - wvr
    singular: release
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.chart
      name: Chart
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Release is a Helm release that Windvane installs, upgrades, keeps as it
          should be, and uninstalls when the object is deleted.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is what is wanted.
            properties:
              adopt:
                default: false
                description: Adopt allows taking over an existing Helm release, and
                  objects that belong to no release.
                type: boolean
              approval:
                description: 'Approval says which new revisions wait until a person
                  has approved their plan: Never, Risky (those whose plan has a risk)
                  or Always.'
                enum:
                - Never
                - Risky
                - Always
                type: string
              chart:
                description: Chart says where the chart comes from. Either this or
                  ChartRef is required.
                properties:
                  digest:
                    description: Digest pins the SHA-256 of the archive or, in a registry,
                      of the manifest.
                    pattern: ^sha256:[a-f0-9]{64}$
                    type: string
                  interval:
                    default: 5m
                    description: Interval is how often a range is looked at again.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 5m
                      rule: duration(self) >= duration('1s')
                  name:
                    description: Name is the chart's name in the repository.
                    maxLength: 253
                    minLength: 1
                    type: string
                  repo:
                    description: Repo is https://host/path, http://host/path or oci://host/path.
                    maxLength: 2048
                    pattern: ^(https?|oci)://[^/@\s]+(/\S*)?$
                    type: string
                  secretRef:
                    description: SecretRef names a Secret with credentials and certificates
                      for the repository.
                    properties:
                      name:
                        description: Name is the object's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  verify:
                    description: Verify requires Helm provenance.
                    properties:
                      secretRef:
                        description: SecretRef names a Secret whose values are OpenPGP
                          public keyrings.
                        properties:
                          name:
                            description: Name is the object's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                  version:
                    description: Version is exact, or a semver range such as 1.x.
                      It defaults to the newest stable version.
                    maxLength: 253
                    type: string
                required:
                - name
                - repo
                type: object
              chartRef:
                description: ChartRef takes the chart from a source of Flux's source-controller.
                properties:
                  kind:
                    description: Kind is OCIRepository, HelmChart or ExternalArtifact.
                    enum:
                    - OCIRepository
                    - HelmChart
                    - ExternalArtifact
                    type: string
                  name:
                    description: Name is the object's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - kind
                - name
                type: object
              crds:
                default: Upgrade
                description: 'CRDs says what becomes of the chart''s crds/ directory:
                  Upgrade creates and upgrades, Create only creates.'
                enum:
                - Upgrade
                - Create
                - Skip
                type: string
              createNamespace:
                description: CreateNamespace creates the target namespace. It is never
                  deleted.
                type: boolean
              deletion:
                default: {}
                description: Deletion says what follows when this object is deleted.
                  It can be changed after that has begun.
                properties:
                  giveUpAfter:
                    description: GiveUpAfter ends an uninstall that has not finished
                      in this time, and reports what is left. By default it never
                      gives up.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 30m
                      rule: duration(self) >= duration('1s')
                  policy:
                    default: Delete
                    description: |-
                      Policy is Delete, KeepData (keeps claims, volumes, CRDs, custom resources, Secrets and Namespaces) or
                      Orphan (leaves a plain Helm release).
                    enum:
                    - Delete
                    - KeepData
                    - Orphan
                    type: string
                  skipHooks:
                    description: SkipHooks skips the pre-delete and post-delete hooks.
                    type: boolean
                type: object
              dependsOn:
                description: |-
                  DependsOn names Releases that must be Ready before this one is installed or upgraded.
                  Those of the same namespace are uninstalled only after it.
                items:
                  description: Dependency is a Release that has to be Ready first.
                  properties:
                    name:
                      description: Name is the object's name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: Namespace defaults to this Release's. In another,
                        the release's account must be allowed to get that Release.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    sameVersion:
                      description: |-
                        SameVersion lets this Release take a version of its chart only once the dependency has deployed that version.
                        With a range, it takes the dependency's version, and not the newest.
                      type: boolean
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
              drift:
                default: {}
                description: Drift says what follows when an object no longer matches
                  the manifest.
                properties:
                  ignore:
                    description: Ignore names fields that are set when an object is
                      made and then left to others, in upgrades too.
                    items:
                      description: IgnoreRule names fields that are left to others.
                      properties:
                        paths:
                          description: Paths are JSON pointers, such as /spec/replicas.
                            The empty one exempts whole objects from drift correction.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        target:
                          description: Target chooses the objects; without it, all.
                          properties:
                            annotationSelector:
                              description: AnnotationSelector selects by annotations,
                                in the syntax of a label selector.
                              type: string
                            group:
                              description: Group is a regular expression for the API
                                group.
                              type: string
                            kind:
                              description: Kind is a regular expression for the kind.
                              type: string
                            labelSelector:
                              description: LabelSelector selects by labels.
                              type: string
                            name:
                              description: Name is a regular expression for the name.
                              type: string
                            namespace:
                              description: Namespace is a regular expression for the
                                namespace.
                              type: string
                            version:
                              description: Version is a regular expression for the
                                API version.
                              type: string
                          type: object
                      required:
                      - paths
                      type: object
                    type: array
                  mode:
                    default: Correct
                    description: Mode is Correct, Report or Ignore.
                    enum:
                    - Correct
                    - Report
                    - Ignore
                    type: string
                type: object
              healthRules:
                description: HealthRules replace the built-in judgement of readiness
                  for their kinds.
                items:
                  description: HealthRule judges the objects of one kind by CEL expressions
                    over their top-level fields, such as status.
                  properties:
                    apiVersion:
                      description: APIVersion gives the kind's group; the version
                        is ignored.
                      type: string
                    current:
                      description: Current is true of a ready object.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    failed:
                      description: Failed is true of an object that has failed. It
                        is asked second.
                      maxLength: 4096
                      type: string
                    inProgress:
                      description: InProgress is true of an object that is not ready
                        yet. It is asked first.
                      maxLength: 4096
                      type: string
                    kind:
                      description: Kind is the kind to judge.
                      type: string
                  required:
                  - apiVersion
                  - current
                  - kind
                  type: object
                maxItems: 64
                type: array
              images:
                description: Images override the names, tags or digests of images,
                  after Patches.
                items:
                  description: Image overrides an image.
                  properties:
                    digest:
                      description: Digest replaces the tag with a digest.
                      type: string
                    name:
                      description: Name is the image to override, without a tag.
                      type: string
                    newName:
                      description: NewName replaces the name.
                      type: string
                    newTag:
                      description: NewTag replaces the tag.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              kubeConfig:
                description: KubeConfig puts the release into another cluster.
                properties:
                  key:
                    description: Key is the key to read. It defaults to the first
                      of value, value.yaml and kubeconfig that exists.
                    type: string
                  secretRef:
                    description: SecretRef names the Secret that holds the kubeconfig.
                    properties:
                      name:
                        description: Name is the object's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                required:
                - secretRef
                type: object
              maxHistory:
                default: 10
                description: MaxHistory is how many revisions are kept; 0 keeps all.
                format: int32
                minimum: 0
                type: integer
              onFailure:
                default: Retry
                description: |-
                  OnFailure is Retry (the same revision from the failed step, for ever), Rollback (once for each input) or Halt.
                  A hook that its chart allows one try is retried only with RerunFailedHooks.
                enum:
                - Retry
                - Rollback
                - Halt
                type: string
              patches:
                description: Patches are Kustomize patches, applied to the rendered
                  objects and hooks.
                items:
                  description: Patch is a strategic merge patch, or a JSON 6902 patch,
                    which needs a target.
                  properties:
                    patch:
                      description: Patch is the patch, as YAML or JSON.
                      minLength: 1
                      type: string
                    target:
                      description: Target chooses the objects.
                      properties:
                        annotationSelector:
                          description: AnnotationSelector selects by annotations,
                            in the syntax of a label selector.
                          type: string
                        group:
                          description: Group is a regular expression for the API group.
                          type: string
                        kind:
                          description: Kind is a regular expression for the kind.
                          type: string
                        labelSelector:
                          description: LabelSelector selects by labels.
                          type: string
                        name:
                          description: Name is a regular expression for the name.
                          type: string
                        namespace:
                          description: Namespace is a regular expression for the namespace.
                          type: string
                        version:
                          description: Version is a regular expression for the API
                            version.
                          type: string
                      type: object
                  required:
                  - patch
                  type: object
                type: array
              preflight:
                default: true
                description: Preflight dry-runs all of a revision's changes before
                  a Job or Pod runs or a CRD changes, and makes none if one would
                  be refused.
                type: boolean
              pruneData:
                description: |-
                  PruneData allows deleting a PersistentVolumeClaim, PersistentVolume, CRD or Namespace that leaves the chart,
                  and the claims and Secrets of a workload that leaves it.
                type: boolean
              readyFor:
                description: ReadyFor is how long the workloads must stay ready before
                  a revision is committed. A container that ends meanwhile fails it.
                type: string
                x-kubernetes-validations:
                - message: must be a duration, such as 2m
                  rule: duration(self) >= duration('0s')
              recreate:
                description: Recreate allows deleting an object to change an immutable
                  field. It never applies to what may hold data.
                type: boolean
              releaseName:
                description: ReleaseName defaults to the object's name. One over Helm's
                  53 characters is shortened, stably. Immutable.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              rerunFailedHooks:
                description: RerunFailedHooks lets a retry run a hook's Job or Pod
                  again after it has failed, even if the chart allows it one try only.
                type: boolean
              rollbackAfterMigration:
                description: RollbackAfterMigration allows a rollback even after a
                  pre-upgrade Job or Pod has succeeded.
                type: boolean
              serviceAccountName:
                description: |-
                  ServiceAccountName is the account, of the object's namespace, that the release acts as. It defaults to
                  "default", except in the controller's trusted namespaces, where the controller's own rights are used.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              stalePendingAfter:
                default: 10m
                description: StalePendingAfter is how long another tool's pending
                  operation may show no sign of life.
                type: string
                x-kubernetes-validations:
                - message: must be a duration, such as 10m
                  rule: duration(self) >= duration('0s')
              suspend:
                default: false
                description: Suspend stops all changes to the release. Deleting a
                  suspended object leaves the release running.
                type: boolean
              targetNamespace:
                description: TargetNamespace holds the release and its records. It
                  defaults to the object's. Immutable.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              tests:
                default: Skip
                description: |-
                  Tests says whether the chart's test hooks run before a revision is committed:
                  with Require a failed test fails the revision, and with Report it is only an event.
                enum:
                - Skip
                - Require
                - Report
                type: string
              timeout:
                default: 5m
                description: Timeout holds for each hook, and for a rollout that makes
                  no progress.
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 5m
                  rule: duration(self) >= duration('1s')
              values:
                description: |-
                  Values are the chart's values: an object, or a string of YAML as in a values file.
                  Only a string can hold a null, since kubectl apply drops those from an object.
                x-kubernetes-preserve-unknown-fields: true
              valuesFrom:
                description: ValuesFrom are merged in order, and then Values over
                  them. Entries with a targetPath come last.
                items:
                  description: ValuesSource is a key of a Secret or ConfigMap of the
                    Release's own namespace.
                  properties:
                    key:
                      default: values.yaml
                      description: Key is the key to read.
                      maxLength: 253
                      type: string
                    kind:
                      description: Kind is Secret or ConfigMap.
                      enum:
                      - Secret
                      - ConfigMap
                      type: string
                    name:
                      description: Name is the object's name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    optional:
                      description: Optional lets the object or the key be absent.
                      type: boolean
                    targetPath:
                      description: TargetPath, such as db.password, receives the key's
                        text as one literal string. Without it, the text is a values
                        file.
                      maxLength: 250
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 64
                type: array
              wait:
                default: true
                description: Wait makes post-hooks and the commit wait until the objects
                  are ready.
                type: boolean
              windows:
                description: Windows, if there are any, are when a new revision may
                  start. One that has begun is finished.
                items:
                  description: Window is a recurring time in which a new revision
                    may start.
                  properties:
                    duration:
                      description: Duration is how long it stays open.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration of at least 1m, such as 2h
                        rule: duration(self) >= duration('1m')
                    schedule:
                      description: Schedule says when it opens, in the five fields
                        of a CronJob's schedule, such as "0 2 * * 1-4".
                      maxLength: 253
                      minLength: 9
                      type: string
                    timeZone:
                      description: TimeZone is a name such as Europe/Berlin. It defaults
                        to UTC.
                      maxLength: 64
                      type: string
                  required:
                  - duration
                  - schedule
                  type: object
                maxItems: 32
                type: array
            type: object
            x-kubernetes-validations:
            - message: releaseName is immutable
              rule: has(self.releaseName) == has(oldSelf.releaseName) && (!has(self.releaseName)
                || self.releaseName == oldSelf.releaseName)
            - message: targetNamespace is immutable
              rule: has(self.targetNamespace) == has(oldSelf.targetNamespace) && (!has(self.targetNamespace)
                || self.targetNamespace == oldSelf.targetNamespace)
            - message: a release cannot move to or from another cluster
              rule: has(self.kubeConfig) == has(oldSelf.kubeConfig)
            - message: exactly one of chart and chartRef must be set
              rule: has(self.chart) != has(self.chartRef)
          status:
            default:
              observedGeneration: -1
            description: Status is how the release stands.
            properties:
              chart:
                description: Chart is the name and version of the highest revision's
                  chart.
                type: string
              conditions:
                description: Conditions are Ready, Reconciling and Stalled. Ready
                  means that this generation is deployed and healthy now.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deployedRevision:
                description: DeployedRevision is the revision that is deployed.
                type: integer
              deployedVersion:
                description: DeployedVersion is the version of the deployed revision's
                  chart.
                type: string
              drift:
                description: Drift describes the objects that differ from the manifest
                  and have been left so.
                items:
                  type: string
                type: array
              handedOver:
                description: HandedOver names the fields that others have set on the
                  chart's behalf. They are no drift, and are left as they are.
                items:
                  type: string
                type: array
              inventory:
                description: |-
                  Inventory lists the release's objects, as KIND.VERSION[.GROUP]/NAMESPACE/NAME.
                  An uninstall falls back on it if the records are gone.
                items:
                  type: string
                type: array
              kept:
                description: Kept lists, in the same form, the objects that have left
                  the chart and were not deleted.
                items:
                  type: string
                type: array
              keptReasons:
                description: KeptReasons says why each of those stays.
                items:
                  type: string
                type: array
              lastHandledRetry:
                description: LastHandledRetry is the latest value of the annotation
                  windvane.dev/retry that has been acted on.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that the status
                  is about; -1 until the controller has seen the object.
                format: int64
                type: integer
              observedInputs:
                description: ObservedInputs are the Secrets, ConfigMaps and Flux source
                  that the status is about, as they were when they were read.
                items:
                  description: ObservedInput is a Secret, ConfigMap or Flux source
                    that the spec refers to.
                  properties:
                    kind:
                      description: Kind is Secret, ConfigMap or that of ChartRef.
                      type: string
                    name:
                      description: Name is its name, in the Release's namespace.
                      type: string
                    resourceVersion:
                      description: ResourceVersion is empty if it did not exist.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              operation:
                description: Operation is set while the highest revision is unfinished.
                properties:
                  action:
                    description: Action is install, upgrade, rollback or uninstall.
                    type: string
                  failures:
                    description: Failures counts how often it has failed. Interruptions
                      are not failures.
                    type: integer
                  phase:
                    description: Phase is pre-hooks, apply, wait, delete, post-hooks,
                      tests, soak or done.
                    type: string
                required:
                - action
                - phase
                type: object
              plan:
                description: Plan is set while a new revision waits for approval or
                  a window.
                properties:
                  digest:
                    description: Digest names the plan in an approval.
                    type: string
                  nextWindow:
                    description: NextWindow is when the next window opens, while none
                      is open.
                    format: date-time
                    type: string
                  risks:
                    description: Risks name what a rollback could not undo, or what
                      often breaks.
                    items:
                      type: string
                    type: array
                  summary:
                    description: Summary says what it would do.
                    type: string
                required:
                - digest
                - summary
                type: object
              releaseName:
                description: ReleaseName is the name of the Helm release.
                type: string
              revision:
                description: Revision is the highest revision of the Helm release.
                type: integer
              seals:
                description: Seals are digests that prove the records unforged, where
                  those lie outside the object's namespace.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "windvane-system:windvane"
  labels: {app.kubernetes.io/name: windvane, app.kubernetes.io/instance: "windvane"}
rules:
  - apiGroups: [windvane.dev]
    resources: [releases]
    verbs: [list, watch, patch]
  - apiGroups: [windvane.dev]
    resources: [releases/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Every change to a release is made as the Release's own account.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, impersonate]
  # To tell whether a Release is being deleted with its namespace, or with its CRD.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [releases.windvane.dev]
    verbs: [get]
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "windvane-system:windvane:edit"
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [windvane.dev]
    resources: [releases]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "windvane-system:windvane:view"
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [windvane.dev]
    resources: [releases]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "windvane-system:windvane"
  labels: {app.kubernetes.io/name: windvane, app.kubernetes.io/instance: "windvane"}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "windvane-system:windvane"
subjects:
  - kind: ServiceAccount
    name: windvane
    namespace: "windvane-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: windvane-election
  namespace: "windvane-system"
  labels: {app.kubernetes.io/name: windvane, app.kubernetes.io/instance: "windvane"}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [windvane]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "windvane-election"
  namespace: "windvane-system"
  labels: {app.kubernetes.io/name: windvane, app.kubernetes.io/instance: "windvane"}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "windvane-election"
subjects:
  - kind: ServiceAccount
    name: windvane
    namespace: "windvane-system"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: windvane
  namespace: "windvane-system"
  labels: {app.kubernetes.io/name: windvane, app.kubernetes.io/instance: "windvane"}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: windvane, app.kubernetes.io/instance: "windvane"}
  template:
    metadata:
      labels: {app.kubernetes.io/name: windvane, app.kubernetes.io/instance: "windvane"}
    spec:
      serviceAccountName: windvane
      securityContext:
        runAsNonRoot: true
        runAsUser: 1001
        runAsGroup: 1001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: windvane
          image: "registry.example.com/windvane:v0.1.0"
          imagePullPolicy: IfNotPresent
          # The image's own entrypoint is that of an operator-sdk base image.
          command: [/usr/local/bin/windvane]
          args:
            - run
            - --leader-elect
            - --leader-election-id=windvane
            - --log-level=info
            - "--trusted-namespaces="
          env:
            - name: WATCH_NAMESPACE
              value: ""
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 3Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: windvane, app.kubernetes.io/instance: "windvane"}

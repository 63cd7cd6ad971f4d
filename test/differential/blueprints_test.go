package differential

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// blueprint is an object that a chart may have: its least form, and the traits that vary.
type blueprint struct {
	apiVersion, kind, resource string
	base                       string
	traits                     []trait
	// weight is how often it is drawn.
	weight int
	// hookChance is the percentage of draws in which it is a hook.
	hookChance    int
	clusterScoped bool
	// pod is the path of its Pod's spec, if it has one.
	pod string
	// noRestore marks what a backup tool cannot simply delete and make again.
	noRestore bool
}

// trait is one way in which an object varies. Each option is YAML that is merged into the object at a path.
type trait struct {
	name, at string
	options  []string
	// fixed traits seldom change, since the API server refuses most such changes.
	fixed bool
	// rare traits are seldom drawn.
	rare bool
	// needs names an object that the options refer to.
	needs string
}

// Traits and objects that the chart's files or the judge treat specially.
const (
	hookTrait        = "hook"
	policyTrait      = "policy"
	twinTrait        = "twin"
	parentTrait      = "parent's values"
	givenTrait       = "given values"
	keepTrait        = "keep"
	readsSecretTrait = "reads the Secret"
	placeholderTrait = "placeholder"
	emptyToken       = `token: ""`

	secret    = "key"
	claim     = "disk"
	database  = "db"
	service   = "front"
	job       = "migrate"
	task      = "check"
	subchart  = "inner"
	namespace = "space"
	// databaseClaim is in no chart: the StatefulSet makes it.
	databaseClaim = "data-db-0"

	podTemplate = "spec.template.spec"
	claimSpec   = `{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
)

func varies(name, at string, options ...string) trait {
	return trait{name: name, at: at, options: options}
}

func fixed(name, at string, options ...string) trait {
	return trait{name: name, at: at, options: options, fixed: true}
}

func rare(name, at string, options ...string) trait {
	return trait{name: name, at: at, options: options, rare: true}
}

var commonTraits = []trait{
	varies("labels", "metadata", `labels: {tier: a}`, `labels: {tier: b, team: x}`, `labels: {team: z}`, `labels: null`, `labels: {}`),
	varies("annotations", "metadata.annotations", `note: a`, `{note: b, owner: x}`, `note: ""`, `note: null`),
	rare(keepTrait, "metadata.annotations", `helm.sh/resource-policy: keep`),
	rare("unknown field", "", `misspelt: true`, `metadata: {label: {a: b}}`),
	rare("exported", "metadata", `creationTimestamp: null`),
}

var (
	hookEvents = varies(hookTrait, "metadata.annotations",
		`helm.sh/hook: pre-install`, `helm.sh/hook: post-install`, `helm.sh/hook: pre-upgrade`,
		`helm.sh/hook: "pre-install,pre-upgrade"`, `helm.sh/hook: "post-install,post-upgrade"`,
		`{helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "-5"}`, `helm.sh/hook: "pre-upgrade,post-upgrade"`,
		`helm.sh/hook: pre-delete`, `helm.sh/hook: post-delete`, `helm.sh/hook: "pre-install,pre-delete"`, `helm.sh/hook: test`)
	hookPolicy = varies(policyTrait, "metadata.annotations",
		`helm.sh/hook-delete-policy: before-hook-creation`, `helm.sh/hook-delete-policy: hook-succeeded`,
		`helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"`, `helm.sh/hook-delete-policy: "hook-succeeded,hook-failed"`,
		`helm.sh/hook-delete-policy: hook-failed`, `helm.sh/hook-delete-policy: never`)
	// hookTwin gives an object of the manifest a hook of the same name.
	hookTwin = varies(twinTrait, "metadata", `{annotations: {helm.sh/hook: "post-install,post-upgrade"}, labels: {strict: "yes"}}`)
)

// podTraits vary a Pod's spec. In a bare Pod or a Job they cannot change.
func podTraits(pod string, immutable bool) []trait {
	container := pod + ".containers.0"
	traits := []trait{
		varies("env", container,
			`env: [{name: A, value: a}]`, `env: [{name: A, value: b}, {name: B, value: b}]`, `env: [{name: B, value: b}, {name: A, value: $(B)}]`,
			`env: [{name: A, value: a}, {name: A, value: b}]`, `env: [{name: A, value: a}, {name: B, value: b}, {name: A, value: c}]`,
			`env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]`, `env: [{name: A, value: ""}, {name: B, value: null}]`, `env: null`, `env: []`),
		varies("node selector", pod, `nodeSelector: {pool: old}`, `nodeSelector: {tier: new}`, `nodeSelector: {pool: new, tier: new}`, `nodeSelector: {}`),
		varies("resources", container, `resources: {limits: {cpu: 0.5}}`, `resources: {requests: {memory: 1024Mi}, limits: {memory: 2Gi}}`, `resources: {}`, `resources: null`),
		rare("ports", container, `ports: [{containerPort: 80}]`, `ports: [{name: tcp, containerPort: 53}, {name: udp, containerPort: 53, protocol: UDP}]`,
			`ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 80}]`),
		rare("probe", container, `livenessProbe: {httpGet: {port: 80}}`, `livenessProbe: {tcpSocket: {port: 80}, periodSeconds: 5}`, `livenessProbe: {exec: {command: [check]}}`),
		rare("args", container, `args: [a, b]`, `args: [b]`, `args: []`),
		rare("security", container, `securityContext: {runAsUser: 1000}`, `securityContext: {capabilities: {drop: [ALL]}}`),
		rare("misplaced field", container, `nodeSelector: {pool: old}`),
		rare("tolerations", pod, `tolerations: [{key: a, operator: Exists}]`, `tolerations: [{key: b, value: c}, {key: a, operator: Exists}]`),
		rare("init", pod, `initContainers: [{name: one, image: "init:1"}, {name: two, image: "init:1"}]`, `initContainers: [{name: two, image: "init:2"}, {name: one, image: "init:1"}]`),
		rare("account", pod, `serviceAccountName: `+account),
		rare("scratch", pod, `volumes: [{name: files, emptyDir: {}}]`, `volumes: [{name: files, configMap: {name: settings}}]`),
		{name: "mounts the claim", at: pod, needs: claim, options: []string{`volumes: [{name: files, persistentVolumeClaim: {claimName: ` + claim + `}}]`}},
		{name: readsSecretTrait, at: container, needs: secret, options: []string{`envFrom: [{secretRef: {name: ` + secret + `}}]`}},
	}
	for i := range traits {
		traits[i].fixed = immutable
	}
	return traits
}

func workload(name string) string {
	return `spec: {selector: {matchLabels: {app: ` + name + `}}, template: {metadata: {labels: {app: ` + name + `}}, spec: {containers: [{name: main, image: "app:1"}]}}}`
}

var workloadTraits = append(podTraits(podTemplate, false),
	varies("replicas", "spec", `replicas: 0`, `replicas: 1`, `replicas: null`),
	varies("image", podTemplate+".containers.0", `image: "app:2"`, `image: "app:3"`),
	rare("Pod annotations", "spec.template.metadata", `annotations: {checksum: a}`, `annotations: {checksum: b}`, `annotations: null`),
)

var roleRules = varies("rules", "", `rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]`,
	`rules: [{apiGroups: [""], resources: [pods], verbs: [get, list]}, {apiGroups: [apps], resources: [deployments], verbs: [get]}]`, `rules: []`, `rules: null`)

// blueprints holds every object that a chart may have, by its name.
var blueprints = map[string]blueprint{
	"settings": {apiVersion: "v1", kind: "ConfigMap", resource: "configmaps", weight: 8, hookChance: 20, traits: []trait{
		varies("data", "", `data: {a: "1"}`, `data: {a: "2", b: "2"}`, `data: {b: "3"}`, `data: {a: null, b: "2"}`, `data: {}`, `data: null`),
		rare("binary", "", `binaryData: {blob: AAEC}`),
	}},
	secret: {apiVersion: "v1", kind: "Secret", resource: "secrets", weight: 8, hookChance: 20, traits: []trait{
		varies("data", "data", `user: YWRtaW4=`, `{user: cm9vdA==, host: ZGI=}`),
		varies("string data", "stringData", `password: first`, `{password: second, url: there}`, `user: plain`, `password: ""`),
		varies(placeholderTrait, "data", emptyToken, emptyToken, `token: Z2l2ZW4=`),
		rare("generated", "data", `random: '{{ randAlphaNum 12 | b64enc }}'`,
			`random: '{{ dig "data" "random" (randAlphaNum 12 | b64enc) (lookup "v1" "Secret" .Release.Namespace "`+secret+`") }}'`),
		fixed("type", "", `type: Opaque`, `type: Opaque`, `type: example.test/key`),
	}},
	service: {apiVersion: "v1", kind: "Service", resource: "services", weight: 8, hookChance: 5, base: `spec: {ports: [{name: http, port: 80}]}`, traits: []trait{
		varies("ports", "spec", `ports: [{name: http, port: 80, targetPort: 8080}]`, `ports: [{name: http, port: 81}]`, `ports: [{name: web, port: 80, targetPort: web}]`,
			`ports: [{name: http, port: 80}, {name: tls, port: 443}]`, `ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]`,
			`ports: [{name: tcp, port: 53, protocol: TCP}]`, `ports: [{name: http, port: 80, nodePort: null}]`),
		varies("type", "spec", `type: ClusterIP`, `type: NodePort`, `type: LoadBalancer`, `{type: NodePort, externalTrafficPolicy: Local}`, `clusterIP: ""`, `clusterIP: None`),
		varies("selector", "spec", `selector: {app: web}`, `selector: {app: web, track: stable}`, `selector: {name: web}`),
		rare("affinity", "spec", `sessionAffinity: ClientIP`, `sessionAffinity: None`),
	}},
	"web": {apiVersion: "apps/v1", kind: "Deployment", resource: "deployments", weight: 10, hookChance: 6, pod: podTemplate, base: workload("web"),
		traits: slices.Concat(workloadTraits, []trait{
			varies("strategy", "spec", `strategy: {type: Recreate}`, `strategy: {type: RollingUpdate}`, `strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}`,
				`strategy: {type: Recreate, rollingUpdate: null}`, `strategy: {}`),
		})},
	database: {apiVersion: "apps/v1", kind: "StatefulSet", resource: "statefulsets", weight: 6, pod: podTemplate, base: workload(database), noRestore: true,
		traits: slices.Concat(workloadTraits, []trait{
			fixed("claims", "spec", `volumeClaimTemplates: [{metadata: {name: data}, spec: `+claimSpec+`}]`,
				`volumeClaimTemplates: [{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, labels: {tier: a}}, spec: `+claimSpec+`}]`),
			varies("retention", "spec", `persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}`, `persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}`),
			rare("strategy", "spec", `updateStrategy: {type: RollingUpdate}`, `updateStrategy: {rollingUpdate: {partition: 0}}`),
		})},
	"server": {apiVersion: "v1", kind: "Pod", resource: "pods", weight: 4, pod: "spec", base: `spec: {containers: [{name: main, image: "app:1"}]}`,
		traits: append(podTraits("spec", true), varies("image", "spec.containers.0", `image: "app:2"`, `image: "app:3"`))},
	task: {apiVersion: "v1", kind: "Pod", resource: "pods", weight: 2, hookChance: 100, pod: "spec", noRestore: true,
		base: `spec: {restartPolicy: Never, containers: [{name: main, image: "check:1"}]}`, traits: podTraits("spec", true)},
	job: {apiVersion: "batch/v1", kind: "Job", resource: "jobs", weight: 7, hookChance: 70, pod: podTemplate, noRestore: true,
		base: `spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "migrate:1"}]}}}`,
		traits: append(podTraits(podTemplate, true),
			varies("tries", "spec", `backoffLimit: 0`, `backoffLimit: 2`),
			rare("TTL", "spec", `ttlSecondsAfterFinished: 3600`))},
	"nightly": {apiVersion: "batch/v1", kind: "CronJob", resource: "cronjobs", weight: 2, pod: "spec.jobTemplate." + podTemplate,
		base:   `spec: {schedule: "0 2 * * *", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "report:1"}]}}}}}`,
		traits: append(podTraits("spec.jobTemplate."+podTemplate, false), varies("policy of runs", "spec", `suspend: true`, `concurrencyPolicy: Forbid`))},
	claim: {apiVersion: "v1", kind: "PersistentVolumeClaim", resource: "persistentvolumeclaims", weight: 4, hookChance: 10, noRestore: true, base: `spec: ` + claimSpec,
		traits: []trait{fixed("class", "spec", `storageClassName: fast`, `storageClassName: ""`, `storageClassName: null`)}},
	"runner": {apiVersion: "v1", kind: "ServiceAccount", resource: "serviceaccounts", weight: 3, hookChance: 30, traits: []trait{
		varies("token", "", `automountServiceAccountToken: false`, `automountServiceAccountToken: true`),
		varies("pull secrets", "", `imagePullSecrets: [{name: a}]`, `imagePullSecrets: [{name: b}, {name: a}]`, `imagePullSecrets: []`),
		rare("secrets", "", `secrets: [{name: a}]`, `secrets: [{name: b}]`),
	}},
	"reader": {apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role", resource: "roles", weight: 2, hookChance: 25, traits: []trait{roleRules}},
	"readers": {apiVersion: "rbac.authorization.k8s.io/v1", kind: "RoleBinding", resource: "rolebindings", weight: 2, hookChance: 25,
		base: `roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}`, traits: []trait{
			varies("subjects", "", `subjects: [{kind: ServiceAccount, name: runner}]`, `subjects: [{kind: User, name: ann}, {kind: Group, name: staff}]`, `subjects: []`),
			fixed("role", "roleRef", `name: writer`),
		}},
	"door": {apiVersion: "networking.k8s.io/v1", kind: "Ingress", resource: "ingresses", weight: 2, base: `spec: {rules: [{host: a.example.test}]}`, traits: []trait{
		varies("rules", "spec", `rules: [{host: b.example.test}, {host: a.example.test}]`,
			`rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: front, port: {number: 80}}}}]}}]`),
		varies("backend", "spec", `defaultBackend: {service: {name: front, port: {number: 80}}}`, `defaultBackend: {service: {name: front, port: {name: http}}}`),
		varies("tls", "spec", `tls: [{hosts: [a.example.test], secretName: tls}]`, `tls: null`),
	}},
	"budget": {apiVersion: "policy/v1", kind: "PodDisruptionBudget", resource: "poddisruptionbudgets", weight: 2, base: `spec: {selector: {}}`, traits: []trait{
		varies("bound", "spec", `minAvailable: 1`, `maxUnavailable: 1`, `{minAvailable: null, maxUnavailable: 50%}`),
		varies("selector", "spec.selector", `matchLabels: {app: web}`, `matchLabels: {name: web, track: stable}`),
	}},
	"gadget": {apiVersion: "example.test/v1", kind: "Widget", resource: "widgets", weight: 4, hookChance: 10, base: `spec: {size: 1}`, traits: []trait{
		varies("size", "spec", `size: 2`, `size: null`),
		varies("parts", "spec", `parts: [{name: a, count: 1}]`, `parts: [{name: b}, {name: a, count: 2}]`, `parts: []`),
		varies("free form", "spec", `config: {a: {b: 1}}`, `config: {a: {c: 2}, d: [1]}`, `config: {a: text}`, `config: {}`),
		rare("mode", "spec", `mode: fast`, `misspelt: 1`),
	}},
	subchart: {apiVersion: "v1", kind: "ConfigMap", resource: "configmaps", weight: 4, base: `data: {context: '{{ toJson .Values.context }}'}`, traits: []trait{
		varies(parentTrait, "", `inner: {context: {user: null}}`, `inner: {context: {user: 2, extra: null}}`, `inner: {context: {limits: {cpu: null}}}`, `inner: {context: null}`),
		varies(givenTrait, "", `inner: {other: 1}`, `inner: {context: {group: null}}`, `inner: {context: {user: 3}}`, `inner: {context: {user: null, limits: null}}`, `global: {a: 1}`),
	}},

	"viewer": {apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRole", resource: "clusterroles", weight: 2, hookChance: 20, clusterScoped: true, traits: []trait{roleRules}},
	"urgent": {apiVersion: "scheduling.k8s.io/v1", kind: "PriorityClass", resource: "priorityclasses", weight: 1, clusterScoped: true, base: `value: 1`, traits: []trait{
		fixed("value", "", `value: 2`), varies("description", "", `description: a`, `description: b`),
	}},
	"fast": {apiVersion: "storage.k8s.io/v1", kind: "StorageClass", resource: "storageclasses", weight: 1, clusterScoped: true, base: `provisioner: disk.example.test`, traits: []trait{
		fixed("parameters", "", `parameters: {copies: "1"}`, `parameters: {copies: "2"}`), varies("expansion", "", `allowVolumeExpansion: true`),
	}},
	"guard": {apiVersion: "admissionregistration.k8s.io/v1", kind: "ValidatingWebhookConfiguration", resource: "validatingwebhookconfigurations",
		weight: 2, hookChance: 10, clusterScoped: true,
		base: `webhooks: [{name: check.example.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: front, namespace: nowhere}}}]`,
		traits: []trait{
			varies("failure", "webhooks.0", `failurePolicy: Ignore`, `{failurePolicy: Fail, timeoutSeconds: 5}`),
			varies("selector", "webhooks.0", `namespaceSelector: {matchLabels: {a: b}}`, `namespaceSelector: {matchLabels: {c: d}}`),
		}},
	namespace: {apiVersion: "v1", kind: "Namespace", resource: "namespaces", weight: 1, clusterScoped: true, noRestore: true},

	databaseClaim: {apiVersion: "v1", kind: "PersistentVolumeClaim", resource: "persistentvolumeclaims", noRestore: true},
}

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {type: integer}
              mode: {type: string, default: slow}
              config: {type: object, x-kubernetes-preserve-unknown-fields: true}
              parts: {type: array, items: {type: object, properties: {name: {type: string}, count: {type: integer}}}}
`

func (b blueprint) group() string { return schema.FromAPIVersionAndKind(b.apiVersion, b.kind).Group }

// allTraits returns the traits in the order in which they are merged.
func (b blueprint) allTraits() []trait { return slices.Concat(commonTraits, b.traits) }

// liveName keeps the cluster-scoped objects of different lives apart.
func liveName(name, namespace string) string {
	if blueprints[name].clusterScoped {
		return namespace + "-" + name
	}
	return name
}

package safety

import (
	"fmt"
	"strings"

	"k8s.io/client-go/util/jsonpath"
)

const (
	keep = "annotations: {helm.sh/resource-policy: keep}"
	held = "finalizers: [example.com/hold]"
	// refused is an object that the API server never takes, of a kind that is applied late.
	refused = `{apiVersion: batch/v1, kind: CronJob, metadata: {name: refused}, spec: {schedule: never}}`
	service = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}`
	claim   = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	secret  = `{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: not-to-be-lost}}`
)

func entries(more []string) string { return strings.Join(append([]string{""}, more...), ", ") }

func configMap(name string, metadata ...string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s%s}, data: {a: b}}`, name, entries(metadata))
}

func namespace(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, name)
}

// workload is called web. container and spec are more entries for those two maps.
func workload(kind, container string, spec ...string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: web}, spec: {selector: {matchLabels: {app: web} }, template: {
  metadata: {labels: {app: web, tier: front} }, spec: {containers: [{name: web, image: web, %s}]} }%s} }`, kind, container, entries(spec))
}

func deployment(container string, spec ...string) string {
	return workload("Deployment", container, spec...)
}

// hookJob is a hook whose Pod ends with the exit code.
func hookJob(metadata, event string, exitCode int) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {%s, annotations: {helm.sh/hook: %q} }, spec: {backoffLimit: 0, template: {
  metadata: {annotations: {sandbox.windvane.dev/exit-code: "%d"} }, spec: {restartPolicy: Never, containers: [{name: job, image: job}]} } } }`, metadata, event, exitCode)
}

// crdVersion is a served version whose spec has these string fields.
func crdVersion(name string, storage bool, fields ...string) string {
	properties := make([]string, len(fields))
	for i, field := range fields {
		properties[i] = field + ": {type: string}"
	}
	return fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s} } } } } }`,
		name, storage, strings.Join(properties, ", "))
}

// crd defines the kind Widget, by default in v1 with the field size.
func (w *world) crd(versions ...string) string {
	if len(versions) == 0 {
		versions = []string{crdVersion("v1", true, "size")}
	}
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%[1]s}
spec: {group: %[1]s, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [%s]}`, w.group(), strings.Join(versions, ", "))
}

func (w *world) crdID() string { return "CustomResourceDefinition/widgets." + w.group() }

func (w *world) widget(name, spec string, metadata ...string) string {
	return fmt.Sprintf(`{apiVersion: %s/v1, kind: Widget, metadata: {name: %s%s}, spec: {%s} }`, w.group(), name, entries(metadata), spec)
}

// create applies objects as someone other than the controller, waiting for their kinds to be served.
func (w *world) create(objects ...string) {
	w.t.Helper()
	for _, object := range objects {
		w.Eventually("an object to be accepted", func() error { return w.TryApply(object) })
	}
}

func (w *world) field(id, path string) string {
	w.t.Helper()
	query := jsonpath.New(id).AllowMissingKeys(true)
	w.Must(query.Parse("{" + path + "}"))
	var text strings.Builder
	w.Must(query.Execute(&text, w.read(id).Object))
	return text.String()
}

const envNames = ".spec.template.spec.containers[0].env[*].name"

// account is a ServiceAccount called deployer that may do anything in its namespace.
func account() []string {
	return []string{
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer} }`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: deployer}, subjects: [{kind: ServiceAccount, name: deployer}],
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin} }`,
	}
}

package apply

import (
	"slices"

	"github.com/windvane-dev/windvane/internal/kube"
)

// IsWorkload reports whether an object of a built-in kind runs Pods.
func IsWorkload(ref kube.Ref) bool { return podSpecPath(ref) != nil }

func podSpecPath(ref kube.Ref) []string {
	switch {
	case ref.IsCustom():
		return nil
	case ref.Kind == "Pod":
		return []string{"spec"}
	case ref.Kind == "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	case slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job"}, ref.Kind):
		return []string{"spec", "template", "spec"}
	}
	return nil
}

// podSpecOf returns nil for an object that is no workload.
func podSpecOf(object *Object) map[string]any {
	if !IsWorkload(object.Ref) {
		return nil
	}
	spec, _ := object.Field(podSpecPath(object.Ref)...).(map[string]any)
	return spec
}

// podTemplate returns what a workload makes its Pods from, or nil.
func podTemplate(object *Object) any {
	path := podSpecPath(object.Ref)
	if len(path) < 2 {
		return nil
	}
	return object.Field(path[:len(path)-1]...)
}

// DataKeys returns the Secrets that a workload uses, if it has claims: they may hold the only password to its data.
func DataKeys(object *Object) []kube.Ref {
	spec := podSpecOf(object)
	if len(everyOf(spec, "volumes", "persistentVolumeClaim")) == 0 && isEmpty(object.Field("spec", "volumeClaimTemplates")) {
		return nil
	}
	names := slices.Concat(everyOf(spec, "volumes", "secret", "secretName"), everyOf(spec, "volumes", "projected", "sources", "secret", "name"))
	for _, containers := range []string{"initContainers", "containers"} {
		names = slices.Concat(names, everyOf(spec, containers, "env", "valueFrom", "secretKeyRef", "name"), everyOf(spec, containers, "envFrom", "secretRef", "name"))
	}
	var keys []kube.Ref
	for _, name := range names {
		if name, ok := name.(string); ok {
			keys = append(keys, kube.NewRef(kube.Secret, object.Ref.Namespace, name))
		}
	}
	return keys
}

// everyOf returns the values at a path that leads through every item of the lists on it.
func everyOf(value any, path ...string) (found []any) {
	list, isList := value.([]any)
	switch {
	case isList:
		for _, item := range list {
			found = append(found, everyOf(item, path...)...)
		}
		return found
	case value == nil:
		return nil
	case len(path) == 0:
		return []any{value}
	}
	return everyOf(field(value, path[0]), path[1:]...)
}

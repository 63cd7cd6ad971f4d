package apply

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func parsed(t *testing.T, kind, fields string) *Object {
	t.Helper()
	objects, err := Parse("---\n{" + kind + ", metadata: {name: a}, " + fields + "}")
	if err != nil {
		t.Fatal(err)
	}
	return objects[0]
}

func TestMerge(t *testing.T) {
	const pod, service, widget = "apiVersion: v1, kind: Pod", "apiVersion: v1, kind: Service", "apiVersion: example.com/v1, kind: Widget"
	env := func(items string) string { return "spec: {containers: [{name: c, env: [" + items + "]}]}" }
	for name, c := range map[string]struct{ kind, former, wanted, live, want string }{
		"one of two repeated names is dropped": {
			pod, env("{name: A, value: a}, {name: A, value: b}"), env("{name: A, value: a}"),
			env("{name: A, value: a}, {name: A, value: b}"), env("{name: A, value: a}"),
		},
		"others' items keep their places, and the chart's get its order": {
			pod, env("{name: A}, {name: B}"), env("{name: B}, {name: A}, {name: C}"),
			env("{name: X}, {name: A}, {name: B}, {name: Z}"), env("{name: X}, {name: B}, {name: A}, {name: C}, {name: Z}"),
		},
		"a dropped list leaves others' items": {
			pod, env("{name: A}"), "spec: {containers: [{name: c}]}", env("{name: A}, {name: X}"), env("{name: X}"),
		},
		"a dropped structure takes its defaults with it": {
			pod, "spec: {containers: [{name: c, livenessProbe: {exec: {command: [a]}}}]}", "spec: {containers: [{name: c}]}",
			"spec: {containers: [{name: c, livenessProbe: {exec: {command: [a]}, periodSeconds: 10}}]}", "spec: {containers: [{name: c}]}",
		},
		"a volume has one source": {
			pod, "spec: {volumes: [{name: v}]}", "spec: {volumes: [{name: v, secret: {secretName: s}}]}",
			"spec: {volumes: [{name: v, emptyDir: {}}]}", "spec: {volumes: [{name: v, secret: {secretName: s}}]}",
		},
		"a repeated port keeps what was allotted to it": {
			service, "spec: {ports: [{port: 53}, {port: 53, protocol: UDP}]}", "spec: {ports: [{port: 53}, {port: 53, protocol: UDP}]}",
			"spec: {ports: [{port: 53, nodePort: 1}, {port: 53, protocol: UDP, nodePort: 2}]}", "spec: {ports: [{port: 53, nodePort: 1}, {port: 53, protocol: UDP, nodePort: 2}]}",
		},
		"what the chart left empty was never its own": {
			"apiVersion: v1, kind: Secret", `data: {key: "", old: YQ==}`, "type: Opaque", "data: {key: Yg==, old: YQ==}", "type: Opaque, data: {key: Yg==}",
		},
		"a null takes only the chart's keys out of a map": {
			"apiVersion: v1, kind: ConfigMap", "data: {a: b}", "data: null", "data: {a: b, theirs: c}", "data: {theirs: c}",
		},
		"an empty value that the chart drops is gone": {
			pod, `spec: {nodeSelector: {role: "", pool: a}}`, "spec: {nodeSelector: {pool: a}}", `spec: {nodeSelector: {role: "", pool: a}}`, "spec: {nodeSelector: {pool: a}}",
		},
		"the lists of an unknown kind are replaced": {
			widget, "spec: {items: [{name: a}], old: 1}", "spec: {items: [{name: b}]}",
			"spec: {items: [{name: a}, {name: x}], old: 1, theirs: 2}", "spec: {items: [{name: b}], theirs: 2}",
		},
	} {
		got := merge(parsed(t, c.kind, c.wanted), []*Object{parsed(t, c.kind, c.former)}, parsed(t, c.kind, c.live).Body)
		if diff := cmp.Diff(parsed(t, c.kind, c.want).Body, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

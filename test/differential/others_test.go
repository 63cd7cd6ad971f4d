package differential

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

const (
	// theirs is in the path of each field that another writer adds.
	theirs = "theirs"

	placeholder = ".data.token"
	filling     = "ZmlsbGVk"
)

// meddling is what another writer does to one object.
type meddling struct {
	manager string
	// kinds are those that it suits; nil stands for all.
	kinds []string
	// patch is a strategic merge patch. With none, the object is deleted.
	patch string
	// only, if set, names a field that the object must have, with one of the values.
	only   string
	values []string
	// drifts says that it changes what the chart has set.
	drifts bool
}

var (
	workloadKinds = []string{"Deployment", "StatefulSet"}

	fillsPlaceholder = &meddling{manager: "filler", kinds: []string{"Secret"}, patch: `data: {token: ` + filling + `}`, only: placeholder, values: []string{`""`}}

	meddlings = []*meddling{
		{manager: "labeller", patch: `metadata: {labels: {theirs: x}}`},
		{manager: "kubectl-annotate", patch: `metadata: {annotations: {theirs: x}}`},
		{manager: "filler", kinds: []string{"ConfigMap", "Secret"}, patch: `data: {theirs: eA==}`},
		fillsPlaceholder,
		{manager: "injector", kinds: workloadKinds, patch: `spec: {template: {spec: {containers: [{name: main, env: [{name: theirs, value: x}]}]}}}`},
		{manager: "injector", kinds: workloadKinds, patch: `spec: {template: {spec: {containers: [{name: theirs, image: "proxy:1"}]}}}`},
		{manager: "kubectl-rollout", kinds: workloadKinds, patch: `spec: {template: {metadata: {annotations: {theirs: restarted}}}}`},
		{manager: "mesh", kinds: []string{"Service"}, patch: `spec: {ports: [{name: theirs, port: 9999}]}`},
		{manager: "tokens", kinds: []string{"ServiceAccount"}, patch: `secrets: [{name: theirs}]`},
		{manager: "operator", kinds: []string{"Widget"}, patch: `spec: {config: {theirs: x}}`},
		{manager: "kubectl-edit", patch: `metadata: {labels: {tier: edited}}`, only: ".metadata.labels.tier", values: []string{`"a"`, `"b"`}, drifts: true},
		{manager: "kubectl", kinds: []string{"ConfigMap", "Secret", "Service", "Deployment", "Pod", "Widget", "Role"}, drifts: true},
	}
)

func (m *meddling) suits(name string) bool {
	return m.kinds == nil || slices.Contains(m.kinds, blueprints[name].kind)
}

// patchFor returns the patch as JSON, and its type: a custom resource takes no strategic one.
func (m *meddling) patchFor(name string) (types.PatchType, []byte) {
	patch, err := json.Marshal(parse(m.patch))
	if err != nil {
		panic(err)
	}
	if blueprints[name].kind == "Widget" {
		return types.MergePatchType, patch
	}
	return types.StrategicMergePatchType, patch
}

func (l *life) meddle(ctx context.Context, name string, m *meddling) error {
	live, found := l.now[name]
	if !found || (m.only != "" && !slices.Contains(m.values, live.fields[m.only])) {
		return nil
	}
	if m.patch == "" {
		return l.resource(name).Delete(ctx, liveName(name, l.namespace), metav1.DeleteOptions{})
	}
	patchType, patch := m.patchFor(name)
	_, err := l.resource(name).Patch(ctx, liveName(name, l.namespace), patchType, patch, metav1.PatchOptions{FieldManager: m.manager})
	return err
}

const forgetPatch = `{"metadata":{"managedFields":[{}]}}`

func (l *life) forget(ctx context.Context) error {
	for name := range l.now {
		if _, err := l.resource(name).Patch(ctx, liveName(name, l.namespace), types.MergePatchType, []byte(forgetPatch), metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func (l *life) restore(ctx context.Context) error {
	records, err := l.records(ctx)
	if err != nil {
		return err
	}
	for i := range records {
		err = errors.Join(err, remake(ctx, l.resource(secret), &records[i]))
	}
	for name, live := range l.now {
		if !blueprints[name].noRestore {
			err = errors.Join(err, remake(ctx, l.resource(name), live.object.DeepCopy()))
		}
	}
	return err
}

// remake deletes an object and creates it from its backup, as Velero would.
func remake(ctx context.Context, resource dynamic.ResourceInterface, backup *unstructured.Unstructured) error {
	if err := resource.Delete(ctx, backup.GetName(), metav1.DeleteOptions{}); err != nil {
		return err
	}
	backup.SetUID("")
	backup.SetResourceVersion("")
	backup.SetManagedFields(nil)
	if spec, _ := backup.Object["spec"].(tree); backup.GetKind() == "Service" && spec["clusterIP"] != "None" {
		// Another life may get the address and the ports meanwhile.
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
		for _, port := range spec["ports"].([]any) {
			delete(port.(tree), "nodePort")
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var refusal error
	err := sandbox.Poll(ctx, func(ctx context.Context) error {
		_, refusal = resource.Create(ctx, backup, metav1.CreateOptions{FieldManager: "restore"})
		if apierrors.IsAlreadyExists(refusal) {
			return refusal
		}
		return nil
	})
	return errors.Join(err, refusal)
}

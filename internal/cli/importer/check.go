package importer

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/plan"
	"github.com/windvane-dev/windvane/internal/frontend/release"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
)

// proposal is the cluster with the Secrets that the Releases are going to have.
type proposal struct {
	client *kube.Client
	// secrets holds a *corev1.Secret for a kube.Ref.
	secrets sync.Map
}

func (p *proposal) addSecret(secret *corev1.Secret) {
	p.secrets.Store(kube.NewRef(kube.Secret, secret.Namespace, secret.Name), secret)
}

// Object implements controller.Proposal.
func (p *proposal) Object(ctx context.Context, ref kube.Ref) ([]byte, error) {
	if secret, found := p.secrets.Load(ref); found {
		return json.Marshal(secret)
	}
	var text json.RawMessage
	_, err := p.client.Get(ctx, ref, &text)
	return text, err
}

// outcome is what applying a Release would do.
type outcome struct {
	// diff is nil if that is not known, and failure then says why.
	diff    *plan.Diff
	failure error
	// missing are the deployed objects that would be made again.
	missing []string
}

func (o outcome) changesNothing() bool { return o.diff != nil && o.diff.Action == "" }

// check plans the draft as the controller would, from the text that will be printed.
func (im *importer) check(ctx context.Context, d *draft) (outcome, error) {
	if err := d.placeValues(); err != nil {
		return outcome{}, err
	}
	if d.Secret != nil {
		im.proposal.addSecret(d.Secret)
	}
	var printed v1alpha1.Release
	text, err := yaml.Marshal(d.Release)
	if err == nil {
		err = yaml.Unmarshal(text, &printed)
	}
	if err != nil {
		return outcome{}, errUnwritable
	}
	var o outcome
	o.diff, o.missing, o.failure = im.plan(ctx, d, &printed)
	return o, nil
}

func (im *importer) plan(ctx context.Context, d *draft, object *v1alpha1.Release) (_ *plan.Diff, missing []string, _ error) {
	// Whoever imports need not be allowed to act as the account, which may not exist yet.
	object.Spec.ServiceAccountName = ""
	pass, err := im.previewer.Translate(ctx, frontEnd{release.FrontEnd{TrustedNamespaces: []string{release.AllNamespaces}}, d.origin}, object)
	if err != nil {
		return nil, nil, err
	}
	defer pass.Target.Watcher.Close()
	desired := &pass.Desired
	d.inputs = &intent.Desired{Chart: desired.Chart, Values: desired.Values}
	repairs := desired.Drift == intent.CorrectDrift
	desired.Drift, desired.SkipPreflight = intent.IgnoreDrift, true // spares a dry run of each object
	if hr := d.helmRelease; hr != nil {
		// As it will be once the records are copied, and the HelmRelease is gone.
		desired.StorageNamespace = hr.GetStorageNamespace()
		if claim := d.history.Claim(); !claim.IsZero() {
			desired.Owner = claim
		}
	}
	diff, err := im.engine.NewDriver().Diff(ctx, pass.Target, desired)
	if err != nil || diff.Action != "" || !repairs {
		return diff, nil, err
	}
	for _, object := range diff.Record.Objects {
		if object.RunsToCompletion() {
			continue
		}
		if found, err := pass.Target.CachedMetadata(ctx, object.Ref); found == nil && err == nil {
			missing = append(missing, object.Ref.String())
		}
	}
	return diff, missing, nil
}

func (o outcome) explain(e *Entry) {
	switch {
	case o.failure != nil:
		e.obstruct("What applying it would do is not known: %s.", strings.TrimSuffix(o.failure.Error(), "."))
	case len(o.missing) > 0:
		e.obstruct("Applying it would make again what has been deleted: %s.", some(o.missing))
	case !o.changesNothing():
		e.obstruct("Applying it would %s the release, as revision %d.%s", o.diff.Action, o.diff.Number, effects(o.diff))
	}
}

// effects names objects and never their content, which may be secret.
func effects(diff *plan.Diff) string {
	var changed, restarted, hooks []string
	for _, object := range diff.Applied {
		before, after := apply.Object{Body: object.Before}, apply.Object{Body: object.After}
		for _, label := range []string{kube.FluxNameLabel, kube.FluxNamespaceLabel} { // any revision takes these off
			before.Remove("metadata", "labels", label)
			after.Remove("metadata", "labels", label)
		}
		if after.Body == nil || reflect.DeepEqual(before.Body, after.Body) {
			continue
		}
		changed = append(changed, object.Ref.String())
		if pods := before.Field("spec", "template"); pods != nil && !reflect.DeepEqual(pods, after.Field("spec", "template")) {
			restarted = append(restarted, object.Ref.String())
		}
	}
	for _, object := range hook.Objects(diff.HooksToRun(slices.Concat(diff.Pre, diff.Post))) {
		hooks = append(hooks, object.Ref.String())
	}
	var pruned []string
	for _, ref := range diff.Pruned {
		pruned = append(pruned, ref.String())
	}
	var text strings.Builder
	for _, effect := range []struct {
		verb  string
		names []string
	}{{"changes", changed}, {"restarts the Pods of", restarted}, {"deletes", pruned}, {"runs the hooks", hooks}} {
		if len(effect.names) > 0 {
			fmt.Fprintf(&text, " It %s %s.", effect.verb, some(effect.names))
		}
	}
	return text.String()
}

// some lists the first few of many names.
func some(names []string) string {
	const shown = 4
	if len(names) > shown+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

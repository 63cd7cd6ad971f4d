package controller

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// The annotations that work on an owner of any kind, beside intent.SuspendAnnotation.
const (
	// RetryAnnotation asks, with each new value, for a stalled operation to be retried now.
	RetryAnnotation = annotationPrefix + "retry"
	// RerunFailedHooksAnnotation, set to "true", lets retries run a hook again that its chart allows one try.
	RerunFailedHooksAnnotation = annotationPrefix + "rerun-failed-hooks"
	// PreflightAnnotation, set to "false", lets a revision go ahead without dry runs.
	PreflightAnnotation = annotationPrefix + "preflight"
	// DeletionPolicyAnnotation is Delete, KeepData or Orphan.
	DeletionPolicyAnnotation = annotationPrefix + "deletion-policy"
	// GiveUpAfterAnnotation is how long an uninstall may take.
	GiveUpAfterAnnotation = annotationPrefix + "give-up-after"
	// SkipDeleteHooksAnnotation, set to "true", skips the pre-delete and post-delete hooks.
	SkipDeleteHooksAnnotation = annotationPrefix + "skip-delete-hooks"

	annotationPrefix = "windvane.dev/"
	// The next two names also work under operator-sdk's prefix.
	operatorSDKPrefix = "helm.sdk.operatorframework.io/"
	ignoreFailureName = "uninstall-failure-ignore"
	deleteRetriesName = "uninstall-delete-retries"

	reasonBadAnnotation = "InvalidAnnotation"
)

// Subject names the object in a windvane command, such as "shop -n default".
func (p *Pass) Subject() string {
	return strings.TrimPrefix(p.KubectlSubject(), "release.windvane.dev/")
}

// KubectlSubject names the object in a kubectl command. Kinds and names hold nothing that a shell would read.
func (p *Pass) KubectlSubject() string {
	subject := strings.ToLower(p.loop.front.Kind().GroupKind().String()) + "/" + p.Object.GetName()
	if namespace := p.Object.GetNamespace(); namespace != "" {
		subject += " -n " + namespace
	}
	return subject
}

func (p *Pass) annotateCommand(key string, value bool) string {
	return "kubectl annotate --overwrite " + p.KubectlSubject() + " " + key + "=" + strconv.FormatBool(value)
}

// Annotation parses an annotation of the object. A malformed one is reported, and counts as absent.
func Annotation[T any](p *Pass, key string, parse func(string) (T, error)) (value T, ok bool) {
	text, present := p.Object.GetAnnotations()[key]
	if !present {
		return value, false
	}
	parsed, err := parse(strings.TrimSpace(text))
	if err != nil {
		p.Notice(reasonBadAnnotation, fmt.Sprintf("The annotation %s is ignored: %.200s.", key, err.Error()))
		return value, false
	}
	return parsed, true
}

// RemoveAnnotation takes a request that has been served off the object.
func (p *Pass) RemoveAnnotation(ctx context.Context, key string) error {
	return p.annotate(ctx, key, nil)
}

// annotate sets an annotation or, with nil, removes it. It fails if someone has given it another value meanwhile.
func (p *Pass) annotate(ctx context.Context, key string, value *string) error {
	updated := copyOf(p.Object)
	annotations, path := maps.Collect(maps.All(updated.GetAnnotations())), "/metadata/annotations/"+strings.ReplaceAll(key, "/", "~1")
	write := kube.Write{Patch: types.MergePatchType, Manager: fieldManager, Body: map[string]any{
		"metadata": map[string]any{"uid": updated.GetUID(), "annotations": map[string]*string{key: value}},
	}}
	if before, present := annotations[key]; present {
		change := patchOperation{"replace", path, value}
		if value == nil {
			change.Op = "remove"
		}
		write.Patch, write.Body = types.JSONPatchType, []patchOperation{{"test", "/metadata/uid", updated.GetUID()}, {"test", path, before}, change}
	}
	resourceVersion, err := p.own().Amend(ctx, p.ref(), write)
	if err != nil {
		return fmt.Errorf("changing the annotation %s: %w", key, err)
	}
	if delete(annotations, key); value != nil {
		annotations[key] = *value
	}
	updated.SetAnnotations(annotations)
	p.wrote(updated, resourceVersion)
	return nil
}

// readAnnotations lays the choices made by annotation over the front end's.
func (p *Pass) readAnnotations() {
	desired, annotations := &p.Desired, p.Object.GetAnnotations()
	if request := annotations[RetryAnnotation]; request != "" {
		desired.Retry = strings.TrimPrefix(desired.Retry+"\n"+request, "\n")
	}
	if rerun, ok := Annotation(p, RerunFailedHooksAnnotation, strconv.ParseBool); ok {
		desired.RerunFailedHooks = rerun
	}
	if preflight, ok := Annotation(p, PreflightAnnotation, strconv.ParseBool); ok {
		desired.SkipPreflight = !preflight
	}
	desired.Suspend = desired.Suspend || annotations[intent.SuspendAnnotation] == "true"
	desired.AskedBy = whoAsked(p.Object)
	deletion := desired.Deletion
	if deletion == nil {
		if err := p.ReadGate(); err != nil {
			p.Invalid(err)
		}
		deletion = &intent.Deletion{} // so that a malformed choice is reported before it matters
	}
	p.ReadDeletionChoices(deletion)
}

// ReadDeletionChoices lays the choices made by annotation over a deletion.
func (p *Pass) ReadDeletionChoices(deletion *intent.Deletion) {
	desired, annotations := &p.Desired, p.Object.GetAnnotations()
	if policy, chosen := annotations[DeletionPolicyAnnotation]; chosen {
		deletion.Orphan, desired.KeepData = false, false
		switch strings.ToLower(strings.TrimSpace(policy)) {
		case "delete":
		case "keepdata":
			desired.KeepData = true
		case "orphan":
			deletion.Orphan = true
		default: // whoever wrote it wanted something kept
			deletion.Orphan = true
			p.Notice(reasonBadAnnotation, fmt.Sprintf("The annotation %s is %.60q, and not Delete, KeepData or Orphan. It counts as Orphan.", DeletionPolicyAnnotation, policy))
		}
	}
	deletion.Orphan = deletion.Orphan || desired.Suspend
	if after, ok := Annotation(p, GiveUpAfterAnnotation, time.ParseDuration); ok {
		deletion.GiveUpAfter = max(after, time.Nanosecond)
	}
	if skip, _ := Annotation(p, SkipDeleteHooksAnnotation, strconv.ParseBool); skip {
		uninstall := desired.OperationFor(record.Uninstall)
		uninstall.SkipHooks = true
		desired.Overrides = maps.Collect(maps.All(desired.Overrides))
		desired.Overrides[record.Uninstall] = uninstall
	}
	p.readRetries(deletion)
}

// readRetries reads how often an uninstall may fail. Ignoring failure with no count gives up at the first.
func (p *Pass) readRetries(deletion *intent.Deletion) {
	for _, prefix := range []string{operatorSDKPrefix, annotationPrefix} {
		if ignore, _ := Annotation(p, prefix+ignoreFailureName, strconv.ParseBool); ignore && deletion.Retries == nil {
			deletion.Retries = new(0)
		}
		if retries, ok := Annotation(p, prefix+deleteRetriesName, func(text string) (uint64, error) { return strconv.ParseUint(text, 10, 31) }); ok {
			deletion.Retries = new(int(retries))
		}
	}
}

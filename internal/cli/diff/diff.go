// Package diff previews releases, from a chart or from files of objects, in reports that hold no secret.
package diff

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine/plan"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// What becomes of an object.
const (
	create = "create"
	change = "change"
	prune  = "prune"
	keep   = "keep"
)

// Report is what a deploy would do.
type Report struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Object stands for the release, and File holds it. Of a file that cannot be read, there is only File and Error.
	Object string `json:"object,omitempty"`
	File   string `json:"file,omitempty"`
	// Remote says that the release is in another cluster than its object.
	Remote bool `json:"remote,omitempty"`
	// Error is why there is no preview.
	Error string `json:"error,omitempty"`
	// Action is empty if no revision would be made or carried on.
	Action   record.Action `json:"action,omitempty"`
	Revision int           `json:"revision"`
	Resumes  bool          `json:"resumes,omitempty"`
	// From is set if this compares two revisions, and is the first of them.
	From int `json:"from,omitempty"`
	// Digest names the plan, for deploy --plan or an approval.
	Digest string   `json:"digest,omitempty"`
	Risks  []string `json:"risks,omitempty"`
	// NeedsRetry says that the release was rolled back from these inputs, and that only a retry would do this.
	NeedsRetry bool     `json:"needsRetry,omitempty"`
	Objects    []Object `json:"objects"`
	Unchanged  int      `json:"unchanged"`
	Hooks      []Hook   `json:"hooks"`
	// Untried counts the objects and hooks that the account may not dry-run.
	Untried int `json:"untried,omitempty"`
	// Warnings say what was left unchecked.
	Warnings []string `json:"warnings,omitempty"`

	refusals map[kube.Ref]string
}

// Object is an object that would be created, changed, pruned, or kept though it has left the chart.
type Object struct {
	Action     string `json:"action"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	// Recreated says that it would be deleted and made again.
	Recreated bool `json:"recreated,omitempty"`
	// Reason is why it would be kept.
	Reason string `json:"reason,omitempty"`
	// Diff is the hunks of a unified diff.
	Diff string `json:"diff,omitempty"`
	// Refusal is why the API server would refuse the change.
	Refusal string `json:"refusal,omitempty"`
}

// Hook is a hook that would run.
type Hook struct {
	Event  string `json:"event"`
	Object string `json:"object"`
	// Refusal is why the API server would refuse it.
	Refusal string `json:"refusal,omitempty"`
}

// New returns the report on a preview, whose bodies it changes.
func New(release kube.Release, preview *plan.Diff) (*Report, error) {
	r := &Report{
		Name: release.Name, Namespace: release.Namespace, Action: preview.Action, Revision: preview.Number, Resumes: preview.Recorded != nil && preview.Action != "",
		NeedsRetry: preview.NeedsRetry, Objects: []Object{}, Hooks: []Hook{}, Warnings: preview.Warnings, Untried: len(preview.Untried),
		Digest: preview.Summary.Digest,
	}
	masker := newMasker(preview)
	r.refusals = map[kube.Ref]string{}
	for ref, refusal := range preview.Refusals {
		r.refusals[ref] = masker.secrets.Apply(refusal)
	}
	for _, risk := range preview.Summary.Risks {
		r.Risks = append(r.Risks, masker.secrets.Apply(risk))
	}
	for _, crd := range preview.CRDs.Missing {
		r.add(create, crd.Ref)
	}
	for _, crd := range preview.CRDs.Outdated {
		r.add(change, crd.Ref)
	}
	r.add(change, preview.CRDs.Denied...) // whoever deploys may have more rights
	for i := range preview.Applied {
		if err := r.addApplied(&preview.Applied[i], masker); err != nil {
			return nil, err
		}
	}
	r.add(prune, preview.Pruned...)
	for _, kept := range preview.Kept {
		r.add(keep, kept.Ref)
		r.Objects[len(r.Objects)-1].Reason = kept.Why
	}
	for _, step := range preview.HooksToRun(slices.Concat(preview.Pre, preview.Post)) {
		r.Hooks = append(r.Hooks, Hook{step.Event.String(), step.Object.Ref.String(), r.refusals[step.Object.Ref]})
	}
	return r, nil
}

func (r *Report) add(action string, refs ...kube.Ref) {
	for _, ref := range refs {
		r.Objects = append(r.Objects, Object{
			Action: action, APIVersion: ref.GVK().GroupVersion().String(), Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Refusal: r.refusals[ref],
		})
	}
}

func (r *Report) addApplied(applied *plan.ObjectDiff, masker *masker) error {
	dropCopies(applied.Before)
	dropCopies(applied.After)
	switch {
	case applied.Before == nil:
		r.add(create, applied.Ref)
	case r.refusals[applied.Ref] == "" && reflect.DeepEqual(applied.Before, applied.After):
		r.Unchanged++
		return nil
	default:
		r.add(change, applied.Ref)
	}
	object := &r.Objects[len(r.Objects)-1]
	object.Recreated = applied.Recreated
	if object.Refusal != "" {
		return nil
	}
	masker.mask(applied.Ref, applied.Before, applied.After)
	var texts [2][]byte
	for i, body := range []map[string]any{applied.Before, applied.After} {
		if body == nil {
			continue
		}
		var err error
		if texts[i], err = yaml.Marshal(body); err != nil {
			return fmt.Errorf("showing %s: %w", applied.Ref, err)
		}
	}
	object.Diff = strings.TrimPrefix(udiff.Unified("live", "wanted", string(texts[0]), string(texts[1])), "--- live\n+++ wanted\n")
	return nil
}

// Differs reports whether a deploy would change anything, if only by making a revision.
func (r *Report) Differs() bool { return r.Action != "" || len(r.Objects) > 0 }

// Failed reports whether there is no preview, or the API server would refuse a change.
func (r *Report) Failed() bool {
	return r.Error != "" || slices.ContainsFunc(r.Objects, func(o Object) bool { return o.Refusal != "" }) ||
		slices.ContainsFunc(r.Hooks, func(h Hook) bool { return h.Refusal != "" })
}

const untriedNote = "This account may not dry-run some objects, so those were compared with the record and the live ones. " +
	"New defaults, admission and refusals do not show."

// Text returns the diffs, the hooks and a summary.
func (r *Report) Text(out term.Stream) string {
	if r.Error != "" {
		return out.Paint(term.Red, strings.TrimPrefix(r.Object+" in "+r.File, " in ")+": cannot be previewed: "+r.Error) + "\n"
	}
	warnings := slices.Clip(r.Warnings)
	if r.Untried > 0 {
		warnings = append(warnings, untriedNote)
	}
	notes := ""
	if len(warnings) > 0 {
		notes = out.Paint(term.Faint, strings.Join(warnings, "\n")) + "\n"
	}
	if !r.Differs() && r.From == 0 {
		return notes + out.Paint(term.Plain, fmt.Sprintf("%s: no changes. Revision %d is deployed with these inputs.\n", r.Name, r.Revision))
	}
	return strings.TrimLeft(strings.TrimRight(r.changes(out), "\n")+"\n\n", "\n") + notes + out.Paint(term.Bold, r.Name+": "+r.summary()) + "\n" + r.planText(out)
}

// planText returns the risks and the digest, if there is a plan to decide on.
func (r *Report) planText(out term.Stream) (text string) {
	for _, risk := range r.Risks {
		text += out.Paint(term.Yellow, "  risk: "+risk) + "\n"
	}
	if r.Action != "" {
		text += "  plan: " + r.Digest + "\n"
	}
	return text
}

// changes returns the diffs and the hooks.
func (r *Report) changes(out term.Stream) string {
	var text strings.Builder
	for i := range r.Objects {
		text.WriteString(r.Objects[i].text(out))
	}
	for _, hook := range r.Hooks {
		text.WriteString(out.Paint(term.Bold, fmt.Sprintf("run %s hook %s", hook.Event, hook.Object)) + "\n")
		text.WriteString(refusalText(out, hook.Refusal))
	}
	return text.String()
}

// summary completes a sentence about the release. It holds no text of anyone else's.
func (r *Report) summary() string {
	counts := map[string]int{}
	for i := range r.Objects {
		counts[r.Objects[i].Action]++
	}
	if r.From > 0 {
		return fmt.Sprintf("differs from revision %d to %d by: %d new, %d changed, %d gone, %d unchanged.", r.From, r.Revision, counts[create], counts[change], counts[prune], r.Unchanged)
	}
	what := fmt.Sprintf("would %s, as revision %d", r.Action, r.Revision)
	switch {
	case r.Resumes:
		what = fmt.Sprintf("would carry on the %s of revision %d", r.Action, r.Revision)
	case r.NeedsRetry:
		what = "was rolled back from these inputs. A retry " + what
	case r.Action == "":
		what = fmt.Sprintf("would correct drift from revision %d", r.Revision)
	}
	if r.Remote {
		what += ", in another cluster"
	}
	return fmt.Sprintf("%s: %d to create, %d to change, %d to prune, %d to keep, %d unchanged.", what,
		counts[create], counts[change], counts[prune], counts[keep], r.Unchanged)
}

func (o *Object) text(out term.Stream) string {
	title := o.Action + " " + kube.Ref{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}.String()
	if o.Action == keep {
		title += ", which has left the chart (" + o.Reason + ")"
	} else if o.Recreated {
		title += ", by deleting it and making it again"
	}
	var text strings.Builder
	text.WriteString(out.Paint(term.Bold, title) + "\n")
	text.WriteString(refusalText(out, o.Refusal))
	styles := map[byte]term.Style{'+': term.Green, '-': term.Red, '@': term.Cyan}
	for line := range strings.Lines(o.Diff) {
		text.WriteString(out.Paint(styles[line[0]], strings.TrimSuffix(line, "\n")) + "\n")
	}
	if o.Diff != "" {
		text.WriteString("\n")
	}
	return text.String()
}

func refusalText(out term.Stream, refusal string) string {
	if refusal == "" {
		return ""
	}
	return out.Paint(term.Red, "This would fail: "+refusal) + "\n\n"
}

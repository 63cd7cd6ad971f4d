package doctor

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/record"
)

// Repair makes the findings' fixes in order, and returns how many findings it
// has got past. It writes to records only, and to none that has changed since
// the diagnosis: that is record.ErrStale.
func (g *Diagnosis) Repair(ctx context.Context) (done int, err error) {
	if err := g.ledger.ConfirmHead(ctx, g.seen.History.Head()); err != nil {
		return 0, err
	}
	for i, finding := range g.Findings {
		if finding.repair == nil {
			continue
		}
		if err := finding.repair(ctx); err != nil {
			return i, err
		}
	}
	return len(g.Findings), nil
}

// unlock keeps the journal of Windvane's own install or upgrade, so that it can still be resumed.
func (g *Diagnosis) unlock(ctx context.Context, revision *record.Revision) error {
	if revision.Unfinished() && revision.Journal.Action != record.Uninstall {
		return g.ledger.SetStatus(ctx, revision, common.StatusFailed, "Interrupted while "+revision.Status.String())
	}
	return g.ledger.CloseStale(ctx, revision)
}

func (g *Diagnosis) deleteRecords(ctx context.Context, revisions record.History) error {
	for _, revision := range revisions {
		if err := g.scope.Store.Delete(ctx, revision); err != nil {
			return err
		}
	}
	return nil
}

// mapAPIs rewrites the manifest of a record, so that Helm can read its objects again.
func (g *Diagnosis) mapAPIs(ctx context.Context, revision *record.Revision, successors map[schema.GroupVersionKind]schema.GroupVersionKind) error {
	p, err := g.ledger.Read(ctx, revision)
	if err != nil {
		return err
	}
	release, err := p.Payload.Release()
	if err != nil {
		return err
	}
	if release.Manifest, err = mapManifest(release.Manifest, successors); err != nil {
		return fmt.Errorf("rewriting the manifest: %w", err)
	}
	text, err := json.Marshal(release)
	if err != nil {
		return err
	}
	if p.Payload, err = record.DecodePayload(base64.StdEncoding.AppendEncode(nil, text)); err != nil {
		return err
	}
	p.Content = nil
	if revision.Journal != nil {
		revision.Journal.Seal = (&record.Content{Manifest: release.Manifest, Hooks: release.Hooks}).Seal()
	}
	return g.ledger.Write(ctx, revision, p.Payload)
}

var documentStart = regexp.MustCompile(`(?m)^---`)

// mapManifest gives each object of a removed API its successor's apiVersion, or
// leaves it out if the successor is empty. Other documents stay as they are.
func mapManifest(manifest string, successors map[schema.GroupVersionKind]schema.GroupVersionKind) (string, error) {
	removed := func(object *apply.Object) bool { _, ok := successors[object.Ref.GVK()]; return ok }
	var mapped strings.Builder
	for i, document := range documentStart.Split(manifest, -1) {
		if i > 0 {
			document = "---" + document
		}
		objects, err := apply.Parse(document)
		if err != nil {
			return "", err
		}
		if !slices.ContainsFunc(objects, removed) {
			mapped.WriteString(document)
			continue
		}
		for _, object := range objects {
			if successor := successors[object.Ref.GVK()]; !successor.Empty() {
				object.Set(successor.GroupVersion().String(), "apiVersion")
			} else if removed(object) {
				continue
			}
			text, err := yaml.Marshal(object.Body)
			if err != nil {
				return "", err
			}
			mapped.WriteString("---\n" + string(text))
		}
	}
	return mapped.String(), nil
}

package diff

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/frontend/release"
	"github.com/windvane-dev/windvane/internal/kube"
)

const (
	// releasesAtOnce hides the API server's latency, and bounds the memory that large charts take.
	releasesAtOnce = 8
	discoveryAge   = time.Minute
	// newUID stands for that of an object which does not exist yet: an ownerReference needs one.
	newUID = "00000000-0000-0000-0000-000000000000"
)

// Kind is a kind of object that stands for a release.
type Kind struct {
	controller.FrontEnd
	// Schema and Selector are set for an operator's own kind, whose spec is the chart's values.
	Schema   Schema
	Selector labels.Selector
}

// Previewer tells what the controllers would do with objects.
type Previewer struct {
	Client *kube.Client
	Engine *engine.Engine
	Kinds  []Kind
	// Namespace is for the objects that name none.
	Namespace string
	// ArtifactServer is that of controller.Previewer.
	ArtifactServer string
}

// Preview returns a report for each release of the files, in their order, after those on what could not be read.
// What is wrong with one release is in its report, and does not keep the others from theirs.
func (p *Previewer) Preview(ctx context.Context, files *Files) ([]*Report, error) {
	proposed, err := files.place(ctx, p.Client, p.Namespace)
	if err != nil {
		return nil, err
	}
	translator := controller.NewPreviewer(ctx, p.Client.Cluster, proposed)
	translator.ArtifactServer = p.ArtifactServer
	reports, seen := slices.Clone(files.failures), map[kube.ID]bool{}
	var group errgroup.Group
	group.SetLimit(releasesAtOnce)
	for _, given := range files.objects {
		i := slices.IndexFunc(p.Kinds, func(kind Kind) bool { return kind.serves(given) })
		if i < 0 || seen[given.Ref.ID()] {
			continue
		}
		seen[given.Ref.ID()] = true
		report := &Report{}
		reports = append(reports, report)
		if nulls := nullsIn("spec.values", given.Field("spec", "values")); nulls != nil && given.Ref.Is(release.FrontEnd{}.Kind()) {
			files.Warnings = append(files.Warnings, fmt.Sprintf(
				"%s: kubectl apply drops the null at %s, so the chart's default stays. To remove it, write spec.values as a string.", given.Ref.Name, strings.Join(nulls, ", ")))
		}
		group.Go(func() error {
			if err := p.previewOne(ctx, translator, p.Kinds[i], given, report); err != nil {
				*report = Report{Name: given.Ref.Name, Namespace: given.Ref.Namespace, Objects: []Object{}, Hooks: []Hook{}, Error: err.Error()}
			}
			report.Object, report.File = given.Ref.String(), given.file
			return ctx.Err()
		})
	}
	return reports, group.Wait()
}

func (k Kind) serves(given fileObject) bool {
	object := unstructured.Unstructured{Object: given.Body}
	// The groups of Release and HelmRelease have no other kind, so another is a misspelling, which checkFields reports.
	isOfKind := given.Ref.Is(k.Kind()) || (k.Schema == nil && given.Ref.Group == k.Kind().Group)
	return isOfKind && (k.Selector == nil || k.Selector.Matches(labels.Set(object.GetLabels())))
}

func (p *Previewer) previewOne(ctx context.Context, translator *controller.Previewer, kind Kind, given fileObject, report *Report) error {
	object, warnings, err := kind.decode(ctx, translator, given)
	if err != nil {
		return err
	}
	pass, err := translator.Translate(ctx, kind.FrontEnd, object)
	if err != nil {
		return err
	}
	defer pass.Target.Watcher.Close()
	desired := &pass.Desired
	if desired.Suspend {
		desired.Suspend, warnings = false, append(warnings, suspendedWarning)
	}
	if desired.Deletion != nil {
		return errors.New("it is being deleted")
	}
	preview, err := p.Engine.NewDriver().Diff(ctx, pass.Target, desired)
	if err != nil {
		return err
	}
	found, err := New(desired.Release, preview)
	if err == nil {
		*report = *found
		report.Remote, report.Warnings = desired.Remote, slices.Concat(slices.Compact(warnings), pass.Notices(), report.Warnings)
	}
	return err
}

const suspendedWarning = "It is suspended. This is what resuming it would do."

// decode returns an object of the files as its controller would get it, were it not suspended.
func (k Kind) decode(ctx context.Context, proposed controller.Proposal, given fileObject) (_ client.Object, warnings []string, err error) {
	if given.isEncrypted() {
		return nil, nil, errors.New("it is encrypted: decrypt it first")
	} else if k.Schema == nil {
		if err := k.checkFields(given); err != nil {
			return nil, nil, err
		}
	}
	var object unstructured.Unstructured
	text, err := proposed.Object(ctx, given.Ref)
	if err == nil {
		err = utiljson.Unmarshal(text, &object.Object)
	}
	if err != nil {
		return nil, nil, err
	}
	object.SetNamespace(given.Ref.Namespace)
	object.SetUID(cmp.Or(object.GetUID(), newUID))
	if k.Schema != nil {
		if shape, err := k.Schema(); err != nil {
			warnings = append(warnings, fmt.Sprintf("The defaults of its CRD are left out: %v.", err))
		} else {
			fillDefaults(object.Object, shape)
		}
		return &object, warnings, nil
	}
	if suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend"); suspended {
		unstructured.RemoveNestedField(object.Object, "spec", "suspend")
		warnings = append(warnings, suspendedWarning)
	}
	typed := k.NewObject()
	if text, err = json.Marshal(object.Object); err == nil {
		err = json.Unmarshal(text, typed)
	}
	return typed, warnings, err
}

// checkFields finds a misspelt field, which kubectl would refuse too.
func (k Kind) checkFields(given fileObject) error {
	if served := k.Kind(); given.Ref.GVK() != served {
		return fmt.Errorf("its apiVersion and kind must be %s and %s", served.GroupVersion(), served.Kind)
	}
	body, err := json.Marshal(given.Body)
	if err != nil {
		return err
	}
	return yaml.UnmarshalStrict(body, k.NewObject())
}

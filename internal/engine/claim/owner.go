// Package claim finds out who owns a release, and whether someone else's operation on it is alive.
package claim

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/engine/scope"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Finder looks for the others who have a say in a release.
type Finder struct {
	*scope.Scope
	Ledger *ledger.Ledger
}

// Observe adds to an observation who else has a say in the release.
func (f *Finder) Observe(ctx context.Context, o *rules.Observation) (err error) {
	head := o.History.Head()
	if claim := o.History.Claim(); !claim.IsZero() && claim != f.Desired.Owner {
		if o.Claimant, err = f.FindClaimant(ctx, claim); err != nil {
			return err
		}
	}
	if err := f.observeAdoption(ctx, o, head); err != nil {
		return err
	}
	if o.OwnsOperation(head) && !o.BuiltFromInputs(head) && head.Journal.Holder.Generation > f.Desired.Holder.Generation {
		owner, err := f.findOwner(ctx, f.Desired.Owner)
		if err != nil {
			return err
		}
		o.OwnerIsCurrent = owner != nil && owner.Metadata.Generation == f.Desired.Holder.Generation
	}
	if head.Busy() && !o.OwnsOperation(head) && o.MayTouch() && !f.Desired.Suspend {
		o.OtherOperation, err = f.Activity(ctx, head)
	}
	return err
}

func (f *Finder) observeAdoption(ctx context.Context, o *rules.Observation, head *record.Revision) error {
	if !f.Desired.Adopt.SameChart || o.History.Claim() == f.Desired.Owner || o.IsInherited() || f.Desired.Chart == nil {
		return nil
	}
	content, err := f.Ledger.Content(ctx, head)
	if ledger.IsUnusable(err) {
		o.HeadChart = f.Desired.Chart.Helm.Name()
		return nil
	} else if err == nil {
		o.HeadChart = content.ChartName().Name
	}
	return err
}

// FindClaimant looks for the object that claims a release. Where it may not look, the object is taken to be there.
func (f *Finder) FindClaimant(ctx context.Context, claim record.Owner) (rules.Claimant, error) {
	owner, err := f.findOwner(ctx, claim)
	hasField := claim.Group == "windvane.dev" || claim.Group == "helm.toolkit.fluxcd.io"
	switch {
	case apierrors.IsForbidden(err):
		return rules.ClaimantUnseen, nil
	case err != nil:
		return rules.NoClaimant, err
	case owner == nil:
		return rules.ClaimantGone, nil
	case hasField && owner.Spec.Suspend == true, owner.Metadata.Annotations[intent.SuspendAnnotation] == "true":
		return rules.ClaimantSuspended, nil
	}
	return rules.ClaimantActive, nil
}

// ownerObject is what the engine reads of an owner.
type ownerObject struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ Suspend any } // in an operator's own kind it may be a value of any type
}

// findOwner reads the object that a claim names from the API server; it is nil if there is none. A claim
// can be forged, so the process uses its own rights only for objects of the owner's kind and namespace.
func (f *Finder) findOwner(ctx context.Context, claim record.Owner) (found *ownerObject, err error) {
	client, neighbour := cmp.Or(f.Desired.Home, f.View.Client), f.Desired.Owner
	neighbour.Name = claim.Name
	if neighbour == claim {
		client = client.As(kube.Account{})
	}
	served, err := client.Discover(ctx, time.Second)
	if err != nil {
		return nil, err
	}
	for _, resource := range served.Kinds() {
		kind := resource.Kind.GroupKind()
		if record.NewOwner(kind, claim.Namespace, claim.Name) != claim {
			continue
		}
		query := kube.Query{Namespace: claim.Namespace}
		if len(claim.Name) < validation.LabelValueMaxLength-1 { // else it may have been shortened
			query.Fields = fields.OneTermEqualSelector("metadata.name", claim.Name).String()
		}
		err = client.Each(ctx, resource, query, func(text []byte) error {
			var object ownerObject
			err := json.Unmarshal(text, &object)
			if err == nil && record.NewOwner(kind, claim.Namespace, object.Metadata.Name) == claim {
				found = &object
			}
			return err
		})
	}
	if err != nil && !kube.IsGone(err) {
		return nil, fmt.Errorf("looking for %s, which claims the release: %w", claim, err)
	}
	return found, nil
}

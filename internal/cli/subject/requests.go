package subject

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/windvane-dev/windvane/internal/engine/rules"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/command"
	"github.com/windvane-dev/windvane/internal/kube"
)

// This file holds what people ask of an object's controller, and where its answers show.

// WhoAmI returns the name that the API server knows the command's user by, and the CI job if there is one.
func WhoAmI(ctx context.Context, client *kube.Client) (string, error) {
	var review authenticationv1.SelfSubjectReview
	if err := client.Exchange(ctx, kube.NewRef(authenticationv1.SchemeGroupVersion.WithKind("SelfSubjectReview"), "", ""), kube.Write{Body: review}, &review); err != nil {
		return "", fmt.Errorf("asking the API server who you are: %w", err)
	}
	if job := command.CIJob(); job != "" {
		return review.Status.UserInfo.Username + " (" + job + ")", nil
	}
	return review.Status.UserInfo.Username, nil
}

// Message returns what the status says of the present generation, or "". Where the schema drops the generation, it is the latest.
func (o *Object) Message() string {
	ready := meta.FindStatusCondition(o.Status.Conditions, controller.ConditionReady)
	if ready == nil || (ready.ObservedGeneration != 0 && !o.Reported()) {
		return ""
	}
	return ready.Message
}

// Reason returns why the object is Stalled or Ready, or "" while it is neither.
func (o *Object) Reason() string {
	for _, name := range []string{controller.ConditionStalled, controller.ConditionReady} {
		if meta.IsStatusConditionTrue(o.Status.Conditions, name) {
			return meta.FindStatusCondition(o.Status.Conditions, name).Reason
		}
	}
	return ""
}

// IsHeld reports whether the object's release stays at an earlier revision, because a person has asked for that.
func (o *Object) IsHeld() bool {
	return o.Metadata.Annotations[controller.HeldAnnotation] != "" || strings.HasPrefix(o.Message(), rules.RolledBackOnRequest)
}

// RollbackRequest returns the one that the controller has yet to answer. To is 0 if there is none.
func (o *Object) RollbackRequest() intent.RollbackRequest {
	request, _ := controller.ParseRollback(o.Metadata.Annotations[controller.RollbackAnnotation]) // the controller reports a malformed one
	return request
}

// Annotate sets an annotation or, with nil, removes it.
func (o *Object) Annotate(ctx context.Context, client *kube.Client, key string, value *string) error {
	return o.annotate(ctx, client, map[string]*string{key: value})
}

func (o *Object) annotate(ctx context.Context, client *kube.Client, annotations map[string]*string) error {
	if err := o.checkServed(); err != nil {
		return err
	}
	var p patch
	p.Metadata.Annotations = annotations
	return o.send(ctx, client, &p)
}

// Objects returns the fleet's objects of a namespace, or with "" of all, that have the labels, in order.
func (f *Fleet) Objects(namespace string, selector labels.Selector) (objects []*Object) {
	for _, found := range f.Subjects {
		if o := found.Object; o != nil && (namespace == "" || o.Ref.Namespace == namespace) && selector.Matches(found.Labels()) {
			objects = append(objects, o)
		}
	}
	slices.SortFunc(objects, func(a, b *Object) int { return strings.Compare(a.Ref.String(), b.Ref.String()) })
	return objects
}

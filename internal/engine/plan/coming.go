package plan

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// A dry run is judged by the cluster as it is now. This file picks out the answers that
// say nothing yet, because what they depend on comes with the same revision, or is away.

// wordingByKind lists the kinds whose objects decide whether others are admitted, and how the API server words such a refusal.
var wordingByKind = map[string]*regexp.Regexp{
	"LimitRange":                       regexp.MustCompile(`(usage|ratio) per (Container|Pod|PersistentVolumeClaim)|quota|must be less than or equal to`),
	"PriorityClass":                    regexp.MustCompile(`no PriorityClass with name`),
	"ResourceQuota":                    regexp.MustCompile(`quota`),
	"RuntimeClass":                     regexp.MustCompile(`RuntimeClass`),
	"ServiceAccount":                   regexp.MustCompile(`error looking up service account`),
	"StorageClass":                     regexp.MustCompile(`must support resize`),
	"ValidatingAdmissionPolicy":        regexp.MustCompile(`ValidatingAdmissionPolicy`),
	"ValidatingAdmissionPolicyBinding": regexp.MustCompile(`ValidatingAdmissionPolicy`),
}

var (
	webhookIsAway  = regexp.MustCompile(`failed calling webhook|conversion webhook for`)
	refusesDryRuns = regexp.MustCompile(`(?i)(not support|unsupported).{0,20}dry.?run|dry.?run.{0,20}(not supported|unsupported)`)
	// byAdmission matches the refusals that a Namespace's labels can switch on and off.
	byAdmission = regexp.MustCompile(`violates PodSecurity|denied (the )?request`)
	// byRBAC matches the authorizer, and the rule that nobody grants rights that they lack.
	byRBAC = regexp.MustCompile(`cannot \w+ resource|is attempting to grant RBAC permissions`)
)

// coming is what a revision creates or changes that other objects are judged by.
type coming struct {
	// kinds are the built-in kinds of which some object changes, and customKinds those whose CRD does.
	kinds       sets.Set[string]
	customKinds sets.Set[schema.GroupKind]
	namespaces  sets.Set[string]
	// ownNamespace is the release's, if it is to be created where it is missing.
	ownNamespace string
	// services are those that exist and change, and so may free a port or an address.
	services sets.Set[kube.Ref]
	// webhooks are the chart's own, whose server may change even if they do not.
	webhooks []string
	// users are those to whom the chart's bindings give rights. bindsGroups says that some go to groups, which may hold anyone.
	users       []string
	bindsGroups bool
	// unanswered holds the kinds for which a webhook has not answered. Each further try would wait for it again.
	unanswered sync.Map
}

func newComing(p *Plan, changes []apply.Change, desired *intent.Desired) *coming {
	c := &coming{kinds: sets.New[string](), customKinds: sets.New[schema.GroupKind](), namespaces: sets.New[string](), services: sets.New[kube.Ref]()}
	if desired.CreateNamespace && p.Action == record.Install {
		c.ownNamespace = desired.Release.Namespace
	}
	hooks := hook.Objects(slices.Concat(p.Pre, p.Post))
	changed := slices.Concat(p.CRDs.Outlines(), hooks)
	for _, change := range changes {
		changed = append(changed, change.Object)
		if change.Exists && change.Object.Ref.Is(kube.Service) {
			c.services.Insert(change.Object.Ref)
		}
	}
	for _, object := range changed {
		c.kinds.Insert(object.Ref.Kind)
		for _, kind := range apply.ServedKinds(object) {
			c.customKinds.Insert(kind.GroupKind())
		}
		if object.Ref.Is(kube.Namespace) {
			c.namespaces.Insert(object.Ref.Name)
		}
	}
	for _, object := range slices.Concat(p.Record.Objects, hooks) {
		c.noteWebhooksAndBindings(object)
	}
	return c
}

func (c *coming) noteWebhooksAndBindings(object *apply.Object) {
	var parts struct {
		Webhooks []struct {
			Name string `json:"name"`
		} `json:"webhooks"`
		Subjects []rbacv1.Subject `json:"subjects"`
	}
	group := object.Ref.Group
	if group != rbacv1.GroupName && group != "admissionregistration.k8s.io" {
		return
	}
	// One that cannot be read is refused itself.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Body, &parts)
	for _, webhook := range parts.Webhooks {
		c.webhooks = append(c.webhooks, webhook.Name)
	}
	for _, subject := range parts.Subjects {
		user := subject.Name
		if subject.Kind == rbacv1.ServiceAccountKind {
			user = kube.Account{Namespace: cmp.Or(subject.Namespace, object.Ref.Namespace), Name: subject.Name}.User()
		}
		c.users, c.bindsGroups = append(c.users, user), c.bindsGroups || subject.Kind == rbacv1.GroupKind
	}
}

// canTry reports whether a dry run of an object can tell anything.
func (c *coming) canTry(ref kube.Ref) bool {
	_, unanswered := c.unanswered.Load(ref.GroupKind())
	return !unanswered && !c.customKinds.Has(ref.GroupKind())
}

// leavesOpen reports whether the error of an object's dry run does not show that the real write would fail.
func (c *coming) leavesOpen(ref kube.Ref, err error) bool {
	_, waits := errors.AsType[*kube.Wait](err)
	_, notServed := errors.AsType[*kube.NotServedError](err)
	message := err.Error()
	switch {
	case webhookIsAway.MatchString(message):
		c.unanswered.Store(ref.GroupKind(), true)
		return true
	case waits, notServed, apierrors.IsConflict(err), refusesDryRuns.MatchString(message):
		return true
	case c.namespaces.Has(ref.Namespace) && (apierrors.IsNotFound(err) || byAdmission.MatchString(message)):
		return true
	case ref.Namespace != "" && ref.Namespace == c.ownNamespace && apierrors.IsNotFound(err):
		return true
	case strings.Contains(message, "already allocated") && c.services.Clone().Delete(ref).Len() > 0:
		return true
	case slices.ContainsFunc(c.webhooks, func(name string) bool { return strings.Contains(message, "admission webhook "+strconv.Quote(name)) }):
		return true
	}
	for kind, wording := range wordingByKind {
		if c.kinds.Has(kind) && wording.MatchString(message) {
			return true
		}
	}
	return c.mayBringRights(ref, err)
}

// mayBringRights reports whether the revision's roles and bindings may lift a refusal.
func (c *coming) mayBringRights(ref kube.Ref, err error) bool {
	rolesChange, message := c.kinds.HasAny("Role", "ClusterRole"), err.Error()
	if rolesChange && ref.Group == rbacv1.GroupName && apierrors.IsNotFound(err) {
		return true // a binding is checked against its role
	}
	if !byRBAC.MatchString(message) || (!rolesChange && !c.kinds.HasAny("RoleBinding", "ClusterRoleBinding")) {
		return false
	}
	return c.bindsGroups || slices.ContainsFunc(c.users, func(user string) bool { return strings.Contains(message, strconv.Quote(user)) })
}

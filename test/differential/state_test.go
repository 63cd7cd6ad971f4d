package differential

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/test/snapshot"
)

// state holds the live objects by name. One that is being deleted counts as gone.
type state map[string]liveObject

type liveObject struct {
	object *unstructured.Unstructured
	fields snapshot.Fields
}

func (s state) has(name string) bool { return s[name].object != nil }

// refersTo reports whether a field whose path has this suffix holds the name.
func (o liveObject) refersTo(suffix, name string) bool {
	for path, value := range o.fields {
		if strings.HasSuffix(path, suffix) && value == `"`+name+`"` {
			return true
		}
	}
	return false
}

func (o liveObject) mounts(claim string) bool { return o.refersTo(".claimName", claim) }

var (
	// assigned matches the fields that Kubernetes, or a template, fills with something random.
	assigned    = regexp.MustCompile(`controller-uid$|^\.spec\.volumeName$|^\.data\.random$|^\.metadata\.ownerReferences.*\.uid$`)
	tokenVolume = regexp.MustCompile(`kube-api-access-\w+`)
)

func (l *life) fieldsOf(object *unstructured.Unstructured) snapshot.Fields {
	fields := snapshot.Fields{}
	for path, value := range snapshot.Of(object) {
		if assigned.MatchString(path) {
			value = "assigned"
		}
		if path == ".spec.updateStrategy.rollingUpdate.partition" && value == "0" {
			continue // the same as none; the API server fills it in only if the chart names no strategy
		}
		if strings.HasPrefix(path, ".spec.ipFamil") {
			continue // the API server chooses these once, by whether the new Service has a selector
		}
		if strings.HasSuffix(path, snapshot.OrderSuffix) {
			// Where another writer's entry stands in a list is of no account.
			names := slices.DeleteFunc(strings.Fields(value), func(name string) bool { return name == theirs })
			if len(names) < 2 {
				continue
			}
			value = strings.Join(names, " ")
		}
		fields[tokenVolume.ReplaceAllString(path, "token")] = tokenVolume.ReplaceAllString(l.neutral(value), "token")
	}
	return fields
}

// observe sets now, once Kubernetes' controllers have done what follows from the last step.
func (l *life) observe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	names := l.cast
	if slices.Contains(names, database) {
		names = append(slices.Clone(names), databaseClaim)
	}
	return sandbox.Poll(ctx, func(ctx context.Context) error {
		now := state{}
		var leaving []string
		for _, name := range names {
			object, err := l.resource(name).Get(ctx, liveName(name, l.namespace), metav1.GetOptions{})
			switch {
			case apierrors.IsNotFound(err):
			case err != nil:
				return err
			case object.GetDeletionTimestamp() != nil:
				leaving = append(leaving, name)
			case !atRest(object, now):
				return fmt.Errorf("%s %s is not at rest", object.GetKind(), name)
			default:
				now[name] = liveObject{object, l.fieldsOf(object)}
			}
		}
		for _, name := range leaving {
			if !now.holds(name) {
				return fmt.Errorf("%s is still being deleted", name)
			}
		}
		l.now = now
		return nil
	})
}

// holds reports whether Pods that will stay keep a claim from going.
func (s state) holds(claim string) bool {
	for _, o := range s {
		if o.mounts(claim) {
			return true
		}
	}
	return claim == databaseClaim && s.has(database)
}

// atRest reports whether no controller has more to do to the object. Its owner is among those read before.
func atRest(object *unstructured.Unstructured, before state) bool {
	number := func(path ...string) int64 {
		n, _, _ := unstructured.NestedInt64(object.Object, path...)
		return n
	}
	text := func(path ...string) string {
		s, _, _ := unstructured.NestedString(object.Object, path...)
		return s
	}
	switch object.GetKind() {
	case "Deployment", "StatefulSet":
		want := number("spec", "replicas")
		return number("status", "observedGeneration") == object.GetGeneration() &&
			number("status", "replicas") == want && number("status", "updatedReplicas") == want && number("status", "readyReplicas") == want
	case "Job":
		suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
		return suspended || text("status", "completionTime") != ""
	case "Pod":
		return text("status", "phase") != "Pending"
	case "PersistentVolumeClaim":
		return text("status", "phase") == "Bound" && (len(object.GetOwnerReferences()) == 0 || before.has(database))
	default:
		return true
	}
}

package memory

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

func (c *call) patchType() types.PatchType { return types.PatchType(c.http.Header.Get("Content-Type")) }

func (c *Cluster) write(call *call) (*unstructured.Unstructured, error) {
	before, missing := c.get(call)
	switch {
	case call.Verb == "create" && before != nil:
		return nil, apierrors.NewAlreadyExists(call.kind.groupResource(), call.Name)
	case call.Verb != "create" && call.patchType() != types.ApplyPatchType && before == nil:
		return nil, missing
	}
	after, err := call.result(before)
	if err != nil {
		return nil, err
	}
	if before == nil {
		c.initialize(after)
	} else {
		if err := call.checkPreconditions(before, after.GetUID(), after.GetResourceVersion()); err != nil {
			return nil, err
		}
		keepServerFields(before, after)
	}
	setDefaults(after)
	if before != nil && !reflect.DeepEqual(before.Object["spec"], after.Object["spec"]) {
		after.SetGeneration(before.GetGeneration() + 1)
	}
	if !call.DryRun {
		c.store(call.User, before, after)
	}
	return after, nil
}

// result returns what a write makes of an object, with its managed fields.
func (c *call) result(before *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live := c.kind.empty()
	if before != nil {
		live = before.DeepCopy()
	}
	text, err := c.patched(live)
	sent := &unstructured.Unstructured{}
	if err == nil {
		err = utiljson.Unmarshal(text, &sent.Object)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	sent.SetGroupVersionKind(c.kind.GroupVersionKind)
	sent.SetNamespace(c.Namespace)
	fields, err := c.kind.fieldManager()
	if err != nil {
		return nil, err
	}
	query := c.http.URL.Query()
	manager := cmp.Or(query.Get("fieldManager"), c.User)
	var result runtime.Object
	if c.patchType() == types.ApplyPatchType {
		result, err = fields.Apply(live, sent, manager, query.Get("force") == "true")
	} else {
		result, err = fields.Update(live, sent, manager)
	}
	if err != nil {
		return nil, err
	}
	return result.(*unstructured.Unstructured), nil
}

// patched returns the JSON of the object that is sent, or that a patch other than an apply gives.
func (c *call) patched(live *unstructured.Unstructured) ([]byte, error) {
	if c.Verb != "patch" || c.patchType() == types.ApplyPatchType {
		return c.Body, nil
	}
	text, err := live.MarshalJSON()
	if err != nil {
		return nil, err
	}
	switch c.patchType() {
	case types.StrategicMergePatchType:
		typed, err := scheme.Scheme.New(c.kind.GroupVersionKind)
		if err != nil {
			return nil, err
		}
		return strategicpatch.StrategicMergePatch(text, c.Body, typed)
	case types.JSONPatchType:
		operations, err := jsonpatch.DecodePatch(c.Body)
		if err != nil {
			return nil, err
		}
		return operations.Apply(text)
	default:
		return jsonpatch.MergePatch(text, c.Body)
	}
}

func (c *call) checkPreconditions(live *unstructured.Unstructured, uid types.UID, resourceVersion string) error {
	if (uid != "" && uid != live.GetUID()) || (resourceVersion != "" && resourceVersion != live.GetResourceVersion()) {
		return apierrors.NewConflict(c.kind.groupResource(), c.Name, errors.New("the object has been modified"))
	}
	return nil
}

func (c *Cluster) initialize(object *unstructured.Unstructured) {
	c.uids++
	object.SetUID(types.UID(fmt.Sprint("uid-", c.uids)))
	object.SetCreationTimestamp(metav1.Now())
	object.SetGeneration(1)
	if object.GetName() == "" {
		object.SetName(fmt.Sprint(object.GetGenerateName(), c.uids))
	}
	delete(object.Object, "status")
}

// keepServerFields carries over what no client can change.
func keepServerFields(before, after *unstructured.Unstructured) {
	after.SetUID(before.GetUID())
	after.SetResourceVersion(before.GetResourceVersion())
	after.SetGeneration(before.GetGeneration())
	after.SetCreationTimestamp(before.GetCreationTimestamp())
	after.SetDeletionTimestamp(before.GetDeletionTimestamp())
	delete(after.Object, "status")
	if status, ok := before.Object["status"]; ok {
		after.Object["status"] = status
	}
}

func (c *Cluster) delete(call *call) (*unstructured.Unstructured, error) {
	before, err := c.get(call)
	if err != nil {
		return nil, err
	}
	var options metav1.DeleteOptions
	if err := json.Unmarshal(call.Body, &options); err != nil && len(call.Body) > 0 {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if wanted := options.Preconditions; wanted != nil {
		if err := call.checkPreconditions(before, *cmp.Or(wanted.UID, new(types.UID)), *cmp.Or(wanted.ResourceVersion, new(string))); err != nil {
			return nil, err
		}
	}
	if call.DryRun || before.GetDeletionTimestamp() != nil {
		return before, nil
	}
	after := before.DeepCopy()
	after.SetDeletionTimestamp(new(metav1.Now()))
	c.store(call.User, before, after)
	if len(after.GetFinalizers()) == 0 {
		return before, nil
	}
	return after, nil
}

// store makes a change, unless it is none. An object that is being deleted goes with its last finalizer.
func (c *Cluster) store(user string, before, after *unstructured.Unstructured) {
	if before != nil && after != nil && reflect.DeepEqual(before.Object, after.Object) {
		return
	}
	change := Change{User: user, Before: before}
	if after == nil || (after.GetDeletionTimestamp() != nil && len(after.GetFinalizers()) == 0) {
		delete(c.objects, keyOf(before))
	} else {
		after.SetResourceVersion(strconv.Itoa(c.resourceVersion() + 1))
		c.objects[keyOf(after)], change.After = after, after
	}
	c.changes = append(c.changes, change)
	c.news.Broadcast()
	if c.Changed != nil {
		c.Changed(change)
	}
}

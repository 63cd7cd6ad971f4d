package engine_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/sandbox/memory"
)

var orders = map[string]memory.Order{"succeed": memory.Succeed, "hold": memory.Hold, "fail": memory.Fail, "block": memory.Block, "reject": memory.Reject}

// do carries out a command of testdata/README.md.
func (w *world) do(c *command) {
	if order, ok := orders[c.name]; ok {
		ref := w.ref(c.text)
		w.cluster.Direct(ref.Kind, namespace, ref.Name, order)
		return
	}
	do, known := map[string]func(*command){
		"chart": w.publish, "repository": w.switchRepository,
		"release": w.editRelease, "annotate": w.annotate, "retry": w.retry, "delete": w.deleteRelease, "restore": w.restore,
		"deploy": w.runCommand, "uninstall": w.runCommand, "diff": w.runCommand, "rollback": w.rollBack, "approve": w.approve,
		"helm": w.helm, "kubectl": w.runKubectl,
		"refuse": w.addFault, "allow": func(*command) { w.faults = nil },
		"crash": w.crashAll, "stop": w.stopControllers, "start": func(*command) { w.stopped = false },
		"settle": func(*command) { w.settle() }, "wait": w.passTime, "objects": w.listObjects,
	}[c.name]
	if !known {
		w.t.Fatalf("there is no command %q", c.name)
	}
	do(c)
}

func (w *world) publish(c *command) {
	lines := c.body
	if len(lines) == 0 || strings.HasPrefix(lines[0], "+") || strings.HasPrefix(lines[0], "-") {
		lines = slices.Clone(w.chart.lines)
		for _, edit := range c.body {
			object := strings.TrimSpace(edit[1:])
			lines = slices.DeleteFunc(lines, func(line string) bool { return strings.Fields(line)[0] == strings.Fields(object)[0] })
			if edit[0] == '+' {
				lines = append(lines, object)
			}
		}
	}
	w.chart = w.newChart(c.text, lines)
	for _, o := range w.owners {
		if !o.ended {
			w.editSpec(o, fmt.Sprintf("chart: {version: %q}", c.text))
		}
	}
}

func (w *world) switchRepository(c *command) {
	w.chart.unavailable = c.text == "down"
	for _, a := range w.actors {
		a.woken.Store(true)
	}
}

func (w *world) editRelease(c *command) {
	name, patch, _ := strings.Cut(c.text, "{")
	w.editSpec(w.owner(cmp.Or(strings.TrimSpace(name), shop.Name)), "{"+cmp.Or(patch, "}"))
}

func (w *world) annotate(c *command) {
	key, value, _ := strings.Cut(c.text, "=")
	o := w.owner(shop.Name)
	o.object.Annotations[key] = value
	o.woken.Store(true)
}

func (w *world) retry(*command) {
	w.serial++
	w.annotate(&command{text: fmt.Sprint(controller.RetryAnnotation, "=", w.serial)})
}

// approve approves the plan that was the last to be shown as waiting.
func (w *world) approve(c *command) {
	key := controller.ApprovedAnnotation
	if c.text == "--now" {
		key = controller.EmergencyAnnotation
	}
	w.annotate(&command{text: key + "=" + controller.SignedBy(w.owner(shop.Name).outcome.Plan.Digest, "alice")})
}

// rollBack asks the Release's controller, if there is one.
func (w *world) rollBack(c *command) {
	if o := w.owners[shop.Name]; o == nil || o.object.Spec.Suspend {
		w.runCommand(c)
		return
	}
	revision, err := strconv.Atoi(c.args[0])
	w.must(err)
	request := intent.RollbackRequest{To: revision, From: w.history().Head().Number, AcrossMigrations: len(c.args) > 1, By: "alice"}
	w.annotate(&command{text: controller.RollbackAnnotation + "=" + controller.FormatRollback(request)})
}

func (w *world) deleteRelease(c *command) {
	o := w.owner(cmp.Or(c.text, shop.Name))
	o.object.DeletionTimestamp = new(metav1.Now())
	o.woken.Store(true)
}

// restore puts the Release back with the generation 1 and no status: under a new UID as Velero does, or with "etcd" under the same.
func (w *world) restore(c *command) {
	o := w.owner(shop.Name)
	w.crash(&o.actor)
	w.remove(o.ref())
	if c.text != "etcd" {
		o.object.UID += "-restored"
	}
	o.memo.Inventory = nil
	w.editSpec(o, "{}")
}

func (w *world) runKubectl(c *command) {
	ref := w.ref(c.args[1])
	if number, err := strconv.Atoi(ref.Name); ref.Kind == "record" && err == nil {
		ref = recordRef(number)
	}
	switch c.args[0] {
	case "create":
		w.write(ref, kube.Write{Body: w.newObject(c.args[1:], "own").Object})
	case "patch":
		patch, err := yaml.YAMLToJSON([]byte(strings.Join(c.args[2:], " ")))
		w.must(err)
		w.write(ref, kube.Write{Patch: types.MergePatchType, Body: json.RawMessage(patch)})
	case "delete":
		if o := w.owners[ref.Name]; ref.Is(releaseKind) { // as if its finalizer had been taken off
			o.ended = true
			w.crash(&o.actor)
		}
		w.remove(ref)
	default:
		w.t.Fatalf("kubectl %s is not known", c.args[0])
	}
}

var answers = map[string]func(memory.Request) error{
	"forbidden": memory.Request.Denied,
	"invalid":   unlessReview(func(r memory.Request) error { return r.Invalid("spec", "Required value") }),
	"immutable": unlessReview(func(r memory.Request) error { return r.Invalid("spec.selector", "field is immutable") }),
	"500":       unlessReview(func(memory.Request) error { return apierrors.NewInternalError(errors.New("etcd is down")) }),
	"503":       unlessReview(func(memory.Request) error { return apierrors.NewServiceUnavailable("the server is unavailable") }),
}

// unlessReview is for the refusals that are no matter of rights.
func unlessReview(answer func(memory.Request) error) func(memory.Request) error {
	return func(request memory.Request) error {
		if request.Review {
			return nil
		}
		return answer(request)
	}
}

func (w *world) addFault(c *command) {
	verbs := strings.NewReplacer("write", "create,update,patch", "read", "get,list,watch").Replace(c.args[0])
	f := &fault{verbs: strings.Split(verbs, ","), target: c.args[1], answer: answers[c.args[2]]}
	_, f.holding, _ = strings.Cut(c.text, " if ")
	if f.answer == nil {
		w.t.Fatalf("the answer %q is not known", c.args[2])
	}
	w.faults = append(w.faults, f)
}

func (w *world) crashAll(c *command) {
	if line, ok := strings.CutPrefix(c.text, "after "); ok {
		w.crashAfter = func(change memory.Change) bool { return strings.HasPrefix(describeChange(change), line) }
		return
	}
	for _, a := range w.actors {
		w.crash(a)
	}
}

func (w *world) stopControllers(*command) {
	w.stopped = true
	for _, o := range w.owners {
		w.crash(&o.actor)
	}
}

func (w *world) passTime(c *command) {
	duration, err := time.ParseDuration(c.args[0])
	w.must(err)
	w.settle()
	if !slices.Contains(c.args, "untimed") {
		w.timedFrom = time.Now()
	}
	w.wait(duration)
	w.timedFrom, w.lastTime = time.Time{}, 0
}

func (w *world) listObjects(*command) {
	w.settle()
	var names []string
	for _, object := range w.cluster.Objects() {
		if revisionIn(object) == nil && !isScenery(object) {
			names = append(names, object.GetKind()+"/"+object.GetName())
		}
	}
	w.note("objects: " + cmp.Or(strings.Join(names, " "), "none"))
}

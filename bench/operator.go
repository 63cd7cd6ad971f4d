package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/process"
)

// operator is a contender that runs as a controller, with an object for each release.
type operator struct {
	binary string
	args   []string
	kind   kind
	// prepare installs what the controller needs to start, and returns more arguments for it.
	prepare func(context.Context, *trial) ([]string, error)
	// spec returns a release's spec as one line of YAML.
	spec  func(*workload, revision) string
	ready func([]metav1.Condition, revision) bool
}

// readyAtGeneration is the test for objects with kstatus conditions.
func readyAtGeneration(conditions []metav1.Condition, r revision) bool {
	c := meta.FindStatusCondition(conditions, "Ready")
	return c != nil && c.Status == metav1.ConditionTrue && c.ObservedGeneration == int64(r)
}

func (o operator) run(ctx context.Context, t *trial) (result, error) {
	more, err := o.prepare(ctx, t)
	if err != nil {
		return nil, err
	}
	o.args = slices.Concat(o.args, more)

	var r result
	err = o.whileRunning(ctx, t, func(ctx context.Context, controller processes) error {
		r, err = controller.withPeakMemory(func() (result, error) {
			return t.measure(ctx, func(ctx context.Context, r revision) error { return o.deploy(ctx, t, r) }, controller.cpu)
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, o.measureRestart(ctx, t, r)
}

func (o operator) measureRestart(ctx context.Context, t *trial, r result) error {
	before, err := t.audit.read()
	if err != nil {
		return err
	}
	return o.whileRunning(ctx, t, func(ctx context.Context, _ processes) error {
		after, err := t.audit.whenQuiet(ctx)
		r[restartRequests] = t.perRelease(float64(after.requests - before.requests))
		r[restartWrites] = t.perRelease(float64(after.writes - before.writes))
		return err
	})
}

// whileRunning starts the controller, calls use once it has opened a watch, and kills it.
func (o operator) whileRunning(ctx context.Context, t *trial, use func(context.Context, processes) error) error {
	before, err := t.audit.read()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, o.binary, o.args...)
	cmd.Env = t.env
	controller, err := process.Start(cmd, filepath.Join(t.Dir, "contender.log"))
	if err != nil {
		return err
	}
	ctx, cancel := controller.Context(ctx)
	defer cancel()
	err = sandbox.Poll(ctx, func(context.Context) error {
		now, err := t.audit.read()
		if err == nil && now.watches == before.watches {
			return errors.New("the controller has opened no watch")
		}
		return err
	})
	if err == nil {
		err = use(ctx, inGroup(controller.PID()))
	}
	if err != nil {
		err = fmt.Errorf("%w\nThe controller's log ends:\n%s", err, controller.Tail(20))
	}
	return errors.Join(err, controller.Kill())
}

func (o operator) deploy(ctx context.Context, t *trial, r revision) error {
	spec := o.spec(t.workload, r)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return o.awaitReady(ctx, t, r) })
	group.Go(func() error {
		return t.forEachRelease(ctx, func(ctx context.Context, name string) error {
			return o.kind.apply(ctx, t.admin, name, "spec", spec)
		})
	})
	return group.Wait()
}

func (o operator) awaitReady(ctx context.Context, t *trial, r revision) error {
	objects := t.admin.Resource(o.kind.resource).Namespace(namespace)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return objects.List(ctx, options)
		},
		WatchFuncWithContext: objects.Watch,
	}
	ready, unready := map[string]bool{}, map[string][]metav1.Condition{}
	_, err := watchtools.UntilWithSync(ctx, source, &unstructured.Unstructured{}, nil, func(event watch.Event) (bool, error) {
		var object struct {
			Metadata struct {
				Name string `json:"name"`
			} `json:"metadata"`
			Status struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(event.Object.(*unstructured.Unstructured).Object, &object)
		if name := object.Metadata.Name; o.ready(object.Status.Conditions, r) {
			ready[name] = true
			delete(unready, name)
		} else {
			unready[name] = object.Status.Conditions
		}
		return len(ready) == t.releases, err
	})
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%d of %d releases are ready: %w", len(ready), t.releases, cmp.Or(context.Cause(ctx), err))
	for name, conditions := range unready {
		return fmt.Errorf("%w; %s has %+v", err, name, conditions)
	}
	return err
}

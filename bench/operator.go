package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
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

func (o operator) run(ctx context.Context, t *trial) error {
	more, err := o.prepare(ctx, t)
	if err == nil {
		err = o.addClusters(ctx, t)
	}
	if err != nil {
		return err
	}
	o.args = slices.Concat(o.args, more)
	if err := o.whileRunning(ctx, t, func(ctx context.Context, controller processes) (err error) {
		t.result[peakMemory], err = controller.peakMemory(func() error {
			return t.measure(ctx, func(ctx context.Context, r revision) error { return o.deploy(ctx, t, r) }, controller.cpu)
		})
		return err
	}); err != nil {
		return err
	}
	if t.fleet && o.kind == windvaneOperator("").kind {
		if err := o.measureFleet(ctx, t); err != nil {
			return err
		}
	}
	if t.restart {
		err = o.measureRestart(ctx, t)
	}
	if err != nil || !t.operations {
		return err
	}
	return o.measureOperations(ctx, t)
}

// whileRunning starts a controller for each shard, calls use once a request has been sent, and kills them.
func (o operator) whileRunning(ctx context.Context, t *trial, use func(context.Context, processes) error) (err error) {
	before, err := t.audit.size()
	if err != nil {
		return err
	}
	var leaders []int
	for shard := range t.shards {
		controller, startErr := o.start(ctx, t, shard)
		if startErr != nil {
			return startErr
		}
		var cancel func()
		ctx, cancel = controller.Context(ctx)
		defer func() {
			if err != nil {
				err = fmt.Errorf("%w\nThe controller's log ends:\n%s", err, controller.Tail(20))
			}
			err = errors.Join(err, controller.Kill())
			cancel()
		}()
		leaders = append(leaders, controller.PID())
	}
	if err := sandbox.Poll(ctx, func(context.Context) error {
		now, err := t.audit.size()
		if err == nil && now == before {
			return errors.New("the controller has sent no request")
		}
		return err
	}); err != nil {
		return err
	}
	return use(ctx, inGroups(leaders))
}

func (o operator) start(ctx context.Context, t *trial, shard int) (*process.Process, error) {
	cmd := exec.CommandContext(ctx, o.binary, o.args...)
	if t.shards > 1 {
		cmd.Args = append(cmd.Args, fmt.Sprint("--watch-label-selector=shard=", shard))
	}
	cmd.Env = t.env
	return process.Start(cmd, filepath.Join(t.Dir, fmt.Sprintf("contender-%d.log", shard)))
}

func (o operator) deploy(ctx context.Context, t *trial, r revision) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return o.awaitReady(ctx, t, r) })
	group.Go(func() error { return o.writeAll(ctx, t, r) })
	return group.Wait()
}

func (o operator) writeAll(ctx context.Context, t *trial, r revision) error {
	return t.forEachRelease(ctx, func(ctx context.Context, name string) error { return o.write(ctx, t, name, r) })
}

// write asks for a revision of a release.
func (o operator) write(ctx context.Context, t *trial, name string, r revision) error {
	shard := crc32.ChecksumIEEE([]byte(name)) % uint32(t.shards)
	return o.kind.apply(ctx, t.admin, name, fmt.Sprintf("shard: '%d'", shard), "spec", t.placed(name, o.spec(t.workload, r)))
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

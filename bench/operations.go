package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

// driftPatience ends the wait for a controller that does not watch what it has deployed.
const driftPatience = 5 * time.Second

// measureRestart counts what a new process sends over settled releases, and then what it sends while idle.
func (o operator) measureRestart(ctx context.Context, t *trial) error {
	before, err := t.audit.read()
	if err != nil {
		return err
	}
	return o.whileRunning(ctx, t, func(ctx context.Context, controller processes) error {
		after, err := t.audit.whenQuiet(ctx, controller.cpu)
		t.result[restartRequests] = t.perRelease(float64(after.requests - before.requests))
		t.result[restartWrites] = float64(after.writes - before.writes)
		if err != nil || t.idle == 0 {
			return err
		}
		if err := pause(ctx, t.idle); err != nil {
			return err
		}
		later, err := t.audit.read()
		t.result[idleRequests] = float64(later.requests - after.requests)
		return err
	})
}

// measureOperations begins with settled releases and no controller, and leaves no release.
func (o operator) measureOperations(ctx context.Context, t *trial) error {
	const next = upgrade + 1
	if err := o.write(ctx, t, t.probe(), next); err != nil {
		return err
	}
	started := time.Now()
	return o.whileRunning(ctx, t, func(ctx context.Context, controller processes) error {
		if err := t.awaitRecord(ctx, next); err != nil {
			return err
		}
		t.result[changeInRestart] = time.Since(started).Seconds()
		if _, err := t.audit.whenQuiet(ctx, controller.cpu); err != nil {
			return err
		}
		if err := t.measureDriftRepair(ctx); err != nil {
			return err
		}
		if err := o.measureChangeInRollout(ctx, t, controller, next); err != nil {
			return err
		}
		before, err := t.audit.read()
		if err == nil {
			err = t.time(uninstallWall, func() error { return o.uninstall(ctx, t) })
		}
		if err != nil {
			return err
		}
		after, err := t.audit.whenQuiet(ctx, controller.cpu)
		t.result[uninstallRequests] = t.perRelease(float64(after.requests - before.requests))
		return err
	})
}

// measureChangeInRollout asks for revision r of every release, and then for one more of the probe, which has r already.
func (o operator) measureChangeInRollout(ctx context.Context, t *trial, controller processes, r revision) error {
	if err := o.writeAll(ctx, t, r); err != nil {
		return err
	}
	if err := t.time(changeInRollout, func() error {
		if err := o.write(ctx, t, t.probe(), r+1); err != nil {
			return err
		}
		return t.awaitRecord(ctx, r+1)
	}); err != nil {
		return err
	}
	begun, err := t.countRecords(ctx, fmt.Sprintf("version=%d", r))
	if err != nil {
		return err
	}
	t.result[overtaken] = float64(t.releases - begun)
	return sandbox.Poll(ctx, func(ctx context.Context) error {
		if _, err := t.audit.whenQuiet(ctx, controller.cpu); err != nil {
			return err
		}
		return t.wantDeployed(ctx, r)
	})
}

// awaitRecord returns once the probe's revision has begun.
func (t *trial) awaitRecord(ctx context.Context, r revision) error {
	return sandbox.Poll(ctx, func(ctx context.Context) error {
		_, err := t.Client.CoreV1().Secrets(namespace).Get(ctx, recordName(t.probe(), r), metav1.GetOptions{})
		return err
	})
}

// measureDriftRepair deletes a release's Service and waits for it to be back.
func (t *trial) measureDriftRepair(ctx context.Context) error {
	services := t.Client.CoreV1().Services(namespace)
	found, err := services.List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=Helm", Limit: 1})
	if err != nil || len(found.Items) == 0 {
		return err
	}
	name := found.Items[0].Name
	ctx, cancel := context.WithTimeout(ctx, driftPatience)
	defer cancel()
	err = t.time(driftRepair, func() error {
		if err := services.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
			return err
		}
		return sandbox.Poll(ctx, func(ctx context.Context) error {
			_, err := services.Get(ctx, name, metav1.GetOptions{})
			return err
		})
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (o operator) uninstall(ctx context.Context, t *trial) error {
	objects := t.admin.Resource(o.kind.resource).Namespace(namespace)
	if err := t.forEachRelease(ctx, func(ctx context.Context, name string) error {
		return objects.Delete(ctx, name, metav1.DeleteOptions{})
	}); err != nil {
		return err
	}
	return sandbox.Poll(ctx, func(ctx context.Context) error {
		left, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return err
		}
		if len(left.Items) > 0 {
			return errors.New(left.Items[0].GetName() + " is still there")
		}
		return t.wantRecords(ctx, 0, "name")
	})
}

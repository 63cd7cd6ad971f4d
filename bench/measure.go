package main

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
	"github.com/windvane-dev/windvane/internal/sandbox"
)

// deployFunc takes every release to a revision, and returns when the contender says that all are there.
type deployFunc func(context.Context, revision) error

// cpuFunc returns the seconds that the contender has used so far, or NaN if that is not measured.
type cpuFunc func() (float64, error)

// measure runs the install and the upgrade.
func (t *trial) measure(ctx context.Context, deploy deployFunc, cpu cpuFunc) error {
	before, err := t.totals(ctx, cpu)
	if err != nil {
		return err
	}
	for _, phase := range []struct {
		revision                       revision
		wall, cpu, serverCPU, requests figure
	}{
		{install, installWall, installCPU, installServerCPU, installRequests},
		{upgrade, upgradeWall, upgradeCPU, upgradeServerCPU, upgradeRequests},
	} {
		unasked, err := t.countRecords(ctx, fmt.Sprintf("version>%d", phase.revision-1))
		if err != nil {
			return err
		}
		if err := t.time(phase.wall, func() error {
			err := deploy(ctx, phase.revision)
			if err == nil && unasked > 0 {
				// A contender that upgrades by itself may report one of those upgrades.
				err = sandbox.Poll(ctx, func(ctx context.Context) error { return t.wantValues(ctx, phase.revision) })
			}
			if err != nil {
				return err
			}
			// Not every contender waits for its rollouts, and the clock is to stop at the same point for all.
			return sandbox.Poll(ctx, t.rolledOut)
		}); err != nil {
			return err
		}
		after, err := t.totals(ctx, cpu)
		if err != nil {
			return err
		}
		t.result[phase.requests] = t.perRelease(float64(after.requests - before.requests))
		t.result[phase.serverCPU] = t.perRelease(1000 * (after.serverCPU - before.serverCPU))
		t.result[phase.cpu] = t.perRelease(1000 * (after.cpu - before.cpu))
		// The contender's word is not taken.
		if err := t.wantDeployed(ctx, phase.revision); err != nil {
			return err
		}
		before = after
	}
	return nil
}

// time makes a figure of how long do takes, if it succeeds.
func (t *trial) time(f figure, do func() error) error {
	start := time.Now()
	if err := do(); err != nil {
		return fmt.Errorf("%s: %w", f, err)
	}
	t.result[f] = time.Since(start).Seconds()
	return nil
}

func (t *trial) perRelease(total float64) float64 { return total / float64(t.releases) }

type totals struct {
	traffic
	cpu, serverCPU float64
}

// totals waits for the contender to fall quiet first, so that what it does after the last Ready counts too.
func (t *trial) totals(ctx context.Context, cpu cpuFunc) (sum totals, err error) {
	if sum.traffic, err = t.audit.whenQuiet(ctx, cpu); err != nil {
		return sum, err
	}
	if sum.serverCPU, err = processes(controlPlane).cpu(); err == nil {
		sum.cpu, err = cpu()
	}
	return sum, err
}

func (t *trial) rolledOut(ctx context.Context) error {
	deployments, err := t.Client.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, d := range deployments.Items {
		if wanted := *d.Spec.Replicas; d.Status.ObservedGeneration != d.Generation ||
			d.Status.Replicas != wanted || d.Status.UpdatedReplicas != wanted || d.Status.AvailableReplicas != wanted {
			return fmt.Errorf("the Deployment %s has not rolled out", d.Name)
		}
	}
	return nil
}

func (t *trial) countRecords(ctx context.Context, selector string) (int, error) {
	records, err := t.records.List(ctx, metav1.ListOptions{LabelSelector: "owner=helm," + selector})
	if err != nil {
		return 0, err
	}
	return len(records.Items), nil
}

func (t *trial) wantRecords(ctx context.Context, want int, selector string) error {
	got, err := t.countRecords(ctx, selector)
	if err == nil && got != want {
		return fmt.Errorf("%d Helm records match %q, and %d should", got, selector, want)
	}
	return err
}

// wantDeployed accepts a later revision too: some peers upgrade again unasked.
func (t *trial) wantDeployed(ctx context.Context, r revision) error {
	return t.wantRecords(ctx, t.releases, fmt.Sprintf("status=deployed,version>%d", r-1))
}

// wantValues reads whole records, which is too slow to do for every contender while the clock runs.
func (t *trial) wantValues(ctx context.Context, r revision) error {
	records, err := t.Client.CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,status=deployed"})
	if err != nil {
		return err
	}
	var wanted map[string]any
	if err := json.Unmarshal([]byte(t.values(r)), &wanted); err != nil {
		return err
	}
	done := map[string]bool{}
	for _, secret := range records.Items {
		release, err := record.DecodeRelease(secret.Data["release"])
		if err != nil {
			return err
		}
		// helm-operator-plugins records the chart's defaults too.
		if reflect.DeepEqual(render.MergeValues(release.Config, wanted), release.Config) {
			done[release.Name] = true
		}
	}
	if len(done) < t.releases {
		return fmt.Errorf("%d of %d releases are deployed with the values asked for", len(done), t.releases)
	}
	return nil
}

func recordName(release string, r revision) string { return record.SecretName(release, int(r)) }

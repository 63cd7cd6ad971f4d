package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

const (
	namespace = metav1.NamespaceDefault
	// account is the ServiceAccount that every contender runs as, and whose requests are counted.
	account = "contender"
)

// trial is one run of one contender. Each has a new sandbox, so that none inherits another's objects.
type trial struct {
	*sandbox.Sandbox
	*workload
	// admin's requests are not counted.
	admin dynamic.Interface
	// config and env carry the contender's credentials.
	config *rest.Config
	env    []string
	audit  auditLog
}

func runTrial(ctx context.Context, c contender, work *workload, timeout time.Duration) (r result, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	options := sandbox.Options{AuditedUser: "system:serviceaccount:" + namespace + ":" + account}
	err = sandbox.With(ctx, options, func(s *sandbox.Sandbox) error {
		t := &trial{Sandbox: s, workload: work, audit: auditLog(s.AuditLog())}
		if err := t.connect(ctx); err != nil {
			return err
		}
		r, err = c.run(ctx, t)
		return err
	})
	return r, err
}

func (t *trial) connect(ctx context.Context) (err error) {
	if t.admin, err = dynamic.NewForConfig(t.Config()); err != nil {
		return err
	}
	if _, err := t.Kubectl(ctx, "", "create", "serviceaccount", account); err != nil {
		return err
	}
	if _, err := t.Kubectl(ctx, "", "create", "clusterrolebinding", account, "--clusterrole=cluster-admin", "--serviceaccount="+namespace+":"+account); err != nil {
		return err
	}
	if t.config, err = t.ServiceAccountConfig(ctx, namespace, account); err != nil {
		return err
	}
	kubeconfig := filepath.Join(t.Dir, "contender.kubeconfig")
	t.env = sandbox.Environment(kubeconfig, filepath.Join(t.Dir, "contender"))
	return sandbox.WriteKubeconfig(kubeconfig, t.config, namespace)
}

// deployFunc takes every release to a revision, and returns when all are there.
type deployFunc func(context.Context, revision) error

// measure runs the install and the upgrade. cpu, unless nil, returns the seconds that the contender has used so far.
func (t *trial) measure(ctx context.Context, deploy deployFunc, cpu func() (float64, error)) (result, error) {
	r := result{}
	for _, phase := range []struct {
		revision            revision
		wall, cpu, requests figure
	}{
		{install, installWall, installCPU, installRequests},
		{upgrade, upgradeWall, upgradeCPU, upgradeRequests},
	} {
		before, err := t.totals(ctx, cpu)
		if err != nil {
			return nil, err
		}
		start := time.Now()
		if err := deploy(ctx, phase.revision); err != nil {
			return nil, fmt.Errorf("revision %d: %w", phase.revision, err)
		}
		r[phase.wall] = time.Since(start).Seconds()
		after, err := t.totals(ctx, cpu)
		if err != nil {
			return nil, err
		}
		r[phase.requests] = t.perRelease(float64(after.requests - before.requests))
		if cpu != nil {
			r[phase.cpu] = t.perRelease(1000 * (after.cpu - before.cpu))
		}
		if err := t.verify(ctx, phase.revision); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (t *trial) perRelease(total float64) float64 { return total / float64(t.releases) }

type totals struct {
	traffic
	cpu float64
}

// totals waits for the contender to fall quiet first, so that what it does after the last Ready counts too.
func (t *trial) totals(ctx context.Context, cpu func() (float64, error)) (sum totals, err error) {
	if sum.traffic, err = t.audit.whenQuiet(ctx); err == nil && cpu != nil {
		sum.cpu, err = cpu()
	}
	return sum, err
}

// verify does not take the contender's word: each release must have a deployed Helm record of the revision.
func (t *trial) verify(ctx context.Context, r revision) error {
	selector := fmt.Sprintf("owner=helm,status=deployed,version=%d", r)
	records, err := t.Client.CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return err
	}
	if len(records.Items) != t.releases {
		return fmt.Errorf("%d of %d releases have revision %d deployed", len(records.Items), t.releases, r)
	}
	return nil
}

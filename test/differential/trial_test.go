package differential

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

// verdict is what one history has shown.
type verdict struct {
	// findings are those of the first step that has any.
	findings []finding
	// chosen names the chosen differences that were met.
	chosen map[string]bool
	// rights are those that Helm used.
	rights rights
	// helmRefused says that Helm failed at some step. From there on, only the first property is held.
	helmRefused bool
	// judged counts Windvane's deploys and uninstalls that were compared with something.
	judged int
}

// outcome is what one step did in one life.
type outcome struct {
	refusal       refusal
	before, after state
	// starts counts the Pods that started, by their workload.
	starts map[string]int
}

// trial plays a history twice: with Helm alone, and then with Windvane in the steps that are its own.
type trial struct {
	history
	verdict
	cluster    *cluster
	repository *chartrepo.Repository
	ours       *life
	// last is the latest deploy, and deployed says that it succeeded.
	last     step
	deployed bool
	// former is the chart that was last deployed, with what failed deploys have added since.
	former chart
	// apart says that one tool has failed where the other has not, so Helm's success proves nothing more.
	apart bool
	// spared holds the objects that only one life has, by a chosen difference.
	spared map[string]bool
	// leftByHelm holds, by object, the fields in which Helm's latest upgrade in this life was unlike a fresh install.
	leftByHelm map[string][]string
}

func (c *cluster) try(ctx context.Context, h history) verdict {
	t := &trial{history: h, cluster: c, repository: chartrepo.Start(), spared: map[string]bool{}}
	defer t.repository.Close()
	t.chosen = map[string]bool{}
	if err := t.run(ctx); err != nil {
		t.findings = append(t.findings, finding{rule: "the history could not be played", subject: gist(err.Error()), detail: err.Error()})
	}
	return t.verdict
}

func (t *trial) run(ctx context.Context) (err error) {
	helm, err := t.withHelmAlone(ctx)
	if err != nil {
		return fmt.Errorf("with Helm alone: %w", err)
	}
	for _, s := range t.steps {
		if t.controller && s.action == deploy {
			err = errors.Join(err, t.repository.Publish(release, s.version(), s.files()))
		}
	}
	if err != nil {
		return err
	}
	if t.ours, err = t.cluster.newLife(ctx, t.cast()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.ours.abandon(ctx)) }()
	if err := t.ours.grant(ctx, "as-helm", t.rights); err != nil {
		return err
	}
	for i, s := range t.withUninstall()[:len(helm)] {
		goOn, err := t.step(ctx, s, helm[i])
		if err != nil || !goOn || len(t.findings) > 0 {
			return err
		}
	}
	return nil
}

// withHelmAlone returns an outcome for each step, up to one in which Helm waits in vain.
func (t *trial) withHelmAlone(ctx context.Context) ([]outcome, error) {
	l, err := t.cluster.newLife(ctx, t.cast())
	if err != nil {
		return nil, err
	}
	var outcomes []outcome
	for _, s := range t.withUninstall() {
		o, err := l.play(ctx, func() (refusal, error) {
			if s.action == deploy || s.action == uninstall {
				return l.withHelm(ctx, t.history, s)
			}
			return "", l.withOthers(ctx, s)
		})
		if strings.Contains(string(o.refusal), "deadline exceeded") || strings.Contains(string(o.refusal), "timed out") {
			t.helmRefused = true
			break
		} else if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, o)
	}
	t.rights = l.rightsUsed()
	if *anyRights || t.helmRefused { // Helm has then not shown all that it needs
		t.rights = allRights
	}
	return outcomes, nil
}

func (l *life) play(ctx context.Context, act func() (refusal, error)) (o outcome, err error) {
	pods := l.Node.In(l.namespace)
	started := pods.StartsByName()
	o.before = l.now
	if o.refusal, err = act(); err != nil {
		return o, err
	}
	err = l.observe(ctx)
	o.after, o.starts = l.now, pods.StartsByName()
	for name, count := range started {
		o.starts[name] -= count
	}
	return o, err
}

// step plays one step in Windvane's life and judges it. It reports whether the history can go on.
func (t *trial) step(ctx context.Context, s step, helm outcome) (bool, error) {
	if helm.refusal != "" && !t.helmRefused {
		t.helmRefused = true
		if err := t.ours.grant(ctx, "all", allRights); err != nil {
			return false, err
		}
	}
	switch s.action {
	case deploy, uninstall:
		return t.operate(ctx, s, helm)
	case repeat:
		if !t.deployed {
			return true, nil
		}
		ours, err := t.ours.play(ctx, func() (refusal, error) { return t.ours.withWindvane(ctx, t.history, t.last, t.repository.URL) })
		if err == nil {
			t.judgeRepeat(s, ours)
		}
		return true, err
	default:
		_, err := t.ours.play(ctx, func() (refusal, error) { return "", t.ours.withOthers(ctx, s) })
		return true, err
	}
}

func (t *trial) operate(ctx context.Context, s step, helm outcome) (bool, error) {
	ours, err := t.ours.play(ctx, func() (refusal, error) {
		if s.byHelm {
			return t.ours.withHelm(ctx, t.history, s)
		}
		return t.ours.withWindvane(ctx, t.history, s, t.repository.URL)
	})
	if err != nil && ours.refusal == "" {
		return false, err
	}
	c := &comparison{trial: t, step: s, helm: helm, windvane: ours}
	defer t.remember(s, ours)
	if ours.refusal != "" {
		c.judgeRefusal()
		// A controller goes on trying, so no later state would be at rest.
		return err == nil && helm.refusal != "" && !t.ours.managed, nil
	}
	t.apart = t.apart || helm.refusal != ""
	if c.fresh, err = t.freshInstall(ctx, s, helm); err != nil {
		return false, err
	}
	if s.byHelm {
		t.leftByHelm = map[string][]string{}
		for name, fresh := range c.fresh {
			t.leftByHelm[name] = ours.after[name].fields.Differences(fresh.fields)
		}
		return true, nil
	}
	c.judge()
	if s.action == uninstall {
		records, err := t.ours.records(ctx)
		if len(records) > 0 {
			c.report("an uninstall leaves no record", "", "", fmt.Sprint(len(records), " are left"))
		}
		return true, err
	}
	return true, nil
}

func (t *trial) remember(s step, ours outcome) {
	t.last, t.deployed = s, ours.refusal == ""
	former := s.chart.clone()
	if !t.deployed {
		maps.DeleteFunc(former, func(name string, _ object) bool { return ours.before.has(name) })
		maps.Copy(former, t.former)
	}
	t.former = former
}

// freshInstall returns what the step's chart gives in an empty namespace, or nil if that is unknown. Helm installs
// it, so that a fault which Windvane has in both installs and upgrades cannot hide.
func (t *trial) freshInstall(ctx context.Context, s step, helm outcome) (state, error) {
	switch {
	case s.action == uninstall:
		return state{}, nil
	case s.id == t.steps[0].id && helm.refusal == "":
		return helm.after, nil
	}
	l, err := t.cluster.newLife(ctx, slices.Sorted(maps.Keys(s.chart)))
	if err != nil {
		return nil, err
	}
	// Hooks are compared with those of Helm's own upgrade.
	args := append(history{}.helmArgs(s, "chart.tgz"), "--no-hooks")
	o, err := l.play(ctx, func() (refusal, error) { return l.run(ctx, l.helm, s, args) })
	if o.refusal != "" {
		return nil, nil
	}
	return o.after, err
}

package differential

import (
	"maps"
	"math/rand/v2"
	"slices"
)

type generator struct {
	*rand.Rand
	cast []string
}

// generate returns the same history for the same seed.
func generate(seed uint64) history {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	g.drawCast()
	h := history{controller: g.chance(20), wait: g.chance(50), pruneData: g.chance(25), recreate: g.chance(25)}
	deploys := pick(g, []int{1, 2, 2, 2, 2, 3, 3, 3, 4})
	byHelm := 0
	if g.chance(40) {
		byHelm = 1 + g.IntN(deploys)
	}
	add := func(s step) {
		s.id = len(h.steps) + 1
		h.steps = append(h.steps, s)
	}
	latest := chart{} // each object as it last was, also while it is out of the chart
	for i := range deploys {
		backToHelm := !h.controller && i > byHelm && i < deploys-1 && g.chance(25)
		add(step{action: deploy, chart: g.nextChart(latest), byHelm: i < byHelm || backToHelm})
		// A controller would repair what a restore or an edit does, at a time of its own.
		watched := h.controller && i >= byHelm
		drifted := false
		for g.chance(40) {
			s := g.interlude(watched)
			drifted = drifted || (s.action == meddle && s.meddling.drifts)
			add(s)
		}
		takeover := i == byHelm-1
		if !drifted && ((takeover && g.chance(50)) || (i >= byHelm && !h.controller && g.chance(15))) {
			add(step{action: repeat})
		}
	}
	if g.chance(40) {
		g.switchOffWorkload(&h)
	}
	if g.chance(60) {
		h.fillPlaceholder()
	}
	return h
}

// switchOffWorkload takes a workload and its Secret out of one chart together, which chance alone seldom does.
func (g *generator) switchOffWorkload(h *history) {
	var deploys []int
	for i, s := range h.steps {
		if s.action == deploy {
			deploys = append(deploys, i)
		}
	}
	if len(deploys) < 2 {
		return
	}
	at := 1 + g.IntN(len(deploys)-1)
	for name, o := range h.steps[deploys[at-1]].chart {
		if name == database || o[readsSecretTrait] != "" {
			delete(h.steps[deploys[at]].chart, name)
			delete(h.steps[deploys[at]].chart, secret)
		}
	}
}

// fillPlaceholder has another writer fill the first empty value that a chart has.
func (h *history) fillPlaceholder() {
	at := slices.IndexFunc(h.steps, func(s step) bool { return s.chart[secret][placeholderTrait] == emptyToken })
	if at >= 0 {
		h.steps = slices.Insert(h.steps, at+1, step{id: len(h.steps) + 1, action: meddle, target: secret, meddling: fillsPlaceholder})
	}
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func pick[T any](g *generator, options []T) T { return options[g.IntN(len(options))] }

// drawCast picks the few objects that the history's charts are made of.
func (g *generator) drawCast() {
	var urn []string
	for _, name := range slices.Sorted(maps.Keys(blueprints)) {
		urn = append(urn, slices.Repeat([]string{name}, blueprints[name].weight)...)
	}
	for range 2 + g.IntN(3) {
		name := pick(g, urn)
		g.cast = append(g.cast, name)
		if blueprints[name].pod != "" && g.chance(30) {
			g.cast = append(g.cast, pick(g, []string{secret, claim}))
		}
		if name == database && g.chance(50) {
			g.cast = append(g.cast, secret)
		}
	}
	if slices.Contains(g.cast, "readers") {
		g.cast = append(g.cast, "reader")
	}
	slices.Sort(g.cast)
	g.cast = slices.Compact(g.cast)
}

func (g *generator) nextChart(latest chart) chart {
	next := chart{}
	// Values that switch a component off take several objects out at once.
	presence := pick(g, []int{90, 90, 90, 90, 40})
	for _, name := range g.cast {
		latest[name] = g.nextObject(blueprints[name], latest[name])
		if g.chance(presence) {
			next[name] = latest[name]
		}
	}
	return next
}

// nextObject draws an object, or changes a few traits of its former self.
func (g *generator) nextObject(b blueprint, former object) object {
	o := object{}
	maps.Copy(o, former)
	if former == nil || g.chance(15) {
		g.drawRole(b, o)
	}
	for _, t := range b.allTraits() {
		change := 30
		if t.fixed && !o.isHook() {
			change = 1
		}
		if (t.needs == "" || slices.Contains(g.cast, t.needs)) && (former == nil || g.chance(change)) {
			g.draw(o, t)
		}
	}
	return o
}

func (g *generator) draw(o object, t trait) {
	delete(o, t.name)
	if (t.rare && g.chance(15)) || (!t.rare && g.chance(65)) {
		o[t.name] = pick(g, t.options)
	}
}

func (g *generator) drawRole(b blueprint, o object) {
	delete(o, hookTrait)
	delete(o, policyTrait)
	delete(o, twinTrait)
	switch {
	case g.chance(b.hookChance):
		o[hookTrait] = pick(g, hookEvents.options)
		g.draw(o, hookPolicy)
	case b.hookChance > 0 && !b.noRestore && g.chance(4):
		o[twinTrait] = pick(g, hookTwin.options)
	}
}

// interlude draws what another writer does between two deploys.
func (g *generator) interlude(watched bool) step {
	if !watched && g.chance(30) {
		return step{action: pick(g, []action{restore, restore, forget})}
	}
	target := pick(g, g.cast)
	var possible []*meddling
	for _, m := range meddlings {
		if m.suits(target) && (!watched || !m.drifts) {
			possible = append(possible, m)
		}
	}
	return step{action: meddle, target: target, meddling: pick(g, possible)}
}

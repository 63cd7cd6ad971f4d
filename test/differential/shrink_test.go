package differential

import (
	"context"
	"maps"
	"slices"
)

// edit makes a history simpler. It does nothing if what it would take out has gone.
type edit func(*history)

// shrinker looks for a simpler history that fails with the same signature.
type shrinker struct {
	best failure
	// budget is about how many more histories may be tried.
	budget int
	try    func(history) verdict
}

func (c *cluster) shrink(ctx context.Context, f failure, budget int) failure {
	s := &shrinker{best: f, budget: budget, try: func(h history) verdict { return c.try(ctx, h) }}
	for _, stage := range []func(history) []edit{dropObjects, dropSteps, dropTraits, dropOptions, dropSingleTraits} {
		edits := stage(s.best.history)
		s.takeWhatHolds(edits[:max(0, min(len(edits), s.budget))])
	}
	return s.best
}

// takeWhatHolds tries the edits side by side, and then makes those that held: together if it can, or else one by one.
func (s *shrinker) takeWhatHolds(edits []edit) {
	s.budget -= len(edits)
	held := make([]bool, len(edits))
	inParallel(len(edits), func(i int) { _, held[i] = s.attempt(edits[i]) })
	var good []edit
	for i, e := range edits {
		if held[i] {
			good = append(good, e)
		}
	}
	if len(good) > 1 && s.take(good...) {
		return
	}
	for _, e := range good {
		s.take(e)
	}
}

func (s *shrinker) take(edits ...edit) bool {
	s.budget--
	simpler, holds := s.attempt(edits...)
	if holds {
		s.best = simpler
	}
	return holds
}

func (s *shrinker) attempt(edits ...edit) (failure, bool) {
	simpler := s.best.history.clone()
	for _, e := range edits {
		e(&simpler)
	}
	// Nothing happens to a release before its first deploy.
	first := slices.IndexFunc(simpler.steps, func(s step) bool { return s.action == deploy })
	if first < 0 {
		return failure{}, false
	}
	simpler.steps = simpler.steps[first:]
	return failureOf(s.best.seed, simpler, s.try(simpler), s.best.signature())
}

func dropObjects(h history) []edit {
	var edits []edit
	for _, name := range h.cast() {
		edits = append(edits, func(h *history) {
			h.steps = slices.DeleteFunc(h.steps, func(s step) bool { return s.target == name })
			for _, s := range h.steps {
				delete(s.chart, name)
			}
		})
	}
	return edits
}

func dropSteps(h history) []edit {
	var edits []edit
	for _, dropped := range h.steps {
		edits = append(edits, func(h *history) {
			h.steps = slices.DeleteFunc(h.steps, func(s step) bool { return s.id == dropped.id })
		})
	}
	return edits
}

func dropOptions(h history) []edit {
	var edits []edit
	add := func(isSet bool, e edit) {
		if isSet {
			edits = append(edits, e)
		}
	}
	add(h.controller, func(h *history) { h.controller = false })
	add(h.wait, func(h *history) { h.wait = false })
	add(h.pruneData, func(h *history) { h.pruneData = false })
	add(h.recreate, func(h *history) { h.recreate = false })
	add(slices.ContainsFunc(h.steps, func(s step) bool { return s.byHelm }), func(h *history) {
		for i := range h.steps {
			h.steps[i].byHelm = false
		}
	})
	return edits
}

// dropTraits takes a trait out of an object in all charts.
func dropTraits(h history) []edit {
	var edits []edit
	for _, name := range h.cast() {
		all := object{}
		for _, s := range h.steps {
			maps.Copy(all, s.chart[name])
		}
		for _, trait := range slices.Sorted(maps.Keys(all)) {
			edits = append(edits, func(h *history) {
				for _, s := range h.steps {
					dropTrait(s.chart, name, trait)
				}
			})
		}
	}
	return edits
}

func dropSingleTraits(h history) []edit {
	var edits []edit
	for i, s := range h.steps {
		for _, name := range slices.Sorted(maps.Keys(s.chart)) {
			for _, trait := range slices.Sorted(maps.Keys(s.chart[name])) {
				edits = append(edits, func(h *history) { dropTrait(h.steps[i].chart, name, trait) })
			}
		}
	}
	return edits
}

func dropTrait(c chart, name, trait string) {
	if trait != hookTrait || blueprints[name].hookChance < 100 {
		delete(c[name], trait)
	}
}

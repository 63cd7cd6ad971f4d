package differential

import (
	"context"
	"maps"
	"slices"
)

// edit makes a history simpler. It does nothing if what it would take out has gone.
type edit func(*history)

// shrink returns the simplest history that it finds with the same signature, in at most about budget trials.
// Each round tries edits singly and side by side, and then those that held together.
func shrink(ctx context.Context, f failure, budget int, try func(context.Context, history) verdict) failure {
	attempt := func(edits ...edit) (failure, bool) {
		simpler := f.history.clone()
		for _, e := range edits {
			e(&simpler)
		}
		// Nothing happens to a release before its first deploy.
		first := slices.IndexFunc(simpler.steps, func(s step) bool { return s.action == deploy })
		if first < 0 {
			return f, false
		}
		simpler.steps = simpler.steps[first:]
		return failureOf(f.seed, simpler, try(ctx, simpler), f.signature())
	}
	stages := []func(history) []edit{dropObjects, dropSteps, dropTraits, dropOptions, dropSingleTraits}
	for stage := 0; stage < len(stages) && budget > 0; {
		edits := stages[stage](f.history)
		edits = edits[:min(len(edits), budget)]
		budget -= len(edits) + 1
		results, held := make([]failure, len(edits)), make([]bool, len(edits))
		inParallel(len(edits), func(i int) { results[i], held[i] = attempt(edits[i]) })
		var good []edit
		for i, e := range edits {
			if held[i] {
				good = append(good, e)
			}
		}
		best, together := f, true
		if len(good) == 1 {
			best = results[slices.Index(held, true)]
		} else if len(good) > 1 {
			best, together = attempt(good...)
		}
		if together {
			f = best
			stage++
			continue
		}
		// The edits get in each other's way: take each that still holds.
		for _, e := range good {
			budget--
			if simpler, holds := attempt(e); holds {
				f = simpler
			}
		}
		stage++
	}
	return f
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

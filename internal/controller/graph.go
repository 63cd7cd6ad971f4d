package controller

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// graph holds every object of a kind, and which depend on which.
type graph struct {
	mu           sync.Mutex
	dependencies map[types.NamespacedName][]types.NamespacedName
	dependents   map[types.NamespacedName]map[types.NamespacedName]bool
}

func newGraph() *graph {
	return &graph{
		dependencies: map[types.NamespacedName][]types.NamespacedName{},
		dependents:   map[types.NamespacedName]map[types.NamespacedName]bool{},
	}
}

// update notes an object's dependencies, or that it is gone, and returns the objects that may care.
func (g *graph) update(key types.NamespacedName, dependencies []types.NamespacedName, gone bool) []types.NamespacedName {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.dependencies[key]
	neighbours := slices.Collect(maps.Keys(g.dependents[key]))
	if gone || !slices.Equal(before, dependencies) {
		neighbours = append(neighbours, before...)
	}
	for _, dependency := range before {
		delete(g.dependents[dependency], key)
		if len(g.dependents[dependency]) == 0 {
			delete(g.dependents, dependency)
		}
	}
	if gone {
		delete(g.dependencies, key)
		return neighbours
	}
	g.dependencies[key] = dependencies
	for _, dependency := range dependencies {
		if g.dependents[dependency] == nil {
			g.dependents[dependency] = map[types.NamespacedName]bool{}
		}
		g.dependents[dependency][key] = true
	}
	return neighbours
}

func (g *graph) keys() []types.NamespacedName {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.dependencies))
}

func (g *graph) dependentsOf(key types.NamespacedName) []types.NamespacedName {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.SortedFunc(maps.Keys(g.dependents[key]), func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) })
}

// path returns a chain of dependencies that leads from one object to another, without the first; nil if there is none.
func (g *graph) path(from, to types.NamespacedName) []types.NamespacedName {
	g.mu.Lock()
	defer g.mu.Unlock()
	visited := map[types.NamespacedName]bool{}
	// search returns the chain backwards, which keeps a long one from being copied at each link.
	var search func(types.NamespacedName) []types.NamespacedName
	search = func(at types.NamespacedName) []types.NamespacedName {
		for _, next := range g.dependencies[at] {
			if next == to {
				return []types.NamespacedName{to}
			} else if visited[next] {
				continue
			}
			visited[next] = true
			if rest := search(next); rest != nil {
				return append(rest, next)
			}
		}
		return nil
	}
	chain := search(from)
	slices.Reverse(chain)
	return chain
}

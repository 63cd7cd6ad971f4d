package differential

import (
	"maps"
	"slices"
)

// history is what happens to one release. An uninstall follows its last step.
type history struct {
	steps []step
	// controller has Windvane work through a Release object, in place of its commands.
	controller bool
	// wait is given to both tools; pruneData and recreate are Windvane's.
	wait, pruneData, recreate bool
}

type action int

const (
	// deploy installs the step's chart, or upgrades to it.
	deploy action = iota
	// repeat has Windvane deploy the last chart again. After Helm, that is a takeover with unchanged inputs.
	repeat
	// meddle has another writer change one object.
	meddle
	// restore makes the objects and records again from a backup, under another field manager.
	restore
	// forget removes all managedFields.
	forget
	uninstall
)

type step struct {
	// id stays while a history shrinks. It is the minor version of the chart.
	id     int
	action action
	chart  chart
	// byHelm leaves a deploy to Helm 3, also in the life that is otherwise Windvane's.
	byHelm   bool
	target   string
	meddling *meddling
}

// chart holds objects by the names of their blueprints.
type chart map[string]object

// object holds the chosen option of each trait that it has.
type object map[string]string

func (o object) isHook() bool { return o[hookTrait] != "" }

// inManifest reports whether the object is an ordinary one, and no hook has its name.
func (c chart) inManifest(name string) bool {
	o, found := c[name]
	return found && !o.isHook() && o[twinTrait] == ""
}

func (c chart) has(name string) bool { return c[name] != nil }

func (c chart) clone() chart {
	cloned := chart{}
	for name, o := range c {
		cloned[name] = maps.Clone(o)
	}
	return cloned
}

func (h history) clone() history {
	h.steps = slices.Clone(h.steps)
	for i := range h.steps {
		h.steps[i].chart = h.steps[i].chart.clone()
	}
	return h
}

// cast returns the names of all objects that any of the charts has.
func (h history) cast() []string {
	all := chart{}
	for _, s := range h.steps {
		maps.Copy(all, s.chart)
	}
	return slices.Sorted(maps.Keys(all))
}

func (h history) withUninstall() []step {
	return append(slices.Clone(h.steps), step{id: -1, action: uninstall})
}

package differential

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	// refused is the path of a difference in which Windvane fails and Helm does not.
	refused   = "refused"
	likeFresh = "like-fresh"

	whenDeleted    = ".spec.persistentVolumeClaimRetentionPolicy.whenDeleted"
	resourcePolicy = ".metadata.annotations.helm.sh/resource-policy"
)

// chosenDifferences holds, for each row of the table in docs/helm.md, which differences it explains.
// A row with nil explains none here: no history meets it, or the judge has a rule of its own for it.
var chosenDifferences = map[string]func(difference) bool{
	likeFresh:               difference.followsFromAStaleField,
	"unchanged-inputs":      nil,
	"autoscaled-replicas":   nil,
	"crds-in-upgrades":      nil,
	"refused-first":         nil,
	"bad-pod-replaced":      nil,
	"unused-claim-is-ready": nil,
	"own-marks": func(d difference) bool { // a snapshot has none of the annotations
		if !strings.HasPrefix(d.path, ".metadata.labels.") || d.step.chart.inManifest(d.name) {
			return false
		}
		if blueprints[d.name].kind == "Job" && d.windvaneHas() == "" {
			return d.helm.valueAt(d.name, ".spec.template"+d.path) == d.helmHas()
		}
		return strings.HasSuffix(d.path, "app.kubernetes.io/managed-by") && d.helmHas() == ""
	},
	"headless-dropped": func(d difference) bool {
		if d.windvane.before[service].fields[".spec.clusterIP"] != `"None"` || !d.step.chart.has(service) ||
			strings.Contains(template(service, d.step.chart[service]), "clusterIP: None") {
			return false
		}
		if d.path == refused {
			return !d.recreate && strings.Contains(string(d.windvane.refusal), "spec.clusterIP")
		}
		return d.recreate && d.name == service && (d.path == identity || strings.Contains(d.path, theirs))
	},
	"namespace-stays": func(d difference) bool {
		// Helm's rights never include a look into the Namespace.
		return d.name == namespace && d.onlyWindvaneHasIt() && d.rights[everything] == nil
	},
	"kept-returns": func(d difference) bool {
		chartGivesNone := d.freshHas() == "" || d.freshHas() == `""`
		dropped := d.path != existence && d.path != refused && chartGivesNone && d.windvaneHas() == d.windvane.before[d.name].fields[d.path]
		stillMarkedKeep := d.onlyWindvaneHasIt() && d.windvane.before[d.name].fields[resourcePolicy] == `"keep"`
		if b := blueprints[d.name]; dropped || stillMarkedKeep {
			return !d.rights.allow(b.group(), b.resource, "patch")
		}
		return d.path == refused && slices.ContainsFunc(d.cast(), func(name string) bool {
			return d.spared[name] && (d.step.chart.has(name) || d.former.has(name)) && d.refusalNames(name)
		})
	},
	"finished-hook-goes": func(d difference) bool {
		before := d.windvane.before
		return d.step.action == uninstall && d.path == existence && d.windvaneHas() == "" && (d.name == job || d.name == task) &&
			d.helm.after[d.name].mounts(claim) && before.has(claim) && !d.windvane.after.has(claim)
	},
	"uninstall-waits": func(d difference) bool {
		// A Pod that has finished is no reason to wait.
		heldByWorkload := slices.ContainsFunc(d.cast(), func(name string) bool {
			return d.helm.after[name].mounts(claim) && name != job && name != task
		})
		return d.path == refused && d.step.action == uninstall && heldByWorkload && d.refusalNames(claim)
	},
	"leaving-is-not-ready": func(d difference) bool {
		before := d.windvane.before
		return d.path == refused && d.step.chart.has(claim) && !before.has(claim) && before.holds(claim) && d.refusalNames(claim)
	},
	"others-stay": func(d difference) bool {
		return strings.Contains(d.path, theirs) && d.windvaneHas() == d.windvane.before[d.name].fields[d.path] && d.windvaneHas() != ""
	},
	"filled-stays": func(d difference) bool {
		chartGivesNone := d.freshHas() == "" || d.freshHas() == `""`
		return d.path == placeholder && chartGivesNone && d.windvaneHas() == `"`+filling+`"`
	},
	"data-stays": func(d difference) bool { return d.onlyWindvaneHasIt() && d.isLeavingData(d.name) },
	"workload-data-stays": func(d difference) bool {
		return d.onlyWindvaneHasIt() && d.isDataOfLeavingWorkload(d.name)
	},
	"mounted-claim-stays": func(d difference) bool {
		return d.name == claim && d.onlyWindvaneHasIt() && d.windvane.after.holds(claim)
	},
	"workload-stays": func(d difference) bool {
		mayRetain := d.rights.allow("apps", "statefulsets", "patch") && d.rights.allow("", "persistentvolumeclaims", "list")
		return d.name == database && d.onlyWindvaneHasIt() && d.isDataOfLeavingWorkload(databaseClaim) && !mayRetain &&
			d.windvane.valueAt(database, whenDeleted) == `"Delete"`
	},
	"hook-not-pruned": func(d difference) bool {
		return d.onlyWindvaneHasIt() && d.step.chart[d.name].isHook() && d.former.has(d.name) && !d.former[d.name].isHook()
	},
}

func (d difference) onlyWindvaneHasIt() bool { return d.path == existence && d.windvaneHas() != "" }

func (d difference) refusalNames(name string) bool {
	b := blueprints[name]
	if b.clusterScoped {
		return strings.Contains(string(d.windvane.refusal), b.kind+" "+liveName(name, "NS"))
	}
	return strings.Contains(string(d.windvane.refusal), b.kind+" NS/"+name)
}

// followsFromAStaleField reports whether something exists in one life only because Helm has left a field that the chart had dropped.
// isLikeFresh explains the stale fields themselves.
func (d difference) followsFromAStaleField() bool {
	isStale := func(name, path, value string) bool {
		return d.windvane.before.has(name) && d.helm.before[name].fields[path] == value && d.windvane.before[name].fields[path] != value
	}
	helmKeeps := func(name string) bool { return d.leaves(name) && isStale(name, resourcePolicy, `"keep"`) }
	switch {
	case d.path == refused:
		return slices.ContainsFunc(d.cast(), func(name string) bool { return helmKeeps(name) && d.refusalNames(name) })
	case d.path != existence:
		return false
	case d.name == databaseClaim && d.onlyWindvaneHasIt():
		const replicas = ".spec.replicas"
		staysAtZero := d.helm.valueAt(database, replicas) == "0" && d.fresh[database].fields[replicas] == "1"
		return staysAtZero || isStale(database, whenDeleted, `"Delete"`)
	default:
		return !d.onlyWindvaneHasIt() && helmKeeps(d.name)
	}
}

// leaves reports whether an upgrade takes the object out of the chart.
func (c *comparison) leaves(name string) bool {
	return c.step.action == deploy && c.former.inManifest(name) && !c.step.chart.has(name)
}

func (c *comparison) isLeavingData(name string) bool {
	return !c.pruneData && (name == claim || name == namespace) && c.leaves(name)
}

// isDataOfLeavingWorkload reports whether the object is a claim of a workload that leaves, or a Secret that it used with one.
func (c *comparison) isDataOfLeavingWorkload(name string) bool {
	before := c.windvane.before
	if c.pruneData {
		return false
	}
	if name == databaseClaim {
		return c.leaves(database)
	}
	secretLeaves := c.step.action == deploy && c.former.has(secret) && !c.former[secret].isHook() && !c.step.chart.has(secret)
	return name == secret && secretLeaves && slices.ContainsFunc(c.cast(), func(workload string) bool {
		hasClaim := before[workload].mounts(claim) || before[workload].refersTo("volumeClaimTemplates[0].metadata.name", "data")
		return c.leaves(workload) && hasClaim && before[workload].refersTo(".secretRef.name", secret)
	})
}

// isFilled reports whether another writer has filled a value that the chart leaves empty.
func (c *comparison) isFilled(name string) bool {
	return c.step.chart.inManifest(name) && c.fresh[name].fields[placeholder] == `""` &&
		c.windvane.before[name].fields[placeholder] == `"`+filling+`"`
}

func TestTheTableListsTheChosenDifferences(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/helm.md")
	if err != nil {
		t.Fatal(err)
	}
	var rows []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\|").FindAllSubmatch(page, -1) {
		rows = append(rows, string(row[1]))
	}
	slices.Sort(rows)
	if known := slices.Sorted(maps.Keys(chosenDifferences)); !slices.Equal(rows, known) {
		t.Errorf("the table has the rows\n%v\nand the test knows\n%v", rows, known)
	}
}

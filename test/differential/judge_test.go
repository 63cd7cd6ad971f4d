package differential

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// finding is one breach of a rule.
type finding struct {
	// rule and subject are alike for faults of one kind.
	rule, subject string
	step          int
	detail        string
}

func (f finding) signature() string { return f.rule + ": " + f.subject }

var (
	particulars = regexp.MustCompile(`\d+|\{.*|\[.*`)
	// area is the part of a path that says what kind of field it is.
	area = regexp.MustCompile(`^(?:\.spec\.jobTemplate)?(?:\.spec\.template)?(?:\.spec\.containers\[main\])?((?:\.spec|\.metadata)?\.\w+)`)
)

// gist returns the start of a message, without what differs from one history to the next.
func gist(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	return fmt.Sprintf("%.110s", particulars.ReplaceAllString(line, "#"))
}

// Paths that stand for something other than a field.
const (
	existence = "existence"
	identity  = "identity"
	password  = "generated password"
	starts    = "starts"
)

// comparison is one deploy or uninstall in both lives.
type comparison struct {
	*trial
	step           step
	helm, windvane outcome
	fresh          state
}

func (c *comparison) report(rule, name, path, detail string) {
	subject := path
	if match := area.FindStringSubmatch(path); match != nil {
		subject = match[1]
	}
	// What befalls metadata seldom depends on the kind.
	if name != "" && !strings.HasPrefix(subject, ".metadata") {
		subject = blueprints[name].kind + " " + subject
	}
	if strings.Contains(path, theirs) {
		subject += " of another writer"
	}
	if name != "" {
		detail = fmt.Sprintf("%s %s, %s: %s", blueprints[name].kind, name, path, detail)
	}
	c.findings = append(c.findings, finding{rule: rule, subject: subject, step: c.step.id, detail: detail})
}

func (c *comparison) judgeRefusal() {
	if c.helm.refusal != "" || c.apart || c.excused(difference{comparison: c, path: refused}) {
		return
	}
	rule := "Windvane succeeds where Helm does"
	if c.step.byHelm {
		rule = "Helm carries on after Windvane"
	}
	c.report(rule, "", gist(string(c.windvane.refusal)), string(c.windvane.refusal))
}

func (c *comparison) judge() {
	c.judged++
	for _, name := range append(c.cast(), databaseClaim) {
		c.judgeData(name)
		if c.fresh != nil {
			c.judgeBesideFresh(name)
		}
		if !c.helmRefused {
			c.judgeBesideHelm(name)
		}
	}
}

// judgeData holds Windvane to what it keeps and Helm does not.
func (c *comparison) judgeData(name string) {
	const rule = "data is kept"
	before, after := c.windvane.before[name], c.windvane.after[name]
	if before.object == nil {
		return
	}
	if (c.isLeavingData(name) || c.isDataOfLeavingWorkload(name)) && !c.windvane.after.has(name) {
		c.report(rule, name, existence, "it is gone")
	}
	if c.isFilled(name) && after.fields[placeholder] != before.fields[placeholder] {
		c.report(rule, name, placeholder, "what another writer had filled in is now "+shown(after.fields[placeholder]))
	}
}

// judgeBesideFresh holds the first property.
func (c *comparison) judgeBesideFresh(name string) {
	const rule = "an upgrade ends like a fresh install"
	ours, fresh := c.windvane.after[name], c.fresh[name]
	var paths []string
	switch {
	case c.step.chart.inManifest(name) && ours.object == nil:
		paths = []string{existence}
	case c.step.chart.inManifest(name):
		paths = ours.fields.Differences(fresh.fields)
	case c.former.inManifest(name) && !c.step.chart.has(name) && ours.object != nil && !c.hasKeepPolicy(name):
		paths = []string{existence}
	}
	for _, path := range paths {
		d := difference{c, name, path}
		if !strings.Contains(path, theirs) && !d.isHelmsDoing() && !c.excused(d) {
			c.report(rule, name, path, d.String())
		}
	}
}

func (c *comparison) hasKeepPolicy(name string) bool {
	return c.former[name][keepTrait] != "" || c.windvane.after[name].fields[resourcePolicy] == `"keep"`
}

// judgeBesideHelm holds the second property.
func (c *comparison) judgeBesideHelm(name string) {
	ours, helm := c.windvane.after[name], c.helm.after[name]
	var paths []string
	switch {
	case c.windvane.after.has(name) != c.helm.after.has(name):
		paths = []string{existence}
	case name == databaseClaim:
		paths = []string{identity}
	case c.step.chart.has(name):
		paths = append(ours.fields.Differences(helm.fields), identity, password)
	}
	if blueprints[name].kind == "Job" || c.step.chart[name].isHook() || c.former[name].isHook() {
		paths = append(paths, starts)
	}
	for _, path := range paths {
		d := difference{c, name, path}
		if d.windvaneHas() == d.helmHas() || (path != existence && path != starts && d.hasNoPast()) {
			continue
		}
		if !c.excused(d) && !c.isLikeFresh(d) {
			c.report("Windvane ends like Helm", name, path, d.String())
		}
	}
	if c.windvane.after.has(name) == c.helm.after.has(name) {
		delete(c.spared, name)
	}
}

// judgeRepeat holds that the same inputs change nothing, also at a takeover.
func (t *trial) judgeRepeat(s step, ours outcome) {
	const rule = "the same inputs change nothing"
	c := &comparison{trial: t, step: s, windvane: ours}
	t.judged++
	if ours.refusal != "" {
		c.report(rule, "", gist(string(ours.refusal)), string(ours.refusal))
		return
	}
	for _, name := range t.cast() {
		before, after := ours.before[name].fields, ours.after[name].fields
		for _, path := range before.Differences(after) {
			c.report(rule, name, path, fmt.Sprintf("was %s, is %s", shown(before[path]), shown(after[path])))
		}
		for _, path := range []string{identity, password, starts} {
			if value := ours.valueAt(name, path); !slices.Contains([]string{"", "the same", "0"}, value) {
				c.report(rule, name, path, value)
			}
		}
	}
}

// difference is a field in which Windvane's life may be unlike another.
type difference struct {
	*comparison
	name, path string
}

func (d difference) windvaneHas() string { return d.windvane.valueAt(d.name, d.path) }
func (d difference) helmHas() string     { return d.helm.valueAt(d.name, d.path) }
func (d difference) freshHas() string    { return outcome{after: d.fresh}.valueAt(d.name, d.path) }

// hasNoPast reports whether the path is about a change, and one life had nothing that could change.
func (d difference) hasNoPast() bool {
	return (d.path == identity || d.path == password) && (d.windvaneHas() == "" || d.helmHas() == "")
}

// isHelmsDoing reports whether an upgrade by Helm has left the field so, and no manifest since has had it.
func (d difference) isHelmsDoing() bool {
	return slices.Contains(d.leftByHelm[d.name], d.path) && d.windvaneHas() != "" && d.windvaneHas() == d.windvane.before[d.name].fields[d.path] &&
		(d.freshHas() == "" || d.freshHas() == "allocated")
}

func (d difference) String() string {
	text := fmt.Sprintf("Windvane %s, Helm %s", shown(d.windvaneHas()), shown(d.helmHas()))
	if d.step.chart.inManifest(d.name) && d.fresh != nil {
		text += ", fresh " + shown(d.freshHas())
	}
	return text
}

func shown(value string) string { return cmp.Or(value, "absent") }

func (o outcome) valueAt(name, path string) string {
	change := func(field ...string) string {
		if !o.before.has(name) || !o.after.has(name) {
			return ""
		}
		before, _, _ := unstructured.NestedString(o.before[name].object.Object, field...)
		after, _, _ := unstructured.NestedString(o.after[name].object.Object, field...)
		switch {
		case before == "" || after == "":
			return ""
		case before == after:
			return "the same"
		default:
			return "replaced"
		}
	}
	switch path {
	case existence:
		return map[bool]string{true: "present"}[o.after.has(name)]
	case identity:
		return change("metadata", "uid")
	case password:
		return change("data", "random")
	case starts:
		return fmt.Sprint(o.starts[name])
	default:
		return o.after[name].fields[path]
	}
}

// excused reports whether a chosen difference explains d, and notes which.
func (c *comparison) excused(d difference) bool {
	if d.path == existence && c.spared[d.name] && !c.step.chart.inManifest(d.name) {
		return true
	}
	for _, name := range slices.Sorted(maps.Keys(chosenDifferences)) {
		if explains := chosenDifferences[name]; explains != nil && explains(d) {
			c.chosen[name] = true
			if d.path == existence {
				c.spared[d.name] = true
			}
			return true
		}
	}
	return false
}

// isLikeFresh reports whether it is Helm's upgrade that is unlike a fresh install.
func (c *comparison) isLikeFresh(d difference) bool {
	like := c.step.chart.inManifest(d.name) && c.fresh != nil && !strings.Contains(d.path, theirs) && d.windvaneHas() == d.freshHas() &&
		!slices.Contains([]string{identity, password, starts}, d.path)
	if like {
		c.chosen[likeFresh] = true
	}
	return like
}

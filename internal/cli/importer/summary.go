package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/cli/suggest"
	"github.com/windvane-dev/windvane/internal/cli/term"
)

// Files are the paths of those that were written beside the output.
type Files struct{ Secrets, Records string }

// Obstructed reports whether some release cannot be taken over as it runs.
func (r *Result) Obstructed() bool {
	return slices.ContainsFunc(r.Entries, func(e *Entry) bool { return len(e.Obstacles) > 0 })
}

// Summary tells a person what was found, and what to do with it.
func (r *Result) Summary(out term.Stream, aim suggest.Cluster, files Files) string {
	var text strings.Builder
	line := func(style term.Style, format string, args ...any) {
		text.WriteString(out.Paint(style, fmt.Sprintf(format, args...)) + "\n")
	}
	for _, warning := range r.Warnings {
		line(term.Yellow, "Warning: %s", warning)
	}
	var ready, suspended, leftOut int
	for _, e := range r.Entries {
		for _, obstacle := range e.Obstacles {
			line(term.Yellow, "%s/%s: %s", e.Namespace, e.Name, obstacle)
		}
		for _, note := range e.Notes {
			line(term.Plain, "%s/%s: %s", e.Namespace, e.Name, note)
		}
		switch {
		case e.Release == nil:
			leftOut++
		case e.Release.Spec.Suspend:
			suspended++
		default:
			ready++
		}
	}
	line(term.Bold, "%d to take over with no revision, %d printed with suspend: true, %d left out.", ready, suspended, leftOut)
	for i, step := range r.steps(aim, files) {
		line(term.Plain, "%d. %s", i+1, step)
	}
	return text.String()
}

func (r *Result) steps(aim suggest.Cluster, files Files) (steps []string) {
	var printed, withoutAccount bool
	var formerRecords strings.Builder
	helmReleases := map[string][]string{}
	for _, e := range r.Entries {
		if e.Release == nil {
			continue
		}
		printed, withoutAccount = true, withoutAccount || e.Release.Spec.ServiceAccountName == ""
		if e.FromFlux && !e.Release.Spec.Suspend {
			helmReleases[e.Namespace] = append(helmReleases[e.Namespace], e.Name)
			if former := e.FormerRecords; former.Name != "" {
				command := "kubectl delete secrets -n " + term.Quote(former.Namespace) + " -l " + term.Quote(subject.RecordsQuery(former).Labels)
				formerRecords.WriteString("\n     " + aim.Command(command))
			}
		}
	}
	forHelmReleases := func(verb, flags string) (commands string) {
		for _, namespace := range slices.Sorted(maps.Keys(helmReleases)) {
			commands += "\n     " + aim.Command("kubectl "+verb+" helmrelease "+strings.Join(helmReleases[namespace], " ")+" -n "+namespace+flags)
		}
		return commands
	}
	add := func(needed bool, step string) {
		if needed {
			steps = append(steps, step)
		}
	}
	add(files.Records != "", "Copy the records, delete that file, and import again:\n     "+aim.Command("kubectl create -f "+term.Quote(files.Records)))
	add(withoutAccount, "A Release that names no account acts as \"default\". To name one, import with --rbac or --service-account.")
	add(len(helmReleases) > 0, "Suspend the HelmReleases, in Git too. Deleting one that is not suspended uninstalls its release."+
		forHelmReleases("patch", ` --type merge -p '{"spec":{"suspend":true}}'`))
	add(files.Secrets != "", "Apply the secret values, and keep them out of Git:\n     "+aim.Command("kubectl apply --server-side -f "+term.Quote(files.Secrets)))
	add(printed, "Apply the output.")
	add(len(helmReleases) > 0, "Delete the suspended HelmReleases:"+forHelmReleases("delete", ""))
	add(formerRecords.Len() > 0, "Delete the records that were copied, since helm uninstall would still act on them:"+formerRecords.String())
	return steps
}

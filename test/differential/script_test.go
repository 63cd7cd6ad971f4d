package differential

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// script returns Windvane's life as commands for a shell, in an empty directory and with the namespace $NS as the default.
func (h history) script() string {
	var text strings.Builder
	var last step
	managed := false
	operate := func(s step) {
		chart := fmt.Sprintf("./chart-%d", s.id)
		switch {
		case s.byHelm:
			fmt.Fprintln(&text, "helm3", strings.Join(h.helmArgs(s, chart), " "))
		case h.controller && s.action == deploy:
			managed = true
			fmt.Fprintf(&text, "# With %s served at $REPO, and a controller:\nkubectl apply -f - <<EOF\n%sEOF\nwindvane status %s --wait\n",
				chart, h.releaseYAML(s, "$REPO"), release)
		case managed:
			fmt.Fprintln(&text, "kubectl delete release", release)
		default:
			fmt.Fprintln(&text, "windvane", strings.Join(h.windvaneArgs(s, chart), " "))
		}
	}
	for _, s := range h.withUninstall() {
		fmt.Fprintf(&text, "\n# %s\n", stepName(s.id))
		switch s.action {
		case deploy:
			text.WriteString(s.chartScript())
			operate(s)
			last, last.byHelm = s, false
		case repeat:
			operate(last)
		case uninstall:
			operate(s)
		default:
			text.WriteString(h.othersScript(s))
		}
	}
	return text.String()
}

func stepName(id int) string {
	if id < 0 {
		return "the uninstall"
	}
	return fmt.Sprint("step ", id)
}

func (s step) chartScript() string {
	var text strings.Builder
	files := s.files()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file := fmt.Sprintf("chart-%d/%s", s.id, name)
		fmt.Fprintf(&text, "mkdir -p %s; cat >%s <<'EOF'\n%sEOF\n", path.Dir(file), file, files[name])
	}
	fmt.Fprintf(&text, "echo '%s' >values.yaml\n", s.values())
	return text.String()
}

func kubectlName(name string) string { return blueprints[name].resource + "/" + liveName(name, "$NS") }

func (h history) othersScript(s step) string {
	var text strings.Builder
	if s.action == meddle {
		if s.meddling.only != "" {
			fmt.Fprintf(&text, "# Only if %s is %s:\n", s.meddling.only, strings.Join(s.meddling.values, " or "))
		}
		if s.meddling.patch == "" {
			return "kubectl delete --ignore-not-found " + kubectlName(s.target) + "\n"
		}
		patchType, patch := s.meddling.patchFor(s.target)
		fmt.Fprintf(&text, "kubectl patch %s --field-manager=%s --type=%s -p '%s'\n", kubectlName(s.target), s.meddling.manager,
			map[types.PatchType]string{types.MergePatchType: "merge", types.StrategicMergePatchType: "strategic"}[patchType], patch)
		return text.String()
	}
	const remake = "kubectl get %s -o yaml | kubectl replace --force --field-manager=restore -f -\n"
	for _, name := range h.cast() {
		if s.action == forget {
			fmt.Fprintf(&text, "kubectl patch %s --type=merge -p '%s'\n", kubectlName(name), forgetPatch)
		} else if !blueprints[name].noRestore {
			fmt.Fprintf(&text, remake, kubectlName(name))
		}
	}
	if s.action == restore {
		fmt.Fprintf(&text, remake, "secrets -l owner=helm")
	}
	return text.String()
}

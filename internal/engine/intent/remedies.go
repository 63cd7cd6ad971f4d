package intent

import (
	"fmt"
	"strings"

	"github.com/windvane-dev/windvane/internal/kube"
)

// RemoteContext ends a suggested command that is meant for a release's own cluster, where that is not its
// owner's. The command fails until the name is filled in, so it cannot hit an object of the same name in the owner's cluster.
const RemoteContext = " --context CONTEXT-OF-THE-REMOTE-CLUSTER"

// Remedies are whole commands, in the front end's own terms. An empty one is not offered.
type Remedies struct {
	Retry, Adopt, Recreate, SkipWait, SkipPreflight, RollBackMigrated, SkipDeleteHooks, GiveUp string
	// Approve lacks only the digest at its end. Resume ends a rollback's hold, and withdraws a request for one.
	ShowPlan, Approve, Resume string
}

// Offered returns the remedies as they appear in a message. They hold no secrets, and masking must leave them intact.
func (r Remedies) Offered() (passages []string) {
	for _, command := range []string{r.Retry, r.Adopt, r.Recreate, r.SkipWait, r.SkipPreflight, r.RollBackMigrated, r.SkipDeleteHooks, r.GiveUp, r.Resume} {
		if command != "" {
			passages = append(passages, ": "+command)
		}
	}
	return passages
}

// Kubectl returns a command about one of the release's objects. It needs no quoting: the API server has accepted both names.
func (d *Desired) Kubectl(verb string, ref kube.Ref) string {
	return d.InItsCluster(fmt.Sprintf("kubectl %s -n %s %s/%s", verb, ref.Namespace, strings.ToLower(ref.Kind), ref.Name))
}

// InItsCluster aims a command at the release's cluster.
func (d *Desired) InItsCluster(command string) string {
	if d.Remote {
		return command + RemoteContext
	}
	return command
}

// SuggestWaysOut adds the choices that end a blocked deletion.
func (d *Desired) SuggestWaysOut(v *Verdict, byHook bool) *Verdict {
	if byHook {
		v.Suggest("to skip the hooks", d.Remedies.SkipDeleteHooks)
	}
	return v.Suggest("to give up and leave the rest", d.Remedies.GiveUp)
}

// SuggestReplacing adds the command that deletes an outdated Pod, if there is one in the way.
func (d *Desired) SuggestReplacing(verdict *Verdict, pod kube.Ref) *Verdict {
	if pod.Name == "" {
		return verdict
	}
	return verdict.Suggest("to replace it", d.Kubectl("delete", pod))
}

// SuggestRerunning adds the command that deletes a hook's earlier Job or Pod, which the chart forbids replacing.
func (d *Desired) SuggestRerunning(verdict *Verdict, hook kube.Ref) {
	verdict.Suggest("to let it run again", d.Kubectl("delete", hook))
}

// SuggestRecreating adds the way past a field that cannot change.
func (d *Desired) SuggestRecreating(verdict *Verdict) {
	verdict.Suggest("to delete and recreate such objects, unless they may hold data", d.Remedies.Recreate)
}

package engine

import (
	"fmt"
	"strings"

	"github.com/windvane-dev/windvane/internal/kube"
)

// RemoteContext ends a suggested command that is meant for a release's own cluster, where that is not its
// owner's. The command fails until the name is filled in, and so cannot hit a namesake beside the owner.
const RemoteContext = " --context CONTEXT-OF-THE-REMOTE-CLUSTER"

// Remedies are whole commands, in the front end's own terms. An empty one is not offered.
type Remedies struct {
	Retry, Adopt, Recreate, SkipWait, SkipDeleteHooks, GiveUp string
}

// offered returns the remedies as they stand in a message. They are made of no values, and must work as printed.
func (r Remedies) offered() (passages []string) {
	for _, command := range []string{r.Retry, r.Adopt, r.Recreate, r.SkipWait, r.SkipDeleteHooks, r.GiveUp} {
		if command != "" {
			passages = append(passages, ": "+command)
		}
	}
	return passages
}

// kubectl returns a command about one of the release's objects. It needs no quoting: the API server has accepted both names.
func (d *Desired) kubectl(verb string, ref kube.Ref) string {
	return d.inItsCluster(fmt.Sprintf("kubectl %s -n %s %s/%s", verb, ref.Namespace, strings.ToLower(ref.Kind), ref.Name))
}

func (d *Desired) inItsCluster(command string) string {
	if d.Remote {
		return command + RemoteContext
	}
	return command
}

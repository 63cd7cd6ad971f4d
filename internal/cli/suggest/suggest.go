// Package suggest writes the commands that messages offer, so that each reaches
// the cluster, and has the meaning, of the command that it follows.
package suggest

import (
	"net/url"
	"regexp"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// offered matches a line in which a message offers a command.
var offered = regexp.MustCompile(`(?m)^  [^:\n]+: (kubectl|windvane|flux) .*$`)

// Cluster is how a command was told to reach its cluster, less what is secret.
type Cluster struct {
	flags    string
	insecure bool
}

// NewCluster spells the flags as kubectl does, which windvane and flux take too.
func NewCluster(kubeconfig string, o *clientcmd.ConfigOverrides) Cluster {
	c := Cluster{insecure: o.ClusterInfo.InsecureSkipTLSVerify}
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				c.flags += " --" + flag + " " + term.Quote(value)
			}
		}
	}
	add("kubeconfig", kubeconfig)
	add("context", o.CurrentContext)
	add("server", withoutLogin(o.ClusterInfo.Server))
	add("certificate-authority", o.ClusterInfo.CertificateAuthority)
	add("tls-server-name", o.ClusterInfo.TLSServerName)
	add("as", o.AuthInfo.Impersonate)
	add("as-group", o.AuthInfo.ImpersonateGroups...)
	return c
}

func withoutLogin(server string) string {
	if address, err := url.Parse(server); err == nil && address.User != nil {
		address.User = nil
		return address.String()
	}
	return server
}

// Command aims a kubectl, flux or windvane command at the cluster.
func (c Cluster) Command(command string) string {
	insecure := " --insecure-skip-tls-verify"
	if arguments, own := strings.CutPrefix(command, "windvane "); own {
		// As in Helm, kubectl's name for this flag is about the chart's repository.
		command, insecure = term.Program()+" "+arguments, " --kube-insecure-skip-tls-verify"
	}
	if c.insecure {
		command += insecure
	}
	return command + c.flags
}

// Within aims each command that a message offers, unless it is meant for another cluster.
func (c Cluster) Within(message string) string {
	return offered.ReplaceAllStringFunc(message, func(line string) string {
		if strings.HasSuffix(line, intent.RemoteContext) {
			return line
		}
		purpose, command, _ := strings.Cut(line, ": ")
		return purpose + ": " + c.Command(command)
	})
}

// Split takes the commands that a message offers out of it, and aims them.
func (c Cluster) Split(message string) (text string, offers []string) {
	for _, line := range offered.FindAllString(message, -1) {
		offers, message = append(offers, strings.TrimSpace(c.Within(line))), strings.Replace(message, "\n"+line, "", 1)
	}
	return message, offers
}

// About returns a windvane command about a release, which is still to be aimed.
func About(verb string, release kube.Release) string {
	return "windvane " + verb + " " + term.Quote(release.Name) + " -n " + release.Namespace
}

// DefaultCascade is the default of an uninstall's --cascade.
const DefaultCascade = "background"

// Uninstall returns the uninstall that has these options, which is still to be aimed.
func Uninstall(release kube.Release, o *record.Options) string {
	command := About("uninstall", release)
	if o.KeepData {
		command += " --keep-data"
	}
	if o.KeepHistory {
		command += " --keep-history"
	}
	if o.Cascade != "" && o.Cascade != DefaultCascade {
		command += " --cascade " + term.Quote(o.Cascade)
	}
	if o.NoHooks {
		command += " --no-hooks"
	}
	if o.NoWait {
		command += " --wait=false"
	}
	if timeout := o.Timeout.Duration; timeout != intent.DefaultTimeout {
		command += " --timeout " + timeout.String()
	}
	return command
}

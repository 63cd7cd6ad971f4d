package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/claim"
	"github.com/windvane-dev/windvane/internal/frontend/flux"
	"github.com/windvane-dev/windvane/internal/render"
)

// fluxOptions are the flags of Flux's helm-controller.
type fluxOptions struct {
	flux.Options
	enabled, allNamespaces bool
	gates                  []string
	// all is the command's flags; own are those that mean something only with --flux, and inert nothing even then.
	all, own, inert *pflag.FlagSet
}

// bind also adds the original's other names for flags that the set has already.
func (o *fluxOptions) bind(flags *pflag.FlagSet) {
	o.all, o.own, o.inert = flags, pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.BoolVar(&o.enabled, "flux", false, "serve Flux's HelmRelease objects, instead of Release objects")
	o.own.BoolVar(&o.allNamespaces, "watch-all-namespaces", true, "with --flux, false serves only the controller's own namespace")
	o.own.StringVar(&o.DefaultServiceAccount, "default-service-account", "", "with --flux, the account for a HelmRelease that names none")
	o.own.BoolVar(&o.NoCrossNamespaceRefs, "no-cross-namespace-refs", false, "with --flux, refuse sources in other namespaces")
	o.own.BoolVar(&o.InsecureKubeconfigTLS, "insecure-kubeconfig-tls", false, "with --flux, honour insecure-skip-tls-verify in a HelmRelease's kubeconfig")
	o.own.StringVar(&o.EventsAddress, "events-addr", "", "with --flux, the URL of notification-controller")
	o.own.StringSliceVar(&o.gates, "feature-gates", nil, "with --flux, helm-controller's feature gates, as NAME=true")
	for other, name := range map[string]string{"concurrent": "max-concurrent-reconciles", "health-addr": "health-probe-bind-address"} {
		alias := *flags.Lookup(name)
		alias.Name, alias.Hidden = other, true
		o.own.AddFlag(&alias)
	}
	// These tune what Windvane does not do, and must not keep a Deployment that has them from starting.
	for _, name := range []string{
		"default-kubeconfig-service-account", "graceful-shutdown-timeout", "http-retry", "http-timeout", "interval-jitter-percentage",
		"kube-api-burst", "kube-api-qps", "max-retry-delay", "min-retry-delay", "oom-watch-current-memory-path", "oom-watch-interval",
		"oom-watch-max-memory-path", "oom-watch-memory-threshold", "override-manager", "requeue-dependency", "snapshot-digest-algo",
		"token-cache-max-duration", "token-cache-max-size", "watch-configs-label-selector",
	} {
		o.inert.String(name, "", "")
	}
	for _, name := range []string{"insecure-kubeconfig-exec", "leader-election-release-on-cancel"} {
		o.inert.Bool(name, false, "")
	}
	o.inert.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	o.own.AddFlagSet(o.inert)
	flags.AddFlagSet(o.own)
}

// given returns those flags of a set that are on the command line.
func given(set *pflag.FlagSet) (names []string) {
	set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			names = append(names, "--"+flag.Name)
		}
	})
	return names
}

// check refuses a restriction that would be asked for and not applied.
func (o *fluxOptions) check() error {
	if names := given(o.own); !o.enabled && len(names) > 0 {
		return fmt.Errorf("%s needs --flux", names[0])
	}
	if o.enabled && o.all.Changed("watches-file") {
		return errors.New("--flux and --watches-file cannot be used together")
	}
	return nil
}

func (o *fluxOptions) readGates(log logr.Logger) error {
	gates := map[string]*bool{
		"AdditiveCELDependencyCheck": &o.Gates.AdditiveCELDependencyCheck, "DefaultToRetryOnFailure": &o.Gates.DefaultToRetryOnFailure,
		"DisableChartDigestTracking": &o.Gates.DisableChartDigestTracking, "ExternalArtifact": &o.Gates.ExternalArtifact,
		"UseHelm3Defaults": &o.Gates.UseHelm3Defaults,
	}
	for _, setting := range o.gates {
		name, text, _ := strings.Cut(setting, "=")
		on, err := strconv.ParseBool(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("--feature-gates: %q is not NAME=true or NAME=false", setting)
		}
		if gate := gates[strings.TrimSpace(name)]; gate != nil {
			*gate = on
		} else {
			log.Info("This feature gate has no effect", "gate", name)
		}
	}
	return nil
}

// fluxLease is helm-controller's own Lease, so that the two never work at once.
func fluxLease(selector string) string {
	lease := "helm-controller-leader-election"
	if selector != "" {
		lease += fmt.Sprintf("-%.4x", sha256.Sum256([]byte(selector)))
	}
	return lease
}

// refuseBesideFlux fails if helm-controller is at work under a Lease that this process would not wait for.
func (p *process) refuseBesideFlux(ctx context.Context, namespace, name string) error {
	const patience = 5 * time.Second
	if p.Election != nil && p.Election.Namespace == namespace && p.Election.Name == name {
		return nil
	}
	leases, err := coordinationclient.NewForConfig(p.Config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch lease, err := leases.Leases(namespace).Get(ctx, name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
	case err != nil:
		p.Log.Info("Cannot tell whether helm-controller is running", "err", err)
	case lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity != "" && claim.LeaseHeld(lease, *lease.Spec.HolderIdentity):
		return fmt.Errorf("%q holds helm-controller's Lease %s/%s, and two controllers must not serve the same HelmReleases\n"+
			"  to take over when it stops: add --leader-elect --leader-election-namespace %[2]s", *lease.Spec.HolderIdentity, namespace, name)
	}
	return nil
}

func (o *runOptions) serveFlux(ctx context.Context, p *process) error {
	if err := o.flux.readGates(p.Log); err != nil {
		return err
	}
	if names := given(o.flux.inert); len(names) > 0 {
		p.Log.Info("These flags have no effect", "flags", names)
	}
	if !o.flux.all.Changed("health-addr") && !o.flux.all.Changed("health-probe-bind-address") {
		p.ProbeAddress = ":9440"
	}
	if !o.flux.allNamespaces {
		p.Namespaces = []string{cmp.Or(os.Getenv("RUNTIME_NAMESPACE"), p.ownNamespace)}
	}
	o.holdElection(p, fluxLease(o.selector))
	if o.flux.allNamespaces {
		if err := p.refuseBesideFlux(ctx, cmp.Or(os.Getenv("RUNTIME_NAMESPACE"), "flux-system"), fluxLease(o.selector)); err != nil {
			return err
		}
	}
	renderer := render.NewIsolated(render.IsolatedOptions{})
	defer renderer.Close()
	p.Renderer, p.AddToScheme = renderer, flux.AddToScheme
	return controller.Run(ctx, p.ProcessOptions, func(rt *controller.Runtime) error {
		return flux.Serve(rt, o.flux.Options, controller.Options{Name: "helmrelease", Workers: o.workers, Selector: p.selector})
	})
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/util/validation"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // for kubeconfigs with an OIDC auth-provider
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"

	"github.com/windvane-dev/windvane/internal/cli/suggest"
	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/kube"
)

// connectionAnnotation marks the flags that every command which reaches a cluster has.
const connectionAnnotation = "connection"

// IsConnectionFlag reports whether a flag is one of those.
func IsConnectionFlag(flag *pflag.Flag) bool {
	_, marked := flag.Annotations[connectionAnnotation]
	return marked
}

// connectionFlags say which cluster to reach, and as whom.
type connectionFlags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	wrap       transport.WrapperFunc
}

func (f *connectionFlags) bind(cmd *cobra.Command) {
	o, flags := &f.overrides, pflag.NewFlagSet(connectionAnnotation, pflag.ContinueOnError)
	flags.StringVarP(&o.Context.Namespace, "namespace", "n", "", "namespace; by default that of the kubeconfig's context")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "path of the kubeconfig; by default KUBECONFIG, ~/.kube/config or the Pod's account")
	flags.StringVar(&o.CurrentContext, "kube-context", "", "context of the kubeconfig to use; also --context")
	flags.StringVar(&o.ClusterInfo.Server, "kube-apiserver", "", "address of the API server; also --server")
	flags.StringVar(&o.ClusterInfo.CertificateAuthority, "kube-ca-file", "", "CA bundle to verify the API server with; also --certificate-authority")
	flags.StringVar(&o.ClusterInfo.TLSServerName, "kube-tls-server-name", "", "name to expect in the API server's certificate; also --tls-server-name")
	flags.BoolVar(&o.ClusterInfo.InsecureSkipTLSVerify, "kube-insecure-skip-tls-verify", false, "do not verify the API server's certificate")
	flags.StringVar(&o.AuthInfo.Token, "kube-token", "", "bearer token for the API server; also --token")
	flags.StringVar(&o.AuthInfo.Impersonate, "kube-as-user", "", "user to act as; also --as")
	flags.StringArrayVar(&o.AuthInfo.ImpersonateGroups, "kube-as-group", nil, "group to act as; also --as-group")
	flags.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{connectionAnnotation: nil} })
	cmd.Flags().AddFlagSet(flags)
	cmd.Flags().SetNormalizeFunc(helmSpelling)
}

// helmSpelling makes kubectl's name for a flag stand for Helm's.
func helmSpelling(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(cmp.Or(map[string]string{
		"context": "kube-context", "server": "kube-apiserver", "certificate-authority": "kube-ca-file",
		"tls-server-name": "kube-tls-server-name", "token": "kube-token", "as": "kube-as-user", "as-group": "kube-as-group",
	}[name], name))
}

// withHelmEnvironment fills in from Helm's variables, which is also how Helm passes its flags to a plugin.
func (f *connectionFlags) withHelmEnvironment() *clientcmd.ConfigOverrides {
	o := f.overrides
	for variable, value := range map[string]*string{
		"HELM_NAMESPACE": &o.Context.Namespace, "HELM_KUBECONTEXT": &o.CurrentContext, "HELM_KUBEAPISERVER": &o.ClusterInfo.Server,
		"HELM_KUBECAFILE": &o.ClusterInfo.CertificateAuthority, "HELM_KUBETLS_SERVER_NAME": &o.ClusterInfo.TLSServerName,
		"HELM_KUBETOKEN": &o.AuthInfo.Token, "HELM_KUBEASUSER": &o.AuthInfo.Impersonate,
	} {
		*value = cmp.Or(*value, os.Getenv(variable))
	}
	if groups := os.Getenv("HELM_KUBEASGROUPS"); groups != "" && o.AuthInfo.ImpersonateGroups == nil {
		o.AuthInfo.ImpersonateGroups = strings.Split(groups, ",")
	}
	o.ClusterInfo.InsecureSkipTLSVerify = o.ClusterInfo.InsecureSkipTLSVerify || os.Getenv("HELM_KUBEINSECURE_SKIP_TLS_VERIFY") == "true"
	return &o
}

// givenKubeconfig returns what --kubeconfig said. Helm hands that to a plugin as KUBECONFIG.
func (f *connectionFlags) givenKubeconfig() string {
	if paths := filepath.SplitList(os.Getenv("KUBECONFIG")); len(paths) == 1 && term.IsHelmPlugin() {
		return cmp.Or(f.kubeconfig, paths[0])
	}
	return f.kubeconfig
}

// connection is a command's way to the cluster.
type connection struct {
	*kube.Client
	config    *rest.Config
	namespace string
	// aim makes a suggested command reach the same cluster.
	aim suggest.Cluster
}

// connect makes no request.
func (f *connectionFlags) connect(ctx context.Context) (*connection, error) {
	if !klog.V(1).Enabled() { // windvane-helm has -v
		klog.SetLogger(logr.Discard()) // errors that matter are returned
	}
	if driver := strings.ToLower(os.Getenv("HELM_DRIVER")); driver != "" && driver != "secret" && driver != "secrets" {
		return nil, fmt.Errorf("HELM_DRIVER is %q, and Windvane works only with records in Secrets", driver)
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	overrides := f.withHelmEnvironment()
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	c := &connection{}
	var err error
	if c.config, err = loader.ClientConfig(); err == nil {
		c.namespace, _, err = loader.Namespace()
	}
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no kubeconfig: set KUBECONFIG, or pass --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if problems := validation.IsDNS1123Label(c.namespace); len(problems) > 0 {
		return nil, fmt.Errorf("the namespace %q: %s", c.namespace, problems[0])
	}
	c.aim = suggest.NewCluster(f.givenKubeconfig(), overrides)
	c.config.QPS, c.config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	c.config.Wrap(f.wrap)
	// The watches outlive an interruption, after which a command still tidies up.
	cluster, err := kube.NewCluster(context.WithoutCancel(ctx), c.config, kube.Options{Namespaced: true})
	if err != nil {
		return nil, err
	}
	c.Client = cluster.As(kube.Account{})
	return c, nil
}

// view returns a View whose changes wake nobody.
func (c *connection) view() *kube.View { return kube.NewWatcher(func() {}).View(c.Client) }

// release names a Helm release of the namespace.
func (c *connection) release(name string) (kube.Release, error) {
	if err := chartutil.ValidateReleaseName(name); err != nil {
		return kube.Release{}, fmt.Errorf("%q: %w", name, err)
	}
	return kube.Release{Namespace: c.namespace, Name: name}, nil
}

package controller

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/source"
)

const (
	// remoteClusters bounds the connections kept to other clusters.
	remoteClusters = 256
	dialTimeout    = 5 * time.Second
	// maxKubeconfigBytes holds some forty clusters with their certificates.
	maxKubeconfigBytes = 256 << 10
	maxAnswerBytes     = 64 << 20
)

// Remote is the cluster of a kubeconfig in a Secret.
type Remote struct {
	Secret, Key string
	// ServiceAccount, of the namespace with the name of the object's, acts in place of the kubeconfig's user.
	ServiceAccount string
	// AlwaysVerify overrules the kubeconfig's insecure-skip-tls-verify.
	AlwaysVerify bool
}

// UseCluster puts the release into another cluster. The rest of the pass then holds no worker.
func (p *Pass) UseCluster(ctx context.Context, remote Remote) error {
	secret, key := remote.Secret, remote.Key
	data, err := p.Data(ctx, kube.Secret, secret)
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", readError{err})
	}
	keys := []string{key}
	if key == "" {
		keys = []string{"value", "value.yaml", "kubeconfig"}
	}
	i := slices.IndexFunc(keys, func(key string) bool { return len(data[key]) > 0 })
	if i < 0 {
		return fmt.Errorf("the Secret %s has no kubeconfig under %q", secret, keys)
	}
	identity := fmt.Sprintf("%x %t", sha256.Sum256(data[keys[i]]), remote.AlwaysVerify)
	cluster, err := p.loop.remote(identity, data[keys[i]], remote.AlwaysVerify)
	if err != nil {
		return fmt.Errorf("the kubeconfig in the Secret %s: %w", secret, err)
	}
	tenant := bound.Tenant{Namespace: p.tenant.Namespace, Cluster: identity}
	if p.Preview == nil && !p.loop.lanes.enter(tenant, p.state) {
		return errLaneFull
	}
	if !p.loop.countRemote {
		p.freeWorker()
	}
	p.tenant, p.Desired.Remote = tenant, true
	p.Target = p.state.watcher.View(cluster.As(kube.Account{Namespace: p.Object.GetNamespace(), Name: remote.ServiceAccount}))
	return nil
}

func (p *Pass) leaveLane() {
	if p.tenant.Cluster != "" {
		p.loop.lanes.leave(p.tenant)
	}
}

// kubeconfigs spares parsing one that is refused again at each retry.
var kubeconfigs = bound.NewMemo(4*maxKubeconfigBytes, selfContainedConfig, func(text []byte, _ *rest.Config) int { return len(text) })

func (rt *Runtime) remote(identity string, kubeconfig []byte, alwaysVerify bool) (*kube.Cluster, error) {
	cached, _ := rt.remotes.Get(identity)
	if cluster, ok := cached.(*kube.Cluster); ok {
		return cluster, nil
	}
	config, err := kubeconfigs.Parse(kubeconfig)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.Insecure = config.Insecure && !alwaysVerify
	config.Dial = (&net.Dialer{Timeout: dialTimeout, Control: source.GuardDial}).DialContext
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &breaker{next: next} })
	cluster, err := kube.NewCluster(rt.lifetime, config, kube.Options{Namespaced: true, MaxAnswerBytes: maxAnswerBytes})
	if err == nil {
		rt.remotes.Add(identity, cluster)
	}
	return cluster, err
}

// selfContainedConfig refuses a kubeconfig that would run a program or read a
// file: either would be done with the controller's own credentials.
func selfContainedConfig(kubeconfig []byte) (*rest.Config, error) {
	if len(kubeconfig) > maxKubeconfigBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", maxKubeconfigBytes>>10)
	} else if source.CheckYAMLSize("it", kubeconfig) != nil {
		return nil, errors.New("it is not a kubeconfig, or its YAML aliases expand past the limit")
	}
	loaded, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return nil, errors.New("it is not a kubeconfig") // the parser's error may quote a credential
	}
	for name, user := range loaded.AuthInfos {
		if user.Exec != nil || user.AuthProvider != nil {
			return nil, fmt.Errorf("user %q has an exec or auth-provider plugin, which is never run", name)
		} else if user.TokenFile != "" || user.ClientCertificate != "" || user.ClientKey != "" {
			return nil, fmt.Errorf("user %q names a file, which is never read: embed the data", name)
		}
	}
	for name, cluster := range loaded.Clusters {
		if cluster.CertificateAuthority != "" {
			return nil, fmt.Errorf("cluster %q names a file, which is never read: embed the data", name)
		}
	}
	return clientcmd.NewNonInteractiveClientConfig(*loaded, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
}

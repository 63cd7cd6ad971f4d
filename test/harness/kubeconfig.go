package harness

import (
	"fmt"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
)

// SaveKubeconfig puts a kubeconfig for a proxy, which stands for another cluster, in a Secret. edit may be nil.
func (s *Scenario) SaveKubeconfig(secret string, p *proxy.Proxy, edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "kubeconfig")
	s.Must(sandbox.WriteKubeconfig(path, p.Config(), s.Namespace))
	config, err := clientcmd.LoadFromFile(path)
	s.Must(err)
	if current := config.Contexts[config.CurrentContext]; edit != nil {
		edit(config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo])
	}
	text, err := clientcmd.Write(*config)
	s.Must(err)
	s.Apply(fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {value: %q}}", secret, text))
}

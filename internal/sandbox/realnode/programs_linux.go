package realnode

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/image"
	"github.com/windvane-dev/windvane/internal/sandbox/ociregistry"
)

const (
	// Clients speak plain HTTP to a registry on localhost.
	registryAddress  = "localhost:5000"
	pauseImage       = registryAddress + "/pause:1"
	containerdSocket = "/run/containerd/containerd.sock"
	startTimeout     = 5 * time.Minute
)

const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
# Root in a container may be unable to lower its score, or to load a profile. The latter would change the host.
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = %q, conf_dir = %q}
`

const networkConfig = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "` + podRange + `", "routes": [{"dst": "0.0.0.0/0"}]}}]}`

// The kubelet asks nobody who they are: only the node's own processes can reach it.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix://` + containerdSocket + `
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
resolvConf: ""
# Nothing answers there. With no address, every Pod would get a warning Event that no cluster gives.
clusterDNS: [10.96.0.10]
volumePluginDir: /var/lib/kubelet/volume-plugins
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
# A crashed container shows as CrashLoopBackOff only at the next sync.
syncFrequency: 15s
serializeImagePulls: false
registryPullQPS: 0
`

// start returns once the node takes Pods. Nothing needs stopping: all ends with the namespaces.
func start(ctx context.Context) (*sandbox.Sandbox, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	files, err := sandbox.ToolFiles("containerd")
	if err != nil {
		return nil, err
	}
	cluster, err := sandbox.Start(ctx, sandbox.Options{NodeAddress: nodeAddress})
	if err != nil {
		return nil, err
	}
	n := node{Sandbox: cluster, runtimeFiles: files}
	for _, step := range []func(context.Context) error{startRegistry, n.startContainerd, n.startScheduler, n.startKubelet, n.startProxy} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return cluster, nil
}

// node adds a node's programs to a control plane.
type node struct {
	*sandbox.Sandbox
	// runtimeFiles holds containerd and all that it, the kubelet and kube-proxy call.
	runtimeFiles string
}

func (n node) environment() []string {
	return []string{
		"PATH=" + filepath.Join(n.runtimeFiles, "bin") + ":" + os.Getenv("PATH"),
		"LD_LIBRARY_PATH=" + filepath.Join(n.runtimeFiles, "lib"),
		"XTABLES_LIBDIR=" + filepath.Join(n.runtimeFiles, "lib", "xtables"),
	}
}

func startRegistry(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", registryAddress)
	if err != nil {
		return err
	}
	go http.Serve(listener, ociregistry.New(context.WithoutCancel(ctx))) //nolint:errcheck // it serves until the process ends
	pause, err := image.Busybox("sh", "-c", "trap exit TERM; sleep 2147483647 & wait")
	if err != nil {
		return err
	}
	return image.Push(ctx, pauseImage, pause)
}

func (n node) startContainerd(ctx context.Context) error {
	config := fmt.Appendf(nil, containerdConfig, pauseImage, filepath.Join(n.runtimeFiles, "cni"), filepath.Join(n.Dir, "cni"))
	if err := errors.Join(
		os.Mkdir(filepath.Join(n.Dir, "cni"), 0o700),
		n.WriteFile("cni/pods.conflist", []byte(networkConfig)),
		n.WriteFile("containerd.toml", config),
	); err != nil {
		return err
	}
	return n.Run(ctx, "containerd", []string{"--config=containerd.toml"}, func(context.Context) error {
		_, err := os.Stat(containerdSocket)
		return err
	}, n.environment()...)
}

func (n node) startScheduler(ctx context.Context) error {
	args := []string{"--kubeconfig=" + n.Kubeconfig, "--leader-elect=false", "--secure-port=0"}
	return n.Run(ctx, "kube-scheduler", args, func(context.Context) error { return nil })
}

func (n node) startKubelet(ctx context.Context) error {
	if err := n.WriteFile("kubelet.yaml", []byte(kubeletConfig)); err != nil {
		return err
	}
	args := []string{"--config=kubelet.yaml", "--kubeconfig=" + n.Kubeconfig, "--node-ip=" + nodeAddress}
	return n.Run(ctx, "kubelet", args, n.takesPods, n.environment()...)
}

func (n node) takesPods(ctx context.Context) error {
	object, err := n.Client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue && len(object.Spec.Taints) == 0 {
			return nil
		}
	}
	return fmt.Errorf("the Node has the taints %v and the conditions %v", object.Spec.Taints, object.Status.Conditions)
}

func (n node) startProxy(ctx context.Context) error {
	args := []string{
		"--kubeconfig=" + n.Kubeconfig,
		"--masquerade-all",
		"--oom-score-adj=0",
		// With zero it leaves the kernel's settings as they are.
		"--conntrack-max-per-core=0",
		"--conntrack-tcp-timeout-established=0",
		"--conntrack-tcp-timeout-close-wait=0",
	}
	return n.Run(ctx, "kube-proxy", args, n.reachesServices, n.environment()...)
}

func (n node) reachesServices(ctx context.Context) error {
	service, err := n.Client.CoreV1().Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if err != nil {
		return err
	}
	connection, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", net.JoinHostPort(service.Spec.ClusterIP, "443"))
	if err != nil {
		return err
	}
	return connection.Close()
}

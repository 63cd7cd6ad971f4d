package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Paths are relative to Sandbox.Dir, where the programs run.
const (
	auditLogFile    = "audit.log"
	auditPolicyFile = "audit-policy.yaml"
	// etcd has no authentication, so it listens on Unix sockets, whose names it wants as host:port.
	etcdSocket     = "etcd:2379"
	etcdPeerSocket = "etcd:2380"
)

const (
	serviceRange = "10.96.0.0/16"
	// apiServiceAddress, the first of the range, is where Pods find the API server.
	apiServiceAddress = "10.96.0.1"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
- {level: Metadata, users: [%q]}
`

// controllers leaves out those for endpoints, so that no Service leads anywhere, and those that act by the clock.
const controllers = `clusterrole-aggregation daemonset deployment disruption garbage-collector job namespace
	persistentvolume-protection persistentvolumeclaim-protection replicaset replicationcontroller
	resourcequota serviceaccount statefulset ttl-after-finished`

func (s *Sandbox) startEtcd(ctx context.Context) error {
	args := []string{
		"--data-dir=etcd",
		"--unsafe-no-fsync",
		"--log-level=warn",
		"--listen-client-urls=unix://" + etcdSocket,
		"--advertise-client-urls=unix://" + etcdSocket,
		"--listen-peer-urls=unix://" + etcdPeerSocket,
		"--initial-advertise-peer-urls=unix://" + etcdPeerSocket,
		"--initial-cluster=default=unix://" + etcdPeerSocket,
		"--quota-backend-bytes=8589934592",
	}
	return s.Run(ctx, "etcd", args, func(context.Context) error {
		_, err := os.Stat(filepath.Join(s.Dir, etcdSocket))
		return err
	})
}

func (s *Sandbox) startAPIServer(ctx context.Context, port int, options Options) error {
	args := []string{
		"--etcd-servers=unix://" + etcdSocket,
		"--bind-address=" + options.address(),
		"--advertise-address=" + options.address(),
		"--secure-port=" + strconv.Itoa(port),
		"--tls-cert-file=" + certificateFile,
		"--tls-private-key-file=" + keyFile,
		"--token-auth-file=" + tokenFile,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + signingKeyFile,
		"--service-account-signing-key-file=" + signingKeyFile,
		"--service-cluster-ip-range=" + serviceRange,
		"--allow-privileged",
		"--kubelet-preferred-address-types=InternalIP",
		// A 429 comes from the fault proxy when a test asks, never from a busy machine.
		"--enable-priority-and-fairness=false",
		"--max-requests-inflight=0",
		"--max-mutating-requests-inflight=0",
	}
	if options.NodeAddress == "" {
		args = append(args, simulationArgs(options)...)
	}
	if options.AuditedUser != "" {
		if err := s.WriteFile(auditPolicyFile, fmt.Appendf(nil, auditPolicy, options.AuditedUser)); err != nil {
			return err
		}
		args = append(args, "--audit-policy-file="+auditPolicyFile, "--audit-log-path="+auditLogFile, "--audit-log-maxsize=100000")
	}
	return s.Run(ctx, "kube-apiserver", args, func(ctx context.Context) error {
		return s.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// simulationArgs fit the API server to a cluster in which nothing runs.
func simulationArgs(options Options) []string {
	// Nothing would lift the taint that a new Node gets.
	disabledAdmission := "TaintNodesByCondition"
	if !options.Webhooks {
		disabledAdmission += ",MutatingAdmissionWebhook,ValidatingAdmissionWebhook"
	}
	return []string{
		"--disable-admission-plugins=" + disabledAdmission,
		// Webhooks and APIServices are then reached by endpoints, of which there are none, not by cluster IP.
		"--enable-aggregator-routing",
		"--endpoint-reconciler-type=none",
	}
}

func (s *Sandbox) startControllerManager(ctx context.Context, options Options) error {
	args := []string{
		"--kubeconfig=" + s.Kubeconfig,
		"--root-ca-file=" + certificateFile,
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=2000",
		"--kube-api-burst=4000",
		"--concurrent-job-syncs=20",
		"--concurrent-deployment-syncs=20",
		"--concurrent-replicaset-syncs=20",
		"--flex-volume-plugin-dir=volume-plugins",
	}
	if options.NodeAddress == "" {
		args = append(args, "--controllers="+strings.Join(strings.Fields(controllers), "-controller,")+"-controller")
	}
	return s.Run(ctx, "kube-controller-manager", args, func(ctx context.Context) error {
		admin, err := s.Client.RbacV1().ClusterRoles().Get(ctx, "admin", metav1.GetOptions{})
		if err != nil {
			return err
		}
		if len(admin.Rules) == 0 {
			return errors.New("ClusterRole admin is not aggregated yet")
		}
		_, err = s.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// reservePort finds a free port and leaves it in TIME_WAIT. For a minute the kernel then gives it
// to nobody who asks for any port, while a server that asks for it by number still gets it.
func reservePort(ctx context.Context) (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	client, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	if err != nil {
		return 0, err
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, server.Close()
}

package main

import (
	"context"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

const (
	namespace = metav1.NamespaceDefault
	// account is the ServiceAccount that every contender runs as, and whose requests are counted.
	account = "contender"
)

// trial is one run of one contender. Each has a new sandbox, so that none inherits another's objects.
type trial struct {
	*sandbox.Sandbox
	*workload
	// admin's requests are not counted.
	admin dynamic.Interface
	// config and env carry the contender's credentials.
	config *rest.Config
	env    []string
	audit  auditLog
	// records reads the metadata of Secrets, as the administrator.
	records metadata.ResourceInterface
	result  result
}

func runTrial(ctx context.Context, c contender, work *workload, timeout time.Duration) (result, error) {
	r := result{}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	options := sandbox.Options{AuditedUser: "system:serviceaccount:" + namespace + ":" + account}
	err := sandbox.With(ctx, options, func(s *sandbox.Sandbox) error {
		t := &trial{Sandbox: s, workload: work, audit: auditLog(s.AuditLog()), result: r}
		if err := t.connect(ctx); err != nil {
			return err
		}
		if err := t.addUnrelatedSecrets(ctx); err != nil {
			return err
		}
		return c.run(ctx, t)
	})
	return r, err
}

func (t *trial) connect(ctx context.Context) (err error) {
	if t.admin, err = dynamic.NewForConfig(t.Config()); err != nil {
		return err
	}
	client, err := metadata.NewForConfig(t.Config())
	if err != nil {
		return err
	}
	t.records = client.Resource(corev1.SchemeGroupVersion.WithResource("secrets"))
	if _, err := t.Kubectl(ctx, "", "create", "serviceaccount", account); err != nil {
		return err
	}
	if _, err := t.Kubectl(ctx, "", "create", "clusterrolebinding", account, "--clusterrole=cluster-admin", "--serviceaccount="+namespace+":"+account); err != nil {
		return err
	}
	if t.config, err = t.ServiceAccountConfig(ctx, namespace, account); err != nil {
		return err
	}
	kubeconfig := filepath.Join(t.Dir, "contender.kubeconfig")
	t.env = sandbox.Environment(kubeconfig, filepath.Join(t.Dir, "contender"))
	return sandbox.WriteKubeconfig(kubeconfig, t.config, namespace)
}

func (t *trial) addUnrelatedSecrets(ctx context.Context) error {
	return forEach(ctx, t.secrets, func(ctx context.Context, name string) error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "unrelated-" + name}, Data: map[string][]byte{"key": make([]byte, 4096)}}
		_, err := t.Client.CoreV1().Secrets(namespace).Create(ctx, secret, metav1.CreateOptions{})
		return err
	})
}

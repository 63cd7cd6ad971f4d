package flux

import (
	"crypto/sha256"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestPostRenderersAndCommonMetadataAreApplied(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.want("shop", "postRenderStrategy: nohooks", "commonMetadata: {labels: {team: a}}", "postRenderers: [{kustomize: {images: [{name: shop, newTag: v9}]}}]")
	s.awaitReady("shop")
	s.wantImage("shop", "shop:v9")
	var hook batchv1.Job
	s.Get("shop-migrate", &hook)
	s.Must(harness.Equal([2]string{s.deployment("shop").Labels["team"], hook.Labels["team"]}, [2]string{"a", ""}))
	s.Must(harness.Equal(s.helmRelease("shop").Status.ObservedCommonMetadataDigest, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(`{"labels":{"team":"a"}}`+"\n")))))
}

func TestAHealthCheckExpressionHoldsTheRollout(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.want("shop", "install: {disableHooks: true}", `healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, current: "has(data.done)"}]`)
	s.await("shop", "Ready", metav1.ConditionUnknown, "ConfigMap", "health rule")
	s.Patch("shop", &corev1.ConfigMap{}, `{"data": {"done": ""}}`)
	s.awaitReady("shop")
	s.wantHandOver("")
}

func TestAnUninstallCanOrphanDependents(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.want("shop", "install: {disableHooks: true}", "uninstall: {deletionPropagation: orphan}")
	s.awaitReady("shop")
	s.remove("shop")
	var sets appsv1.ReplicaSetList
	s.Must(s.Client.List(t.Context(), &sets, client.InNamespace(s.Namespace)))
	if len(sets.Items) != 1 || len(sets.Items[0].OwnerReferences) > 0 {
		t.Errorf("the ReplicaSets are %v, want one with no owner", sets.Items)
	}
}

func TestAKubeconfigLeadsToItsCluster(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	remote := s.NewProxy("")
	s.SaveKubeconfig("remote", remote, nil)
	home := s.start().Proxy
	s.want("shop", "install: {disableHooks: true}", "kubeConfig: {secretRef: {name: remote}}")
	s.awaitReady("shop")
	applies := proxy.Is("", "deployments", "shop")
	s.Must(harness.Equal([2]bool{len(remote.Requests(applies)) > 0, len(home.Requests(applies)) > 0}, [2]bool{true, false}))
	s.remove("shop")
	s.WantHistory("shop")
}

func TestAKubeconfigSkipsVerificationOnlyWithTheFlag(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	remote := s.NewProxy("")
	s.SaveKubeconfig("remote", remote, func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		cluster.CertificateAuthorityData, cluster.InsecureSkipTLSVerify = nil, true
	})
	strict := s.start()
	s.want("shop", "install: {disableHooks: true}", "kubeConfig: {secretRef: {name: remote}}")
	s.await("shop", "Reconciling", metav1.ConditionTrue, "certificate")
	s.Must(harness.Equal(len(remote.Requests(proxy.Any)), 0))
	strict.Kill()
	s.start("--insecure-kubeconfig-tls")
	s.awaitReady("shop")
}

func TestAnEditedRecordIsNotAppliedWithTheControllersRights(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.want("shop", "driftDetection: {mode: enabled}")
	s.awaitReady("shop")
	s.EditRecord("shop", "image: shop:v1", "image: forged:v1")
	s.Delete("shop", &appsv1.Deployment{})
	s.Await("shop", &appsv1.Deployment{})
	s.wantImage("shop", "shop:v1")
	s.AwaitHistory("shop", "superseded", "deployed")
}

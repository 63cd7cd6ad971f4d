package production

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/test/harness"
)

func certificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// admit puts a webhook before each write to a resource in the scenario's namespace, and waits until it is in force.
func (s *scenario) admit(resource string, answer func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse) {
	s.t.Helper()
	var inForce atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return // the API server has hung up
		}
		response := admissionv1.AdmissionResponse{Allowed: true}
		if inForce.Store(true); review.Request.Resource.Resource == resource {
			response = answer(review.Request)
		}
		response.UID = review.Request.UID
		if err := json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: &response}); err != nil {
			panic(http.ErrAbortHandler)
		}
	}))
	s.t.Cleanup(server.Close)
	bundle, err := json.Marshal(certificateOf(server))
	s.Must(err)
	s.Apply(fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: policy.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  clientConfig: {url: %[2]q, caBundle: %[3]s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{apiGroups: ["*"], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [%[4]s, serviceaccounts]}]`, s.Namespace, server.URL, bundle, resource))
	s.Eventually("the webhook to be called", func() error {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "probe"}}
		s.Must(s.Client.Create(s.t.Context(), account, client.DryRunAll))
		return harness.Equal(inForce.Load(), true)
	})
}

// refuseQuotingly refuses writes to one object with a message that holds all of it, as policy engines can.
func (s *scenario) refuseQuotingly(resource, name string) {
	s.t.Helper()
	s.admit(resource, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: request.Name != name, Result: &metav1.Status{Message: string(request.Object.Raw)}}
	})
}

// mutate applies a JSON patch to each write to a resource.
func (s *scenario) mutate(resource, patch string) {
	s.t.Helper()
	s.admit(resource, func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(patch)}
	})
}

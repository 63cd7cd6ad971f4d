package kube

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestARefusalKeepsTheFieldAndTheReasonAndNoValue(t *testing.T) {
	const secret = `Zq7 "Zq7": }] 'Zq7', Zq7`
	spec, env := field.NewPath("spec"), []corev1.EnvVar{{Name: "A", Value: secret}}
	invalid := func(errs ...*field.Error) error {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "p", errs)
	}
	plain := func(code int32, reason metav1.StatusReason, message string) error {
		return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Reason: reason, Message: message}}
	}
	const denied = `admission webhook "policy.example.com" denied the request: `
	denial := func(format string, args ...any) error {
		return plain(http.StatusForbidden, metav1.StatusReasonForbidden, denied+fmt.Sprintf(format, args...))
	}
	for _, test := range []struct {
		err  error
		want string
	}{
		{invalid(field.Invalid(spec, env, "field is immutable")), `Pod "p" is invalid: spec: Invalid value: ***: field is immutable`},
		{invalid(field.Invalid(spec, field.OmitValueType{}, "field is immutable")), `spec: Invalid value: field is immutable`},
		{invalid(field.Invalid(spec, 7777777, "too high"), field.Duplicate(spec, secret)), `spec: Invalid value: ***: too high; spec: Duplicate value: ***`},
		{invalid(field.Invalid(spec, secret, "cannot parse "+secret+" (e.g. 'my-name')")), `Invalid value: ***: cannot parse *** (e.g. 'my-name')`},
		{invalid(field.NotSupported(spec, secret, []string{"TCP", "UDP"})), `Unsupported value: ***: supported values: "TCP", "UDP"`},
		{invalid(field.TypeInvalid(spec, "string", `must be of type integer: "string"`)), `Invalid value: "string": must be of type integer: "string"`},
		{
			invalid(field.Forbidden(spec, "pod updates may not change fields other than `image`\n- Zq7\n+ Zq7"), field.Required(spec, "")),
			"spec: Forbidden: pod updates may not change fields other than `image`; spec: Required value",
		},
		{
			invalid(field.Invalid(field.NewPath("patch"), strings.Repeat(secret, 50_000), "json: cannot unmarshal number 7777777 into Go struct field A.b of type int32")),
			`patch: Invalid value: ***: json: cannot unmarshal number *** into Go struct field A.b of type int32`,
		},
		{plain(422, metav1.StatusReasonInvalid, fmt.Sprintf("spec: Invalid value: %#v: field is immutable", env)), `spec: Invalid value: ***: field is immutable`},
		{plain(422, metav1.StatusReasonInvalid, fmt.Sprintf("spec: Invalid value: %#v: no", map[string]any{"a": secret})), `spec: Invalid value: ***: no`},
		{plain(500, "", "failed to create typed patch object (a/b; /v1, Kind=Secret): .data: expected map, got &{"+secret+"}"), `failed to create typed patch object (a/b; /v1, Kind=Secret): .data: expected map, got ***`},
		{apierrors.NewBadRequest(fmt.Sprintf(`Pod in version "v1" cannot be handled as a Pod: parsing time %q`, secret)), `version "v1" cannot be handled as a Pod: parsing time ***`},
		{denial(`{"data":{"a":%q}} is weak [rule 3]`, secret), denied + `*** is weak [rule 3]`},
		{denial(`refused {"data":{"a":"x"},"more":"Zq7`), denied + `refused ***`},
		{denial(`refused %v`, map[string]string{"a": secret}), denied + `refused ***`},
		{denial(`refused %+v, sorry`, corev1.EnvVar{Value: "Zq7"}), denied + `refused ***, sorry`},
		{denial("refused:\napiVersion: v1\ndata:\n  a: Zq7"), denied + "refused:\napiVersion: ***"},
		{denial(`the value %q of label "team" isn't 'Zq7'`, secret), denied + `the value *** of label "team" isn't ***`},
		{denial(`[must-have] you must provide labels: {"owner", "team"}`), denied + `[must-have] you must provide labels: {"owner", "team"}`},
		{denial(`check: 'validation error: label ''team'' is required'`), denied + `check: 'validation error: label ''team'' is required'`},
		{
			apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "p", fmt.Errorf("ValidatingAdmissionPolicy 'a' with binding 'b' denied request: %q is weak", secret)),
			`pods "p" is forbidden: ValidatingAdmissionPolicy 'a' with binding 'b' denied request: *** is weak`,
		},
	} {
		before, _ := errors.AsType[*apierrors.StatusError](test.err)
		after, ok := errors.AsType[*apierrors.StatusError](withoutValues(test.err))
		if !ok || after.ErrStatus.Code != before.ErrStatus.Code || after.ErrStatus.Reason != before.ErrStatus.Reason {
			t.Fatalf("%.200v has become %#v", before, after)
		}
		if all := after.ErrStatus.String(); !strings.HasSuffix(after.Error(), test.want) || strings.Contains(all, "Zq7") || strings.Contains(all, "7777777") {
			t.Errorf("got %.500s, want it to end in %s", all, test.want)
		}
	}
}

func TestTheAPIServersWordOnRightsAndExistenceIsKept(t *testing.T) {
	roles := schema.GroupResource{Group: "rbac.authorization.k8s.io", Resource: "roles"}
	for _, err := range []error{
		apierrors.NewNotFound(roles, "r"),
		apierrors.NewForbidden(roles, "r", errors.New(`user "u" (groups=["g"]) is attempting to grant RBAC permissions not currently held:`+"\n"+`{APIGroups:[""], Resources:["secrets"], Verbs:["get"]}`)),
		apierrors.NewForbidden(roles, "r", errors.New("exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=2")),
		apierrors.NewInternalError(errors.New(`failed calling webhook "a.b": failed to call webhook: Post "https://a.b.svc:443/c?timeout=10s": service "a" not found`)),
	} {
		if got := withoutValues(err); got.Error() != err.Error() {
			t.Errorf("%q has become %q", err, got)
		}
	}
}

func TestAPodsRefusalKeepsItsCauseAndNoValue(t *testing.T) {
	for report, want := range map[string]string{
		`Error creating: pods "migrate-x7k2p" is forbidden: violates PodSecurity "restricted:latest": runAsNonRoot != true`:                `violates PodSecurity "restricted:latest": runAsNonRoot != true`,
		`pods "web-5d9-abcde" is forbidden: exceeded quota: small, requested: pods=1`:                                                      `exceeded quota: small, requested: pods=1`,
		`create Pod db-0 in StatefulSet db failed error: Pod "db-0" is invalid: spec.hostname: Invalid value: "hunter2!": must be a label`: `Pod *** is invalid: spec.hostname: Invalid value: ***: must be a label`,
	} {
		if got := DescribePodRefusal(report); got != "its Pods are refused: "+want {
			t.Errorf("%s\ngives %s", report, got)
		}
	}
}

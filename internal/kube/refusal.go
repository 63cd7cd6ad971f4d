package kube

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/kube/elide"
)

// quotesAnything matches a webhook's or a policy's denial, and a field error. Those come with any reason.
var quotesAnything = regexp.MustCompile(`admission webhook|denied request|(Invalid|Unsupported|Duplicate) value: `)

// withoutValues is where an API server's error enters the process. A refusal
// can quote all of the live object, with secrets that nobody here knows, so only
// the fields and the reasons are passed on. The code and the details stay.
func withoutValues(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || quotesOnlyNames(refusal.ErrStatus) {
		return err
	}
	status := *refusal.ErrStatus.DeepCopy()
	var name string
	var fieldErrors []string
	if details := status.Details; details != nil {
		name = details.Name
		for i := range details.Causes {
			cause := &details.Causes[i]
			if cause.Field == "" {
				cause.Message = elide.Values(cause.Message)
				continue
			}
			cause.Message = elide.FieldError(cause.Message)
			fieldErrors = append(fieldErrors, cause.Field+": "+cause.Message)
		}
	}
	// Only the causes show where one field's error ends and the next begins.
	const invalid = " is invalid: "
	if subject, _, found := strings.Cut(status.Message, invalid); found && len(fieldErrors) > 0 {
		status.Message = elide.Values(subject, name) + invalid + strings.Join(slices.Compact(fieldErrors), "; ")
	} else {
		status.Message = elide.Values(status.Message, name)
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// quotesOnlyNames reports whether a status is the API server's own word on rights, quotas or what exists.
func quotesOnlyNames(status metav1.Status) bool {
	switch status.Reason {
	case metav1.StatusReasonForbidden, metav1.StatusReasonNotFound, metav1.StatusReasonAlreadyExists, metav1.StatusReasonConflict:
		return !quotesAnything.MatchString(status.Message)
	default:
		return false
	}
}

// creationLeadIn is what workload controllers put before a refusal. The name of a Pod differs at each try.
var creationLeadIn = regexp.MustCompile(`^(?:.*?(?:Error creating|failed error): )?(?:pods "[^"]*" is forbidden: )?`)

// DescribePodRefusal words a controller's report that it cannot create a Pod, and leaves out the values as withoutValues does.
func DescribePodRefusal(report string) string {
	cause := strings.TrimPrefix(report, creationLeadIn.FindString(report))
	if !strings.Contains(report, " is forbidden: ") || quotesAnything.MatchString(report) {
		cause = elide.Values(cause)
	}
	return "its Pods are refused: " + cause
}

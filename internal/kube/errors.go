package kube

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Wait says that all that can be done now has been done. Whoever returns it
// has read, through a View, what it waits for, so a change wakes the caller.
type Wait struct { //nolint:errname // it travels as an error, and is no fault
	// For completes "waiting for ...".
	For string
	// Poll is when to look again if no watch covers it.
	Poll time.Duration
}

func (w *Wait) Error() string { return "waiting for " + w.For }

// NotServedError says that the API server has no such kind.
type NotServedError struct {
	Kind schema.GroupVersionKind
}

func (e *NotServedError) Error() string {
	return fmt.Sprintf("the cluster does not serve kind %s in %s", e.Kind.Kind, e.Kind.GroupVersion())
}

// BadNameError says that a name cannot be part of a request's path.
type BadNameError struct {
	Name, Problem string
}

func (e *BadNameError) Error() string { return fmt.Sprintf("the name %q %s", e.Name, e.Problem) }

// IsGone reports whether err says that the object, or its whole kind, does not exist.
func IsGone(err error) bool {
	_, notServed := errors.AsType[*NotServedError](err)
	_, badName := errors.AsType[*BadNameError](err)
	return notServed || badName || apierrors.IsNotFound(err)
}

// isUnknownPath reports whether a 404 is about a request's path, and not about an object.
func isUnknownPath(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && (apierrors.IsUnexpectedServerError(err) || status.ErrStatus.Details == nil || status.ErrStatus.Details.Name == "")
}

// IsRefusal reports whether the request itself is at fault, so that the same
// request would fail again. All else, such as 429, 5xx, a conflict or no
// answer, is passing.
func IsRefusal(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return IsGone(err)
	}
	switch code := status.Status().Code; code {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusConflict, http.StatusGone, http.StatusTooManyRequests:
		return false
	default:
		return code >= 400 && code < 500
	}
}

// IsNamespaceTerminating reports whether an object was refused because its namespace is being deleted.
func IsNamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

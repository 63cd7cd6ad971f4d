package source

import (
	"errors"
	"fmt"
)

var (
	// ErrPending says that a chart is being fetched, and that the caller will be woken.
	ErrPending = errors.New("the chart is being fetched")
	// ErrNotFound marks a repository, chart or version that is not there. It may yet be published.
	ErrNotFound = errors.New("not found")
)

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// IsPermanent reports whether trying again will not help: a bad reference, range or chart, input over a limit, or
// a failed verification. A source that is down and a chart that is not found are not permanent.
func IsPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

func permanentf(format string, args ...any) error {
	return permanentError{fmt.Errorf(format, args...)}
}

// maskedError shows a message from which credentials were removed, and still matches its cause.
type maskedError struct {
	message string
	cause   error
}

func (e maskedError) Error() string { return e.message }
func (e maskedError) Unwrap() error { return e.cause }

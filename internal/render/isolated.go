package render

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/source"
	"github.com/windvane-dev/windvane/internal/source/lru"
)

// IsolatedOptions tune an Isolated renderer. The zero value gives the defaults.
type IsolatedOptions struct {
	// Timeout is the processor time that one render may take. The default is 20 seconds.
	Timeout time.Duration
	// MemoryBytes is the memory that one child may use. The default is 512 MiB.
	MemoryBytes int64
	// SlowAfter is how long a render may keep others waiting before another child starts. The default is 1 second.
	SlowAfter time.Duration
	// MaxChildren bounds the children that run at once. The default is 4.
	MaxChildren int
	// IdleAfter is how long a child is kept with nothing to do. The default is 1 minute.
	IdleAfter time.Duration
}

// Isolated is a Renderer that runs templates in a child process, so that a chart that hangs or eats memory fails
// alone. The child is this same program, whose main must call ServeChild.
type Isolated struct {
	options   IsolatedOptions
	pool      *pool
	documents *source.Documents
	// overLimit remembers the inputs that ended a child.
	overLimit *lru.Cache[inputKey, *Error]
}

// NewIsolated returns an Isolated renderer. It starts no process until the first render.
func NewIsolated(options IsolatedOptions) *Isolated {
	const remembered = 4096
	options.Timeout = cmp.Or(options.Timeout, 20*time.Second)
	options.MemoryBytes = cmp.Or(options.MemoryBytes, 512<<20)
	options.SlowAfter = cmp.Or(options.SlowAfter, time.Second)
	options.MaxChildren = cmp.Or(options.MaxChildren, 4)
	options.IdleAfter = cmp.Or(options.IdleAfter, time.Minute)
	return &Isolated{options: options, pool: newPool(options), documents: source.NewDocuments(), overLimit: lru.New[inputKey, *Error](remembered)}
}

// Close ends the children. Renders under way and later ones fail with a passing error.
func (r *Isolated) Close() { r.pool.close() }

// Render implements Renderer.
func (r *Isolated) Render(ctx context.Context, request Request) (*Result, error) {
	if len(request.PostRenderers) > 0 {
		return nil, errors.New("post-renderers written in Go need the in-process renderer")
	}
	if err := checkDepth(request.Values); err != nil {
		return nil, err
	}
	request.fetch = r.pollDocuments
	// A child can die through no fault of the chart. If the next one dies too, the chart is taken to be the cause:
	// that is how the kernel's out-of-memory killer looks, and an allocator other than Go's that is refused memory.
	result, err := r.attempt(ctx, request, false)
	if errors.Is(err, errChildLost) {
		result, err = r.attempt(ctx, request, true)
	}
	return result, err
}

// pollDocuments never waits, so that a slow server holds neither a child nor the caller.
func (r *Isolated) pollDocuments(_ context.Context, addresses []string) ([]source.Document, error) {
	documents, err := r.documents.Poll(addresses)
	if errors.Is(err, source.ErrPending) {
		return nil, &kube.Wait{For: fmt.Sprintf("the schema at %.300s", withoutSecrets(addresses[0])), Poll: 250 * time.Millisecond}
	}
	return documents, err
}

func (r *Isolated) attempt(ctx context.Context, request Request, last bool) (result *Result, err error) {
	if err := r.recall(request); err != nil {
		return nil, err
	}
	interrupted := r.pool.with(ctx, request.Chart.Digest, func(ctx context.Context, child *process) {
		// The same input may have failed while this one waited for its turn.
		if err = r.recall(request); err != nil {
			return
		}
		if result, err = child.render(ctx, request); !errors.Is(err, errChildLost) {
			return
		}
		child.stop()
		if verdict := r.judge(child, request, last && ctx.Err() == nil && !r.pool.isClosed()); verdict != nil {
			r.overLimit.Add(keyOf(request, child.lookedUp), verdict, 1)
			err = verdict
		}
	})
	if interrupted != nil {
		return nil, interrupted
	}
	return result, err
}

// judge returns the Error for a child that ended in mid-render, or nil if the chart may be innocent.
func (r *Isolated) judge(child *process, request Request, again bool) *Error {
	var cause string
	switch state := child.command.ProcessState; {
	case state.ExitCode() == exitOverTime:
		cause = fmt.Sprintf("took more than the limit of %v of processor time; look for a loop in its templates", r.options.Timeout)
	case state.ExitCode() == exitRuntime:
		cause = fmt.Sprintf("crashed, most likely at the limit of %d MiB of memory; look for a loop or recursion in its templates", r.options.MemoryBytes>>20)
	case state.ExitCode() == exitOverMemory:
		cause = fmt.Sprintf("needed more than the limit of %d MiB of memory; look for a loop or recursion in its templates", r.options.MemoryBytes>>20)
	case again && state.ExitCode() != exitBroken:
		cause = fmt.Sprintf("was ended twice (%v), most likely at the container's limit, or at its own of %d MiB of memory", state, r.options.MemoryBytes>>20)
	default:
		return nil
	}
	return errorf("rendering chart %s %s", request.Chart.Helm.Name(), cause)
}

func (r *Isolated) recall(request Request) error {
	if r.overLimit.Len() == 0 {
		return nil
	}
	for _, perRelease := range []bool{false, true} {
		if verdict, ok := r.overLimit.Get(keyOf(request, perRelease)); ok {
			return verdict
		}
	}
	return nil
}

type inputKey struct {
	input   [sha256.Size]byte
	release string
}

// keyOf names a chart with its values. What a render looked up belongs to its release, so then the key does too.
func keyOf(request Request, perRelease bool) (key inputKey) {
	// Go's syntax prints maps in key order and tells types apart, but shows a pointer, as in Options, as an address.
	options, _ := json.Marshal(request.Options) // it holds only strings and booleans, which always encode
	key.input = sha256.Sum256(fmt.Appendf(nil, "%s %s %d %#v", request.Chart.Digest, options, request.Nulls, request.Values))
	if perRelease {
		key.release = request.Namespace + "/" + request.Name
	}
	return key
}

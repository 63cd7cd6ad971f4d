package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const (
	// forbiddenRetry is how often a watch that was refused is asked for again.
	forbiddenRetry = 5 * time.Minute
	// patience is how many listings in a row may fail before a feed is no longer believed.
	patience = 4
)

// run keeps the feed filled until ctx ends, with client-go's Reflector.
func (f *feed) run(ctx context.Context, client *Client) {
	log := logr.FromContextOrDiscard(ctx)
	source := &feedSource{client: client, key: f.key}
	backoff := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 5, Cap: 2 * time.Second}
	quiet := logr.NewContext(ctx, logr.Discard())
	for told, refusals := false, 0; ctx.Err() == nil; {
		reflector := cache.NewReflectorWithOptions(
			&cache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.watch},
			&summaryObject{}, f, cache.ReflectorOptions{Name: f.key.resource.Name, MinWatchTimeout: 30 * time.Minute, Backoff: &backoff})
		source.refused.Store(false)
		err := reflector.ListAndWatchWithContext(quiet)
		pause := wait.Jitter(500*time.Millisecond, 1)
		if err != nil {
			pause *= 3
			f.settle()
		}
		if source.refused.Load() {
			f.lapse()
			pause = forbiddenRetry
			if !told {
				log.Info("Cannot watch this kind; polling it instead", "resource", f.key.resource.Name, "namespace", f.key.query.Namespace)
			}
			told = true
		} else if _, answered := errors.AsType[*apierrors.StatusError](err); !answered {
			refusals = 0 // while the whole API server is away, asking it directly would not help
		} else if refusals++; refusals >= patience || apierrors.IsNotFound(err) {
			f.lapse()
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// summaryObject carries a Live through a Reflector.
type summaryObject struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	live *Live
}

func (o *summaryObject) DeepCopyObject() runtime.Object {
	clone := *o
	return &clone
}

func newSummaryObject(live *Live) *summaryObject {
	return &summaryObject{ObjectMeta: metav1.ObjectMeta{Namespace: live.Namespace, Name: live.Name, ResourceVersion: live.ResourceVersion}, live: live}
}

func liveOf(object any) *Live { return object.(*summaryObject).live } // the Reflector checks the type

// feedSource lists and watches for a feed.
type feedSource struct {
	client  *Client
	key     feedKey
	refused atomic.Bool
}

func (s *feedSource) note(err error) error {
	s.refused.Store(apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err))
	return err
}

// list ignores the Reflector's leave to read from a stale cache: a feed must
// not be older than what was written before it began.
func (s *feedSource) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	found, resourceVersion, err := s.client.list(ctx, s.key.resource, s.key.query)
	if s.note(err) != nil {
		return nil, err
	}
	list := &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: resourceVersion}}
	for _, live := range found {
		list.Items = append(list.Items, runtime.RawExtension{Object: newSummaryObject(live)})
	}
	return list, nil
}

func (s *feedSource) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	resource := s.key.resource
	req := s.key.query.addTo(s.client.request(http.MethodGet, resource, s.key.query.Namespace)).
		SetHeader("Accept", acceptFor(resource.Kind.GroupKind())).
		Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("timeoutSeconds", strconv.FormatInt(*options.TimeoutSeconds, 10)).
		Param("resourceVersion", options.ResourceVersion)
	if options.SendInitialEvents != nil {
		req.Param("sendInitialEvents", "true").Param("resourceVersionMatch", string(options.ResourceVersionMatch))
	}
	stream, err := req.Stream(ctx)
	if s.note(err) != nil {
		return nil, err
	}
	decoder := &eventDecoder{kind: resource.Kind, stream: stream, json: json.NewDecoder(stream)}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcherWithLogger(logr.Discard(), decoder, reporter), nil
}

// eventDecoder turns a watch's JSON straight into summaries.
type eventDecoder struct {
	kind   schema.GroupVersionKind
	stream io.Closer
	json   *json.Decoder
}

func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object wireObject      `json:"object"`
	}
	if err := d.json.Decode(&event); err != nil {
		return "", nil, err
	}
	switch event.Type {
	case watch.Error:
		// Whatever the cause, the answer is a plain listing. Told of an expired resourceVersion, the Reflector
		// would ask for a streamed one again at once, and some API servers refuse every one of those this way.
		return event.Type, &metav1.Status{Status: metav1.StatusFailure, Reason: metav1.StatusReasonInternalError, Code: http.StatusInternalServerError}, nil
	case watch.Bookmark:
		return event.Type, &summaryObject{ObjectMeta: event.Object.Metadata}, nil
	default:
		return event.Type, newSummaryObject(event.Object.summarize(d.kind)), nil
	}
}

func (d *eventDecoder) Close() { _ = d.stream.Close() } // nothing was written

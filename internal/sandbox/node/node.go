// Package node simulates the scheduler, kubelet, storage and load balancer of a cluster with one node.
// Nothing runs: it only moves the status of objects along, as a test or a chart asks, and counts starts.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// Name is the name of the Node object.
const Name = "sandbox"

const workersPerKind = 8

// Node is the running simulation.
type Node struct {
	client  kubernetes.Interface
	pods    *loop
	stop    context.CancelFunc
	running sync.WaitGroup

	mu         sync.Mutex
	namespaces map[string]*Pods
}

// Start registers the Node and simulates it until Stop. The context bounds only the start.
func Start(ctx context.Context, client kubernetes.Interface) (*Node, error) {
	if _, err := client.CoreV1().Nodes().Create(ctx, nodeObject(), metav1.CreateOptions{}); err != nil {
		return nil, fmt.Errorf("registering the node: %w", err)
	}
	n := &Node{client: client, namespaces: map[string]*Pods{}}
	pods, podsErr := newLoop(client, "pods", fields.Everything(), n.syncPod)
	claims, claimsErr := newLoop(client, "persistentvolumeclaims", fields.Everything(), n.syncClaim)
	balancers, balancersErr := newLoop(client, "services",
		fields.OneTermEqualSelector("spec.type", string(corev1.ServiceTypeLoadBalancer)), n.syncLoadBalancer)
	if err := errors.Join(podsErr, claimsErr, balancersErr); err != nil {
		return nil, err
	}
	n.pods = pods
	ctx, n.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, l := range []*loop{pods, claims, balancers} {
		n.running.Go(func() {
			l.informer.RunWithContext(ctx)
			l.queue.ShutDown()
		})
		for range workersPerKind {
			n.running.Go(func() { l.work(ctx) })
		}
	}
	return n, nil
}

// Stop ends the simulation.
func (n *Node) Stop() {
	n.stop()
	n.running.Wait()
}

// In returns the controls and counts for the Pods of a namespace.
func (n *Node) In(namespace string) *Pods {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.namespaces[namespace] == nil {
		n.namespaces[namespace] = newPods(func() { n.pods.wake(namespace) })
	}
	return n.namespaces[namespace]
}

func nodeObject() *corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("1000"),
		corev1.ResourceMemory: resource.MustParse("10Ti"),
		corev1.ResourcePods:   resource.MustParse("100000"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: Name, Labels: map[string]string{
			corev1.LabelHostname:   Name,
			corev1.LabelOSStable:   "linux",
			corev1.LabelArchStable: "amd64",
		}},
		Status: corev1.NodeStatus{
			Capacity:   capacity,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

// loop calls sync with a copy of each object of one kind, whenever it changes.
type loop struct {
	informer cache.SharedIndexInformer
	queue    workqueue.TypedRateLimitingInterface[string]
	sync     func(context.Context, runtime.Object) error
}

func newLoop[T any, P interface {
	*T
	runtime.Object
}](client kubernetes.Interface, plural string, selector fields.Selector, sync func(context.Context, P) error) (*loop, error) {
	source := cache.NewListWatchFromClient(client.CoreV1().RESTClient(), plural, metav1.NamespaceAll, selector)
	l := &loop{
		informer: cache.NewSharedIndexInformer(source, P(new(T)), 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}),
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, 5*time.Second)),
		sync: func(ctx context.Context, object runtime.Object) error { return sync(ctx, object.(P)) },
	}
	_, err := l.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    l.enqueue,
		UpdateFunc: func(_, object any) { l.enqueue(object) },
	})
	return l, err
}

func (l *loop) enqueue(object any) {
	l.queue.Add(cache.MetaObjectToName(object.(metav1.Object)).String())
}

func (l *loop) wake(namespace string) {
	keys, err := l.informer.GetIndexer().IndexKeys(cache.NamespaceIndex, namespace)
	if err != nil {
		panic(err) // newLoop adds the index
	}
	for _, key := range keys {
		l.queue.Add(key)
	}
}

func (l *loop) work(ctx context.Context) {
	for {
		key, shutDown := l.queue.Get()
		if shutDown {
			return
		}
		// A conflict or a missing object means that the cache is behind, and another event is on its way.
		if err := l.syncKey(ctx, key); err == nil || ctx.Err() != nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			l.queue.Forget(key)
		} else {
			slog.WarnContext(ctx, "simulated node will try again", "object", key, "error", err)
			l.queue.AddRateLimited(key)
		}
		l.queue.Done(key)
	}
}

func (l *loop) syncKey(ctx context.Context, key string) error {
	object, exists, err := l.informer.GetIndexer().GetByKey(key)
	if err != nil || !exists {
		return err
	}
	return l.sync(ctx, object.(runtime.Object).DeepCopyObject())
}

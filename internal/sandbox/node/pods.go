package node

import (
	"maps"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Selector picks Pods.
type Selector func(*corev1.Pod) bool

// Named picks the Pod with this name, and those of the Job, Deployment, StatefulSet or DaemonSet with it.
func Named(name string) Selector {
	return func(pod *corev1.Pod) bool { return pod.Name == name || workloadName(pod) == name }
}

// Image picks the Pods that use an image.
func Image(image string) Selector {
	return func(pod *corev1.Pod) bool { return slices.Contains(images(pod), image) }
}

// Pods directs the Pods of one namespace, present and future, and counts their starts. Of the orders
// that pick a Pod, the latest holds. With none, a Pod does what its annotations say, and with
// none of those it becomes Ready or, if it runs to completion, succeeds at once.
type Pods struct {
	wake func()

	mu       sync.Mutex
	orders   []order
	pullable map[string]bool
	started  map[types.UID]bool
	starts   map[string]int
}

type order struct {
	picks     Selector
	behaviour behaviour
}

func newPods(wake func()) *Pods {
	return &Pods{wake: wake, pullable: map[string]bool{}, started: map[types.UID]bool{}, starts: map[string]int{}}
}

// Hold keeps Pods running: they neither finish nor are Ready.
func (p *Pods) Hold(picks Selector) { p.give(order{picks, behaviour{held: true}}) }

// Release lets Pods become Ready, or succeed.
func (p *Pods) Release(picks Selector) { p.Finish(picks, 0) }

// CrashLoop puts long-running Pods in CrashLoopBackOff.
func (p *Pods) CrashLoop(picks Selector) { p.Finish(picks, 1) }

// Finish ends Pods that run to completion with an exit code. A long-running Pod crash-loops
// with that code, or becomes Ready if it is 0.
func (p *Pods) Finish(picks Selector, exitCode int32) {
	p.give(order{picks, behaviour{exitCode: exitCode}})
}

// RemoveImage leaves Pods that need the image, and have not started yet, in ImagePullBackOff.
func (p *Pods) RemoveImage(image string) { p.change(func() { p.pullable[image] = false }) }

// PublishImage makes an image available, also one with MissingTag.
func (p *Pods) PublishImage(image string) { p.change(func() { p.pullable[image] = true }) }

// Starts returns how many Pods have started for the Job, other workload or lone Pod with this name.
// A start is counted before it shows in the Pod's status.
func (p *Pods) Starts(name string) int { return p.StartsByName()[name] }

// StartsByName returns Starts for every name that has any.
func (p *Pods) StartsByName() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.starts)
}

// TotalStarts returns how many Pods have started.
func (p *Pods) TotalStarts() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.started)
}

func (p *Pods) give(o order) { p.change(func() { p.orders = append(p.orders, o) }) }

func (p *Pods) change(edit func()) {
	p.mu.Lock()
	edit()
	p.mu.Unlock()
	p.wake()
}

// start counts the Pod, once, unless it lacks an image: then it returns that image.
func (p *Pods) start(pod *corev1.Pod) (missingImage string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.started[pod.UID] {
		return ""
	}
	for _, image := range images(pod) {
		pullable, known := p.pullable[image]
		if !pullable && (known || strings.HasSuffix(image, ":"+MissingTag)) {
			return image
		}
	}
	p.started[pod.UID] = true
	p.starts[workloadName(pod)]++
	return ""
}

func (p *Pods) behaviourOf(pod *corev1.Pod) (behaviour, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, o := range slices.Backward(p.orders) {
		if o.picks(pod) {
			return o.behaviour, nil
		}
	}
	return annotatedBehaviour(pod.Annotations)
}

func workloadName(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || strings.Contains(owner.APIVersion, ".") { // a custom resource is no workload
		return pod.Name
	}
	return strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
}

func images(pod *corev1.Pod) []string {
	var all []string
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		all = append(all, container.Image)
	}
	return all
}

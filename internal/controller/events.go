package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Announcer is a FrontEnd that sends events somewhere else as well.
type Announcer interface {
	// Announce must not block.
	Announce(pass *Pass, outcome *intent.Outcome, event intent.Event)
}

// announce logs what has happened, and records it as events. A release that
// stays as it is says nothing.
func (p *Pass) announce(ctx context.Context, outcome *intent.Outcome) {
	memory, events := &p.state.status, outcome.Events
	if outcome.Condition == intent.Stalled && outcome.Reason != memory.stalledFor &&
		!slices.ContainsFunc(events, func(e intent.Event) bool { return e.Reason == outcome.Reason }) {
		events = append(events, intent.Event{Warning: true, Reason: outcome.Reason, Message: outcome.Message})
	}
	if outcome.Condition != intent.Working { // a retry that fails in the same way is no news
		memory.stalledFor = outcome.Reason
	}
	announced := memory.notices
	memory.notices = nil
	for _, notice := range p.notices {
		if !announced[notice.Message] {
			events = append(events, notice)
		}
		if memory.notices == nil {
			memory.notices = map[string]bool{}
		}
		memory.notices[notice.Message] = true
	}
	for _, event := range events {
		p.Log().Info(event.Message, "reason", event.Reason)
		eventsTotal.WithLabelValues(p.loop.front.Kind().Kind, event.Reason).Inc()
		if announcer, ok := p.loop.front.(Announcer); ok {
			announcer.Announce(p, outcome, event)
		}
		if err := p.record(ctx, event); err != nil {
			p.Log().V(1).Info("Could not record an event", "error", err.Error())
		}
	}
}

// record creates a core Event: that needs the least rights, and survives the object that it is about.
func (p *Pass) record(ctx context.Context, event intent.Event) error {
	kind, object, now := p.loop.front.Kind(), p.Object, metav1.Now()
	body := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", record.ReleaseName(object.GetName()), time.Now().UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		},
		Type: corev1.EventTypeNormal, Reason: event.Reason, Message: event.Message,
		Source: corev1.EventSource{Component: fieldManager}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if event.Warning {
		body.Type = corev1.EventTypeWarning
	}
	ref := kube.NewRef(corev1.SchemeGroupVersion.WithKind("Event"), cmp.Or(object.GetNamespace(), metav1.NamespaceDefault), body.Name)
	_, err := p.own().Write(ctx, ref, kube.Write{Body: body, Manager: fieldManager})
	if kube.IsNamespaceTerminating(err) && event.Reason == intent.ReasonGaveUp {
		// The list of what is left outside has to outlive the namespace. Kubernetes keeps events about one in "default".
		body.InvolvedObject = corev1.ObjectReference{APIVersion: kube.Namespace.Version, Kind: kube.Namespace.Kind, Name: ref.Namespace}
		ref.Namespace = metav1.NamespaceDefault
		_, err = p.own().Write(ctx, ref, kube.Write{Body: body, Manager: fieldManager})
	}
	return err
}

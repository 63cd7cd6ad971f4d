package diff

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/windvane-dev/windvane/internal/kube"
)

// proposal is the cluster with the files' objects applied.
type proposal struct {
	client  *kube.Client
	objects map[kube.ID][]fileObject
	// read holds a func() ([]byte, error) for each object that has been asked for: many releases share one.
	read sync.Map
}

// place gives the files' objects that name no namespace the given one, unless their kind has none.
func (f *Files) place(ctx context.Context, client *kube.Client, namespace string) (*proposal, error) {
	served, err := client.Discover(ctx, discoveryAge)
	if err != nil {
		return nil, err
	}
	clusterScoped := map[kube.ID]bool{}
	for _, resource := range served.Kinds() {
		clusterScoped[kube.NewRef(resource.Kind, "", "").ID()] = !resource.Namespaced
	}
	p := &proposal{client: client, objects: map[kube.ID][]fileObject{}}
	for _, object := range f.objects {
		object.Ref.Namespace = cmp.Or(object.Ref.Namespace, namespace)
		if clusterScoped[kube.NewRef(object.Ref.GVK(), "", "").ID()] {
			object.Ref.Namespace = ""
		}
		if !object.isEncrypted() {
			p.objects[object.Ref.ID()] = append(p.objects[object.Ref.ID()], object)
		} else if object.Ref.Is(kube.Secret) || object.Ref.Is(kube.ConfigMap) {
			f.Warnings = append(f.Warnings, fmt.Sprintf("%s is encrypted in %s, so the one in the cluster counts.", object.Ref, object.file))
		}
	}
	return p, nil
}

func (o fileObject) isEncrypted() bool { return o.Field("sops", "mac") != nil }

// Object implements controller.Proposal.
func (p *proposal) Object(ctx context.Context, ref kube.Ref) ([]byte, error) {
	once, _ := p.read.LoadOrStore(ref, sync.OnceValues(func() ([]byte, error) {
		switch given := p.objects[ref.ID()]; len(given) {
		case 0:
			var text json.RawMessage
			_, err := p.client.Get(ctx, ref, &text)
			return text, err
		case 1:
			return applied(ctx, p.client, given[0].Object)
		default:
			files := make([]string, len(given))
			for i, object := range given {
				files[i] = object.file
			}
			return nil, fmt.Errorf("%s is there %d times, in %s: give one environment at a time", ref, len(given), strings.Join(files, " and "))
		}
	}))
	return once.(func() ([]byte, error))() //nolint:forcetypeassert // it holds nothing else
}

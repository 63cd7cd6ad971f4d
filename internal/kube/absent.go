package kube

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/bound"
)

const (
	// fewestListed is how many objects of one kind and namespace make a listing worth trying.
	fewestListed = 8
	// listedForOne is how many objects a listing may return for each read that it saves.
	listedForOne = 5
)

// Absent returns objects that the API server has just shown not to exist, where one listing tells
// that of many. It says nothing of the rest, whatever kept it from knowing: Confirmed reads those.
func (v *View) Absent(ctx context.Context, refs []Ref) sets.Set[ID] {
	type collection struct {
		kind      schema.GroupVersionKind
		namespace string
	}
	// The first read of a watch may wait for an access review, so the reads run side by side.
	notInWatch, _ := bound.Map(refs, func(ref Ref) (bool, error) {
		live, _, err := v.readManaged(ctx, ref)
		return live == nil && err == nil, nil
	})
	unseen := map[collection][]Ref{}
	for i, ref := range refs {
		// Even the metadata of others' Secrets can hold their data, in kubectl's annotation.
		if notInWatch[i] && !ref.Is(Secret) {
			in := collection{ref.GVK(), ref.Namespace}
			unseen[in] = append(unseen[in], ref)
		}
	}
	absent := sets.New[ID]()
	for in, refs := range unseen {
		resource, served := v.discovery.current.Load().exact[in.kind]
		if !served || len(refs) < fewestListed {
			continue
		}
		names, whole := v.names(ctx, resource, Query{Namespace: in.namespace, Limit: len(refs) * listedForOne})
		for _, ref := range refs {
			if whole && !names.Has(ref.Name) && ref.validate() == nil {
				absent.Insert(ref.ID())
			}
		}
	}
	return absent
}

// names lists the names of objects, and reports whether those are all.
func (c *Client) names(ctx context.Context, resource Resource, q Query) (names sets.Set[string], whole bool) {
	if allowed, err := c.mayList(ctx, resource, q.Namespace); !allowed || err != nil {
		return nil, false
	}
	names = sets.New[string]()
	_, err := c.pages(ctx, resource, q, acceptMetadataList, func(text []byte) error {
		var object struct {
			Metadata struct {
				Name string `json:"name"`
			} `json:"metadata"`
		}
		err := json.Unmarshal(text, &object)
		names.Insert(object.Metadata.Name)
		return err
	})
	return names, err == nil && len(names) < q.Limit
}

package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/internal/cli/diff"
	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/engine/intent"
)

// This file holds the forms of diff that name a release in the cluster.

// readObject returns a file that would leave the named object as it is. noPath is why the name is not a path.
func (c *connection) readObject(ctx context.Context, kinds []diff.Kind, name string, noPath error) (*diff.Files, error) {
	found, err := subject.Find(ctx, c.Client, c.namespace, name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w, and %w", noPath, err)
	case found.Object == nil:
		return nil, fmt.Errorf("no object manages Helm release %s, so it has no plan of its own: add CHART, or --from", found.Release)
	case !slices.ContainsFunc(kinds, func(kind diff.Kind) bool { return found.Object.Ref.Is(kind.Kind()) }):
		return nil, fmt.Errorf("%s is of an operator's own kind, whose chart only the operator has: add its --watches-file. The object's status sums the plan up", found.Object)
	}
	ref := found.Object.Ref
	text, err := json.Marshal(map[string]any{
		"apiVersion": ref.GVK().GroupVersion().String(), "kind": ref.Kind, "spec": found.Object.Spec,
		"metadata": map[string]any{"name": ref.Name, "namespace": ref.Namespace, "labels": found.Object.Metadata.Labels, "annotations": found.Object.Metadata.Annotations},
	})
	return diff.ReadStream("the cluster", bytes.NewReader(text)), err
}

func (f *diffFlags) compareRevisions(cmd *cobra.Command, c *connection, args []string) (*diff.Result, error) {
	if len(args) != 1 || f.from < 1 || f.to < 0 {
		return nil, errors.New("to compare revisions, give a NAME and no CHART, and --from with a revision's number")
	}
	ctx := cmd.Context()
	found, err := c.findRecords(ctx, args[0])
	if err != nil {
		return nil, err
	}
	desired := &intent.Desired{Release: found.Release}
	if err := subject.Locate(ctx, c.view(), desired, found.History); err != nil {
		return nil, err
	}
	between, err := newDriver().DiffRevisions(ctx, c.view(), desired, found.History, f.from, cmp.Or(f.to, found.History.Head().Number))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", found.Release.Name, err)
	}
	report, err := diff.New(desired.Release, between)
	if err != nil {
		return nil, err
	}
	report.From = f.from
	return diff.NewResult([]*diff.Report{report}, nil), nil
}

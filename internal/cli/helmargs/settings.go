package helmargs

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	helmcli "helm.sh/helm/v4/pkg/cli"
)

// Settings returns Helm's settings, from its environment and those of its global flags that are given in flags.
func Settings(flags *pflag.FlagSet) (*helmcli.EnvSettings, error) {
	settings, global := helmcli.New(), pflag.NewFlagSet("helm", pflag.ContinueOnError)
	settings.AddFlags(global)
	var err error
	flags.VisitAll(func(flag *pflag.Flag) { // Visit misses the flags that Helm parses ahead of the command
		if flag.Changed && global.Lookup(flag.Name) != nil {
			err = errors.Join(err, CopyFlag(flag, global))
		}
	})
	return settings, err
}

// CopyFlag gives the flag of the same name in another set the value of from.
func CopyFlag(from *pflag.Flag, into *pflag.FlagSet) error {
	to := into.Lookup(from.Name)
	if to == nil {
		return fmt.Errorf("unknown flag: --%s", from.Name)
	}
	if list, isList := from.Value.(pflag.SliceValue); isList {
		if target, isList := to.Value.(pflag.SliceValue); isList {
			// Replace alone would not count the flag as given.
			return errors.Join(into.Set(from.Name, ""), target.Replace(list.GetSlice()))
		}
	}
	text := from.Value.String()
	if from.Value.Type() == "stringToString" {
		text = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
	}
	return into.Set(from.Name, text)
}

// interruptibly returns once ctx ends, though Helm's code, which takes no context, goes on until the process exits.
func interruptibly[T any](ctx context.Context, work func() (T, error)) (result T, err error) {
	type answer struct {
		result T
		err    error
	}
	answered := make(chan answer, 1)
	go func() {
		result, err := work()
		answered <- answer{result, err}
	}()
	select {
	case a := <-answered:
		return a.result, a.err
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

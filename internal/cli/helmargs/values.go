package helmargs

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	helmcli "helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/cli/values"
)

// Values holds -f and the --set family.
type Values struct{ options values.Options }

// Bind adds the flags.
func (v *Values) Bind(flags *pflag.FlagSet) {
	o := &v.options
	flags.StringSliceVarP(&o.ValueFiles, "values", "f", nil, "values from a YAML file, a URL (also a downloader plugin's), or - for standard input; the last one wins")
	flags.StringArrayVar(&o.Values, "set", nil, "values as key1=val1,key2=val2")
	flags.StringArrayVar(&o.StringValues, "set-string", nil, "like --set, but every value is a string")
	flags.StringArrayVar(&o.FileValues, "set-file", nil, "values from files, as key1=path1,key2=path2")
	flags.StringArrayVar(&o.JSONValues, "set-json", nil, "values as key1=json1,key2=json2, or as one JSON object")
	flags.StringArrayVar(&o.LiteralValues, "set-literal", nil, "one string value, taken as it is")
}

// Merge reads the values, and merges them.
func (v *Values) Merge(ctx context.Context, settings *helmcli.EnvSettings) (map[string]any, error) {
	getters := gettersOf(settings)
	merged, err := interruptibly(ctx, func() (map[string]any, error) { return v.options.MergeValues(getters) })
	if err == nil {
		return merged, nil
	}
	// Helm's messages quote the arguments, which may hold secrets.
	message := err.Error()
	for _, assignment := range v.options.JSONValues {
		if quoted := " " + assignment; strings.HasSuffix(message, quoted) {
			message = strings.TrimSuffix(strings.TrimSuffix(message, quoted), ":")
		}
	}
	return nil, errors.New(withoutLogins(message, slices.Concat(v.options.ValueFiles, v.options.FileValues)...))
}

// withoutLogins takes the login and the query of the URL in each argument out of a message.
func withoutLogins(message string, arguments ...string) string {
	for _, argument := range arguments {
		_, address, isURL := strings.Cut(argument, "://")
		if !isURL {
			continue
		}
		address, query, _ := strings.Cut(address, "?")
		if query != "" {
			message = strings.ReplaceAll(message, "?"+query, "")
		}
		address, _, _ = strings.Cut(address, "/")
		if end := strings.LastIndex(address, "@"); end >= 0 {
			message = strings.ReplaceAll(message, "://"+address[:end+1], "://")
		}
	}
	return message
}

package dropin

import (
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/windvane-dev/windvane/internal/cli/helmargs"
)

// A treatment is what becomes of one of Helm's flags when the engine runs the command.
type treatment uint8

const (
	// unknown is refused: a later Helm has added the flag, and it must not go unheeded.
	unknown treatment = iota
	// passed goes to the flag of that name of windvane's command.
	passed
	// forCharts is passed to the commands that read a chart. To the others it means nothing, as in Helm.
	forCharts
	// readHere is carried out by this package, or by Helm's code before the command begins.
	readHere
	// alwaysSo asks for what the engine does in any case.
	alwaysSo
	refused
)

var treatments = map[treatment]string{
	passed: `namespace kubeconfig kube-context kube-apiserver kube-ca-file kube-tls-server-name kube-insecure-skip-tls-verify kube-token kube-as-user kube-as-group
		version devel repo username password ca-file cert-file key-file insecure-skip-tls-verify pass-credentials plain-http verify keyring dependency-update
		values set set-string set-file set-json set-literal reuse-values reset-values reset-then-reuse-values
		post-renderer post-renderer-args enable-dns render-subchart-notes skip-schema-validation skip-crds
		create-namespace take-ownership labels description history-max timeout wait wait-for-jobs no-hooks
		atomic rollback-on-failure cleanup-on-fail force force-replace keep-history cascade ignore-not-found`,
	forCharts: "registry-config repository-config repository-cache content-cache debug",
	readHere:  "install replace generate-name name-template dry-run hide-secret hide-notes output server-side color colour qps burst-limit help",
	alwaysSo:  "force-conflicts disable-openapi-validation",
	refused:   "recreate-pods",
}

// whyRefused says, for each refused flag, why and what to use.
var whyRefused = map[string]string{
	"recreate-pods": "it deletes all Pods at once, and Helm 4 has dropped it. Run kubectl rollout restart afterwards, or put a checksum annotation in the Pod template",
}

// addedFlags are those of windvane's commands that messages suggest, or that have no counterpart in Helm.
var addedFlags = []string{"logs", "stale-pending-after", "preflight", "recreate", "prune-data", "rollback-after-migration", "keep-data", "ready-for"}

// addedAnnotation marks those on Helm's commands.
const addedAnnotation = "windvane"

func treatmentOf(f *pflag.Flag) treatment {
	if _, added := f.Annotations[addedAnnotation]; added {
		return readHere // it is windvane's own flag, and so is set already
	} else if isKlogFlag(f.Name) {
		return readHere
	}
	for t, names := range treatments {
		for name := range strings.FieldsSeq(names) {
			if name == f.Name {
				return t
			}
		}
	}
	return unknown
}

// isKlogFlag reports whether a flag is one of client-go's for logging, such as -v, which Helm hides.
func isKlogFlag(name string) bool {
	var flags flag.FlagSet
	klog.InitFlags(&flags)
	return flags.Lookup(strings.ReplaceAll(name, "-", "_")) != nil
}

// addOwnFlags offers windvane's own flags on a command of Helm's.
func addOwnFlags(cmd *cobra.Command, own *pflag.FlagSet) {
	for _, name := range addedFlags {
		if f := own.Lookup(name); f != nil {
			f.Usage, f.Annotations = "(Windvane) "+f.Usage, map[string][]string{addedAnnotation: nil}
			cmd.Flags().AddFlag(f)
		}
	}
}

// checkFlags refuses the flags that nothing would carry out.
func checkFlags(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) { // Visit misses the flags that Helm parses ahead of the command
		if !f.Changed {
			return
		}
		switch t := treatmentOf(f); {
		case t == unknown:
			err = errors.Join(err, fmt.Errorf("--%s is not supported by Windvane's engine: leave it out, or run this command with Helm", f.Name))
		case t == refused && f.Value.String() != f.DefValue:
			err = errors.Join(err, fmt.Errorf("--%s is not supported: %s", f.Name, whyRefused[f.Name]))
		}
	})
	return err
}

// isPassedUnasked reports whether a flag's default may be another in Helm than in windvane.
func isPassedUnasked(f *pflag.Flag) bool { return f.Name == "wait" || f.Name == "history-max" }

// passFlags sets windvane's flags from Helm's.
func passFlags(from, into *pflag.FlagSet) (err error) {
	from.VisitAll(func(f *pflag.Flag) {
		if !f.Changed && !isPassedUnasked(f) {
			return
		}
		if t := treatmentOf(f); t == passed || (t == forCharts && into.Lookup(f.Name) != nil) {
			err = errors.Join(err, helmargs.CopyFlag(f, into))
		}
	})
	return err
}

// text returns the value of a flag, or "" if the command has none of that name.
func text(cmd *cobra.Command, name string) string {
	if f := cmd.Flags().Lookup(name); f != nil {
		return f.Value.String()
	}
	return ""
}

func isSet(cmd *cobra.Command, name string) bool { return text(cmd, name) == "true" }

package dropin

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

func newTestRoot(t *testing.T) *cobra.Command {
	t.Helper()
	t.Setenv("HELM_NO_PLUGINS", "1")
	root, err := newRoot(nil)
	if err != nil {
		t.Fatal(err)
	}
	return root
}

// allFlags returns a command's flags, the hidden and the global ones included.
func allFlags(cmd *cobra.Command) *pflag.FlagSet {
	cmd.InitDefaultHelpFlag()
	cmd.Flags().AddFlagSet(cmd.InheritedFlags())
	return cmd.Flags()
}

func TestEveryFlagOfHelmsIsHandled(t *testing.T) {
	root, seen := newTestRoot(t), map[string]bool{}
	for name, op := range newOperations() {
		allFlags(child(root, name)).VisitAll(func(helms *pflag.Flag) {
			seen[helms.Name] = true
			own := op.own.Flags().Lookup(helms.Name)
			switch treatment := treatmentOf(helms); {
			case treatment == unknown:
				t.Errorf("%s --%s has no treatment", name, helms.Name)
			case treatment == refused && whyRefused[helms.Name] == "":
				t.Errorf("%s --%s is refused with no reason", name, helms.Name)
			case treatment == passed && own == nil:
				t.Errorf("%s --%s is passed to a command that lacks it", name, helms.Name)
			case treatment == passed && own.DefValue != helms.DefValue && !isPassedUnasked(helms) && helms.Name != "keyring":
				t.Errorf("%s --%s defaults to %q in Helm, and to %q here", name, helms.Name, helms.DefValue, own.DefValue)
			}
		})
	}
	for _, names := range treatments {
		for name := range strings.FieldsSeq(names) {
			if !seen[name] {
				t.Errorf("--%s has a treatment, and no command has it", name)
			}
		}
	}
}

func TestEveryFlagOfHelm3IsKnown(t *testing.T) {
	root := newTestRoot(t)
	helm3, err := sandbox.Tool("helm3")
	if err != nil {
		t.Fatal(err)
	}
	listed := regexp.MustCompile(`(?m)^ {2,6}(?:-(\w), )?--([a-z-]+)`)
	for _, name := range []string{"install", "upgrade", "rollback", "uninstall", "list", "status", "template", "test", "repo add", "repo update"} {
		path := strings.Fields(name)
		help, err := exec.CommandContext(t.Context(), helm3, append(path, "--help")...).Output()
		found := listed.FindAllStringSubmatch(string(help), -1)
		if err != nil || len(found) == 0 {
			t.Fatalf("no flags in the help of %s: %v", name, err)
		}
		for _, flag := range found {
			if ours := allFlags(child(root, path...)).Lookup(flag[2]); ours == nil || ours.Shorthand != flag[1] {
				t.Errorf("%s lacks %s", name, strings.TrimSpace(flag[0]))
			}
		}
	}
}

func TestAFlagThatALaterHelmAddsIsRefused(t *testing.T) {
	flags := child(newTestRoot(t), "upgrade").Flags()
	flags.Bool("novel", false, "")
	if err := flags.Parse([]string{"--novel", "--wait"}); err != nil {
		t.Fatal(err)
	}
	if err := checkFlags(flags); err == nil || !strings.HasPrefix(err.Error(), "--novel is not supported") {
		t.Errorf("got %v, want a refusal of --novel", err)
	}
}

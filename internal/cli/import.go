package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/windvane-dev/windvane/internal/cli/helmargs"
	"github.com/windvane-dev/windvane/internal/cli/importer"
	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/term"
)

type importFlags struct {
	connectionFlags
	importer.Options
	all, showSecrets bool
	repos            []string
	dir              string
}

func newImportCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import [RELEASE]",
		Short: "Print Release objects for existing Helm releases and HelmReleases",
		Long: `Print a Release for each Helm release and Flux HelmRelease, ready for Git. Nothing is written to the cluster.

Applying the output adds no revision, runs no hook and restarts no Pod. A Release for which that
cannot be shown is printed with suspend: true, under a comment that says why.
Secret values go into Secrets in the file NAME.secrets.yaml, which is never overwritten.

The exit code is 0 if all can be taken over as it runs, 1 if something cannot, and 2 after an error.`,
		Example: `  windvane import -A --rbac > releases.yaml
  windvane import shop -n prod --repo oci://registry.example.com/charts --service-account deployer`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: f.completeRelease,
		Annotations:       map[string]string{findingsAnnotation: ""},
		RunE:              f.run,
	}
	f.bind(cmd)
	flags := cmd.Flags()
	flags.BoolVarP(&f.all, "all-namespaces", "A", false, "import the releases of every namespace")
	flags.StringArrayVar(&f.repos, "repo", nil, "URL of a repository or registry to look for charts in, before those of helm repo list; can be repeated")
	flags.StringVar(&f.ServiceAccount, "service-account", "", "the account that the Releases act as, unless a HelmRelease names one")
	flags.BoolVar(&f.RBAC, "rbac", false, "give each Release that names no account one of its own, with the least rights for its chart")
	flags.StringVar(&f.ArtifactServer, "source-controller", "", "the URL at which Flux's source-controller can be reached, for charts that only it can build")
	flags.StringVar(&f.dir, "dir", ".", "directory for the files that hold secrets")
	flags.BoolVar(&f.showSecrets, "show-secrets", false, "print the Secrets with the Releases, and write no file of them")
	return cmd
}

var repoURL = regexp.MustCompile(`^(https?|oci)://[^/\s]`)

func (f *importFlags) check(args []string) error {
	if len(args) > 0 && f.all {
		return errors.New("one release needs its namespace, not --all-namespaces")
	}
	if f.RBAC && f.ServiceAccount != "" {
		return errors.New("--rbac makes an account for each Release, and --service-account names one for all: choose one")
	}
	for _, name := range args {
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
			return fmt.Errorf("the name %q: %s", name, problems[0])
		}
		f.Name = name
	}
	if problems := validation.IsDNS1123Subdomain(f.ServiceAccount); f.ServiceAccount != "" && len(problems) > 0 {
		return fmt.Errorf("--service-account: %s", problems[0])
	}
	for _, repo := range f.repos {
		if !repoURL.MatchString(repo) {
			return errors.New("--repo must be a URL such as https://host/path or oci://host/path")
		}
	}
	return nil
}

func (f *importFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.check(args); err != nil {
		return err
	}
	ctx, display := cmd.Context(), progress.From(cmd.Context())
	c, err := f.connect(ctx)
	if err != nil {
		return err
	}
	if !f.all {
		f.Namespace = c.namespace
	}
	if f.Repositories, err = helmargs.Repositories(ctx, f.repos); err != nil {
		return err
	}
	f.Progress = func(done, total int) { display.Doing(fmt.Sprintf("checking releases: %d of %d", done, total)) }
	result, err := importer.Import(ctx, c.Client, newEngine(), f.Options)
	if err != nil {
		return err
	}
	display.Close()
	return f.print(cmd, c, result)
}

func (f *importFlags) print(cmd *cobra.Command, c *connection, result *importer.Result) error {
	manifest, err := result.Manifest(f.showSecrets)
	if err != nil {
		return err
	}
	var files importer.Files
	if !f.showSecrets {
		if files.Secrets, err = f.save("secrets", result.Secrets); err != nil {
			return err
		}
	}
	if files.Records, err = f.save("records", result.Records); err != nil {
		return err
	}
	if _, err := cmd.OutOrStdout().Write(manifest); err != nil {
		return err
	}
	stderr := term.NewStream(cmd.ErrOrStderr())
	if _, err := io.WriteString(stderr, result.Summary(stderr, c.aim, files)); err != nil || !result.Obstructed() {
		return err
	}
	return &exitError{code: 1}
}

// save writes a file of secrets, if there are any, and returns its path.
func (f *importFlags) save(kind string, content func() ([]byte, error)) (string, error) {
	text, err := content()
	if len(text) == 0 || err != nil {
		return "", err
	}
	path := filepath.Join(f.dir, cmp.Or(f.Name, f.Namespace, "all")+"."+kind+".yaml")
	return path, importer.SaveSecret(path, text)
}

package differential

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

const (
	// patience bounds each wait. It is far above what one takes, as the machine may be busy.
	patience = time.Minute
	// account is the ServiceAccount that Windvane acts as.
	account = "deployer"
)

// life is a namespace in which a history, or one chart of it, is played.
type life struct {
	*cluster
	namespace, dir string
	cast           []string
	// now is the state after the last step.
	now state
	// managed says that a Release object exists.
	managed bool
}

func (c *cluster) newLife(ctx context.Context, cast []string) (*life, error) {
	l := &life{cluster: c, namespace: fmt.Sprintf("life-%06d", c.lives.Add(1)), cast: cast}
	l.dir = filepath.Join(c.Dir, l.namespace)
	core := c.Client.CoreV1()
	if _, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: l.namespace}}, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	for _, name := range []string{account, "default"} {
		_, err := core.ServiceAccounts(l.namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		if client.IgnoreAlreadyExists(err) != nil {
			return nil, err
		}
	}
	helm, windvane := c.recorder.Config(), c.Config()
	helm.Impersonate = rest.ImpersonationConfig{UserName: l.namespace, Groups: []string{"system:masters"}}
	windvane.Impersonate.UserName = l.user()
	return l, errors.Join(
		os.Mkdir(l.dir, 0o700),
		sandbox.WriteKubeconfig(l.kubeconfig(c.helm), helm, l.namespace),
		sandbox.WriteKubeconfig(l.kubeconfig(c.windvane), windvane, l.namespace),
	)
}

func (l *life) user() string { return "system:serviceaccount:" + l.namespace + ":" + account }

func (l *life) kubeconfig(program string) string {
	return filepath.Join(l.dir, filepath.Base(program)+".kubeconfig")
}

func (l *life) resource(name string) dynamic.ResourceInterface {
	b := blueprints[name]
	resource := l.objects.Resource(schema.FromAPIVersionAndKind(b.apiVersion, b.kind).GroupVersion().WithResource(b.resource))
	if b.clusterScoped {
		return resource
	}
	return resource.Namespace(l.namespace)
}

func (l *life) records(ctx context.Context) ([]unstructured.Unstructured, error) {
	list, err := l.resource(secret).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm"})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// refusal is a tool's failure, as opposed to trouble with the test's own requests.
type refusal string

// run runs Helm or Windvane, and returns what it said if it fails.
func (l *life) run(ctx context.Context, program string, s step, args []string) (refusal, error) {
	if s.action == deploy {
		archive, err := s.files().Pack(release)
		if err == nil {
			err = errors.Join(
				os.WriteFile(filepath.Join(l.dir, "chart.tgz"), archive, 0o600),
				os.WriteFile(filepath.Join(l.dir, "values.yaml"), []byte(s.values()), 0o600))
		}
		if err != nil {
			return "", err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = l.dir, sandbox.Environment(l.kubeconfig(program), l.Dir)
	output, err := cmd.CombinedOutput()
	if _, failed := errors.AsType[*exec.ExitError](err); !failed {
		return "", err
	}
	said := string(output)
	if _, reason, found := strings.Cut(said, "Error: "); found {
		said = reason
	} else {
		said = err.Error() + ": " + said
	}
	return refusal(l.neutral(strings.TrimSpace(said))), nil
}

// neutral makes text the same in every life.
func (l *life) neutral(text string) string { return strings.ReplaceAll(text, l.namespace, "NS") }

// helmArgs leaves out the OpenAPI check, which is a third of Helm's time and does nothing against
// an API server that validates fields itself.
func (h history) helmArgs(s step, chart string) []string {
	timeout := "--timeout=" + (patience / 2).String()
	if s.action == uninstall {
		return []string{"uninstall", release, timeout}
	}
	return []string{
		"upgrade", "--install", release, chart, "--reset-values", "--values=values.yaml",
		"--disable-openapi-validation", timeout, fmt.Sprint("--wait=", h.wait),
	}
}

func (h history) windvaneArgs(s step, chart string) []string {
	common := []string{"--timeout=" + patience.String(), fmt.Sprint("--wait=", h.wait)}
	if s.action == uninstall {
		return append([]string{"uninstall", release}, common...)
	}
	args := append([]string{"deploy", release, chart, "--reset-values", "--values=values.yaml"}, common...)
	if h.pruneData {
		args = append(args, "--prune-data")
	}
	if h.recreate {
		args = append(args, "--recreate")
	}
	return args
}

func (l *life) withHelm(ctx context.Context, h history, s step) (refusal, error) {
	return l.run(ctx, l.helm, s, h.helmArgs(s, "chart.tgz"))
}

func (l *life) withWindvane(ctx context.Context, h history, s step, repository string) (refusal, error) {
	switch {
	case h.controller && s.action == deploy:
		return l.applyRelease(ctx, h.releaseYAML(s, repository))
	case l.managed:
		return l.deleteRelease(ctx)
	default:
		return l.run(ctx, l.windvane, s, h.windvaneArgs(s, "chart.tgz"))
	}
}

// withOthers does a step that is neither tool's.
func (l *life) withOthers(ctx context.Context, s step) error {
	switch s.action {
	case meddle:
		return l.meddle(ctx, s.target, s.meddling)
	case restore:
		return l.restore(ctx)
	case forget:
		return l.forget(ctx)
	default:
		return nil
	}
}

package progress

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/kube"
)

// podWithLog stands in for a kubelet, which the sandbox lacks.
func podWithLog(t *testing.T, log string) coreclient.PodsGetter {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/v1/namespaces/prod/pods/migrate-x/log" {
			fmt.Fprint(w, log)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "migrate-x"}, Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "sql"}}}}
		if err := json.NewEncoder(w).Encode(corev1.PodList{Items: []corev1.Pod{pod}}); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	return coreclient.NewForConfigOrDie(&rest.Config{Host: server.URL})
}

func TestHookLogsGoOnlyToATerminal(t *testing.T) {
	for terminal, want := range map[bool]string{
		false: "",
		true:  "Running the hook Job prod/migrate.\n  sql | one\n  sql | \ufffd[2Jtwo\n",
	} {
		var out strings.Builder
		display := Start(t.Context(), term.Stream{Writer: &out, Terminal: terminal})
		logs := display.HookLogs(podWithLog(t, "one\r\n\x1b[2Jtwo"))
		logs.Follow(t.Context(), new(kube.NewRef(kube.Job, "prod", "migrate")))
		logs.Follow(t.Context(), nil)
		logs.followers.Wait()
		logs.Close()
		display.Close()
		if got := strings.ReplaceAll(out.String(), clearLine, ""); got != want {
			t.Errorf("terminal %t: got %q, want %q", terminal, got, want)
		}
	}
}

func TestElsewhereEachPieceOfNewsIsOnePlainLine(t *testing.T) {
	var out strings.Builder
	display := Start(t.Context(), term.Stream{Writer: &out})
	display.Status("queued", "Waiting.")
	display.Status("queued", "Waiting.")
	display.Warn("Careful.")
	display.Close()
	if want := "[queued] Waiting.\nWarning: Careful.\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

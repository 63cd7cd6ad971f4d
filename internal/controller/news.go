package controller

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/windvane-dev/windvane/internal/engine/rules"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/notify"
)

// notifiedAnnotation says what the webhook was last told of an object, so that neither a restart nor another replica repeats it.
// It holds the last revision that was told of as deployed, and then what has been amiss since, if anything.
const notifiedAnnotation = annotationPrefix + "notified"

// The kinds of news.
const (
	newsDeployed   = "deployed"
	newsRecovered  = "recovered"
	newsFailed     = "failed"
	newsWaiting    = "waiting"
	newsRolledBack = "rolled back"
	newsDeleted    = "deleted"
)

// addWebhook returns nil if there is no file. The file is read for each post, so that a mounted Secret can change.
func addWebhook(mgr manager.Manager, urlFile string) (*notify.Poster, error) {
	if urlFile == "" {
		return nil, nil
	}
	address := func() (string, error) {
		text, err := os.ReadFile(urlFile)
		if err != nil {
			return "", fmt.Errorf("reading the URL for notifications: %w", err)
		}
		url := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
		if err := notify.CheckAddress(url); err != nil {
			return "", fmt.Errorf("what %s holds is %w", urlFile, err)
		}
		return url, nil
	}
	log := mgr.GetLogger().WithValues("receiver", "notifications")
	if _, err := address(); err != nil { // releases matter more than news of them
		log.Error(err, "No notification can be sent until this is mended")
	}
	poster := notify.NewPoster(address, log)
	return poster, mgr.Add(everywhere(poster.Start))
}

// notify tells the webhook of an outcome, if that is news. The note is written first: a crash may lose a message, but repeats none.
func (p *Pass) notify(ctx context.Context, outcome *intent.Outcome) error {
	if p.loop.webhook == nil {
		return nil
	}
	told, noted := p.Object.GetAnnotations()[notifiedAnnotation]
	memory := &p.state.status
	memory.foundReady = memory.foundReady && !slices.ContainsFunc(outcome.Events, isCommit)
	if !noted && outcome.Condition == intent.Ready && memory.foundReady {
		return nil // it was so before there were notifications
	}
	if head := outcome.History.Head(); outcome.Plan != nil && head != nil && head.Journal != nil && slices.ContainsFunc(outcome.Events, isRollback) {
		p.post(newsFailed, &intent.Outcome{Verdict: *intent.NewStalled(intent.ReasonRolledBack, rules.DescribeRollback(head))}) // the status goes straight on to the plan
	}
	note, kind := newsOf(outcome, told, p.Object.GetGeneration())
	if note == told {
		return nil
	}
	if err := p.annotate(ctx, notifiedAnnotation, &note); err != nil || kind == "" {
		return err
	}
	p.post(kind, outcome)
	return nil
}

func isRollback(event intent.Event) bool { return event.Reason == intent.ReasonRolledBack }

func isCommit(event intent.Event) bool {
	return event.Reason == intent.ReasonInstalled || event.Reason == intent.ReasonUpgraded
}

// newsOf returns the note that follows told, and the kind of news that it is, if any.
func newsOf(outcome *intent.Outcome, told string, generation int64) (note, kind string) {
	deployed, amiss, _ := strings.Cut(cmp.Or(told, "0"), " ")
	revision := 0
	if head := outcome.History.Head(); head != nil {
		revision = head.Number
	}
	switch {
	case outcome.Reason == intent.ReasonRollbackRefused: // whoever asked has been told, and the release is as it was
		return told, ""
	case outcome.Reason == intent.ReasonRolledBack && outcome.Hold.Revision > 0:
		return fmt.Sprint(deployed, " ", newsRolledBack, " ", revision), newsRolledBack
	case outcome.Condition == intent.Stalled:
		return fmt.Sprint(deployed, " ", newsFailed, " ", outcome.Reason, " ", revision, " ", generation), newsFailed
	case outcome.Plan != nil:
		return fmt.Sprint(deployed, " ", newsWaiting, " ", outcome.Reason, " ", outcome.Plan.Digest), newsWaiting
	case outcome.Condition != intent.Ready:
		return told, ""
	case strings.HasPrefix(amiss, newsFailed):
		kind = newsRecovered
	case deployed != strconv.Itoa(revision):
		kind = newsDeployed
	}
	return strconv.Itoa(revision), kind
}

// notifyOfEnd tells of a deletion that has ended. The finalizer has gone, so it comes only once.
func (p *Pass) notifyOfEnd(outcome *intent.Outcome) {
	if p.loop.webhook != nil {
		p.post(newsDeleted, outcome)
	}
}

// news is what is posted. Slack and Mattermost show Text, and ignore the rest.
type news struct {
	Text    string      `json:"text"`
	Release releaseNews `json:"windvane"`
}

type releaseNews struct {
	Event     string              `json:"event"`
	Kind      string              `json:"kind"`
	Namespace string              `json:"namespace,omitempty"`
	Name      string              `json:"name"`
	Reason    string              `json:"reason"`
	Message   string              `json:"message"`
	Plan      *intent.PlanSummary `json:"plan,omitempty"`
}

// inert keeps a message inside its block of code. Both chats read <...> as a mention or a link even there, and escape it differently.
var inert = strings.NewReplacer("`", "'", "<", "‹", ">", "›")

func (p *Pass) post(event string, outcome *intent.Outcome) {
	about := releaseNews{
		Event: event, Kind: p.loop.front.Kind().Kind, Namespace: p.Object.GetNamespace(), Name: p.Object.GetName(), Reason: outcome.Reason, Message: outcome.Message,
	}
	if outcome.Plan != nil {
		about.Plan = &outcome.Plan.PlanSummary
	}
	name := strings.TrimPrefix(about.Namespace+"/"+about.Name, "/")
	p.loop.webhook.Post(news{Release: about, Text: fmt.Sprintf("%s `%s`: %s\n```\n%s\n```", about.Kind, name, event, inert.Replace(about.Message))})
}

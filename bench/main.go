// Command bench installs and upgrades many releases of one chart with Windvane and with its peers, and
// prints what each needed. It reads /proc, so it runs on Linux only.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

// peerWorkers is how many releases a peer works on at once. Windvane keeps its defaults.
const peerWorkers = 10

// role says how a contender's figures are compared.
type role int

const (
	subject role = iota
	peer
	floor
)

// contender is one way of getting releases onto a cluster.
type contender struct {
	name string
	role role
	// run measures it on a new sandbox.
	run func(context.Context, *trial) error
}

type settings struct {
	windvane, flux, operatorSDK, plugins string
	only                                 string
	chart, values, upgradeValues         string
	filler, rounds                       int
	extent
	timeout time.Duration
}

func main() {
	var s settings
	flag.StringVar(&s.windvane, "windvane", "bin/windvane", "`path` of the windvane binary")
	flag.StringVar(&s.flux, "flux", "", "`path` of Flux's helm-controller")
	flag.StringVar(&s.operatorSDK, "operator-sdk", "", "`path` of operator-sdk's helm-operator")
	flag.StringVar(&s.plugins, "plugins", "", "`path` of helm-operator-plugins")
	flag.StringVar(&s.only, "contenders", "", "`names` to run, with commas (default: windvane, the given peers or else helm3 and helm4, floor)")
	flag.StringVar(&s.chart, "chart", "bench/chart", "`directory` of the chart")
	flag.StringVar(&s.values, "values", "{replicaCount: 0}", "values to install with, as `YAML`")
	flag.StringVar(&s.upgradeValues, "upgrade-values", "{podAnnotations: {bench: upgraded}}", "top-level values that the upgrade replaces, as `YAML`")
	flag.IntVar(&s.releases, "releases", 100, "number of releases")
	flag.IntVar(&s.filler, "large-values", 0, "`KiB` of generated values to add, under the key settings")
	flag.IntVar(&s.secrets, "secrets", 0, "number of unrelated Secrets, of 4 KiB each, to create first")
	flag.IntVar(&s.shards, "shards", 1, "number of controllers that share the releases by label")
	flag.IntVar(&s.clusters, "clusters", 0, "number of remote clusters to spread Release objects over, beside one that is dead")
	flag.BoolVar(&s.restart, "restart", true, "count a restarted controller's requests")
	flag.DurationVar(&s.idle, "idle", 0, "how long after that to count an idle controller's requests")
	flag.BoolVar(&s.operations, "operations", false, "also time single changes, drift repair, diff, doctor, status and uninstall")
	flag.BoolVar(&s.fleet, "fleet", false, "also time status -A, and diff of a directory of up to 100 Releases")
	flag.IntVar(&s.rounds, "rounds", 3, "runs of each contender to take the median of")
	flag.DurationVar(&s.timeout, "timeout", 15*time.Minute, "limit for one run of one contender")
	flag.Parse()
	sandbox.Main(s.run)
}

func (s settings) run(ctx context.Context) error {
	if s.releases < 1 || s.rounds < 1 || s.shards < 1 {
		return errors.New("-releases, -rounds and -shards must be at least 1")
	}
	if s.clusters > 0 && (s.only != "windvane" || s.operations || s.fleet) {
		return errors.New("-clusters needs -contenders windvane, and goes with neither -operations nor -fleet")
	}
	contenders, err := s.contenders()
	if err != nil {
		return err
	}
	work, err := newWorkload(s)
	if err != nil {
		return err
	}
	defer work.repository.Close()

	// Contenders take turns, so that a change in the machine's load hits them alike.
	results := map[string][]result{}
	var failures error
	for round := range s.rounds {
		for _, c := range contenders {
			r, err := runTrial(ctx, c, work, s.timeout)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			fmt.Fprintf(os.Stderr, "round %d of %d, %s: %s\n", round+1, s.rounds, c.name, r)
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s, left out of round %d: %w", c.name, round+1, err))
				continue
			}
			results[c.name] = append(results[c.name], r)
		}
	}
	fmt.Printf("\nChart: %s. Releases: %d. Median of %d.\n\n", work.chart.Name, s.releases, s.rounds)
	return errors.Join(report(os.Stdout, contenders, results), failures)
}

// contenders returns those that the settings ask for.
func (s settings) contenders() ([]contender, error) {
	known := []contender{
		{"windvane", subject, windvaneOperator(s.windvane).run},
		{"windvane-watches", subject, watchesOperator(s.windvane).run},
		{"windvane-flux", subject, fluxOperator(s.windvane, sandbox.ControllerArgs("--flux")...).run},
		{"windvane-library", subject, libraryOperator().run},
		{"windvane-deploy", subject, commandLine{binary: s.windvane}.run},
		{"windvane-helm", subject, commandLine{binary: s.windvane + "-helm", isHelm: true}.run},
		{"helm3", peer, commandLine{binary: "helm3", isHelm: true}.run},
		{"helm4", peer, commandLine{binary: "helm4", isHelm: true}.run},
		{"floor", floor, runFloor},
	}
	peers := []string{"helm3", "helm4"}
	if given := s.peerOperators(); len(given) > 0 {
		known, peers = append(known, given...), names(given)
	}
	wanted := slices.Concat([]string{"windvane"}, peers, []string{"floor"})
	if s.only != "" {
		wanted = strings.Split(s.only, ",")
	}
	var chosen []contender
	for _, name := range wanted {
		i := slices.Index(names(known), name)
		if i < 0 {
			return nil, fmt.Errorf("-contenders: %q is not one of %s, and a peer operator needs its path", name, strings.Join(names(known), ", "))
		}
		chosen = append(chosen, known[i])
	}
	return chosen, nil
}

func (s settings) peerOperators() []contender {
	var peers []contender
	add := func(name string, o operator) {
		if o.binary != "" {
			peers = append(peers, contender{name, peer, o.run})
		}
	}
	workers := fmt.Sprint("--max-concurrent-reconciles=", peerWorkers)
	// Flux limits its own rate where the API server has no priority and fairness, as the sandbox's has not.
	add("flux", fluxOperator(s.flux, "--metrics-addr=0", "--health-addr=0", "--kube-api-qps=10000", "--kube-api-burst=10000",
		fmt.Sprint("--concurrent=", peerWorkers)))
	add("operator-sdk", watchesOperator(s.operatorSDK, workers))
	add("plugins", watchesOperator(s.plugins, workers))
	return peers
}

func names(contenders []contender) []string {
	var all []string
	for _, c := range contenders {
		all = append(all, c.name)
	}
	return all
}

package command

import (
	"cmp"
	"fmt"
	"os"
)

// CIJob returns the URL of the CI job that runs this command, or "".
func CIJob() string {
	job := cmp.Or(os.Getenv("CI_JOB_URL"), os.Getenv("BUILD_URL"), os.Getenv("BUILDKITE_BUILD_URL"), os.Getenv("CIRCLE_BUILD_URL"))
	if run := os.Getenv("GITHUB_RUN_ID"); run != "" {
		job = os.Getenv("GITHUB_SERVER_URL") + "/" + os.Getenv("GITHUB_REPOSITORY") + "/actions/runs/" + run
	}
	return fmt.Sprintf("%.200s", job)
}

// describeSelf says who runs this command, so that those who wait can find it.
// It never quotes the arguments, which may hold secrets.
func describeSelf() string {
	if job := CIJob(); job != "" {
		return "windvane in " + job
	}
	host, err := os.Hostname()
	if err != nil {
		host = "an unknown host"
	}
	if user := cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME")); user != "" {
		host = user + "@" + host
	}
	return fmt.Sprintf("windvane (%.200s, process %d)", host, os.Getpid())
}

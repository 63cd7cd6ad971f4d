// Package chaos runs two real replicas over 30 releases while it kills and freezes them, edits specs, runs
// the Helm CLI and takes the API server away, all at random. It takes minutes, so it runs only with -kills.
//
// The seed fixes the sequence of blows. Where each one lands also depends on timing.
package chaos

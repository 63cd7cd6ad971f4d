package node

import (
	"fmt"
	"strconv"
	"time"
)

// A chart directs its own Pods with these.
const (
	// RunForAnnotation is how long a Pod runs before it finishes or becomes Ready, such as "10s".
	RunForAnnotation = "sandbox.windvane.dev/run-for"
	// ExitCodeAnnotation is what a Pod exits with. Unless it is 0, a long-running Pod crash-loops.
	ExitCodeAnnotation = "sandbox.windvane.dev/exit-code"
	// ExitReasonAnnotation is the reason that goes with a failure, such as "OOMKilled".
	ExitReasonAnnotation = "sandbox.windvane.dev/exit-reason"
	// ProbeFailsAnnotation keeps a Pod from being Ready, with this error from its readiness probe.
	ProbeFailsAnnotation = "sandbox.windvane.dev/probe-fails"
	// CheckReferencesAnnotation, if "true", makes a Pod wait for the Secrets and ConfigMaps that it uses. Others do not,
	// since many are written by a hook or a server, and none of those runs.
	CheckReferencesAnnotation = "sandbox.windvane.dev/check-references"
	// MissingTag is the tag of an image that cannot be pulled.
	MissingTag = "missing"
)

// behaviour is what a Pod does once it has started.
type behaviour struct {
	held       bool
	runFor     time.Duration
	exitCode   int32
	exitReason string
	probeError string
}

func annotatedBehaviour(annotations map[string]string) (behaviour, error) {
	b := behaviour{exitReason: annotations[ExitReasonAnnotation], probeError: annotations[ProbeFailsAnnotation]}
	b.held = b.probeError != ""
	if text, ok := annotations[RunForAnnotation]; ok {
		runFor, err := time.ParseDuration(text)
		if err != nil {
			return b, fmt.Errorf("annotation %s: %w", RunForAnnotation, err)
		}
		b.runFor = runFor
	}
	if text, ok := annotations[ExitCodeAnnotation]; ok {
		exitCode, err := strconv.ParseUint(text, 10, 8)
		if err != nil {
			return b, fmt.Errorf("annotation %s: %w", ExitCodeAnnotation, err)
		}
		b.exitCode = int32(exitCode)
	}
	return b, nil
}

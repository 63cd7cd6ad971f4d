package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"
)

const (
	quietPeriod = 2 * time.Second
	// busyShare is how much of a processor a quiet contender may use.
	busyShare = 0.25
	// longestSettling ends the wait for a contender that never falls quiet.
	longestSettling = 45 * time.Second
)

// auditLog is the path of the API server's log of the contender's requests. Counting from it
// keeps a proxy out of the timed path.
type auditLog string

type traffic struct{ requests, writes int }

func (l auditLog) read() (traffic, error) {
	var t traffic
	log, err := os.ReadFile(string(l))
	if err != nil {
		return t, err
	}
	for line := range bytes.Lines(log) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // still being written
		}
		var event struct{ Verb string }
		if err := json.Unmarshal(line, &event); err != nil {
			return t, fmt.Errorf("reading the audit log: %w", err)
		}
		t.requests++
		switch event.Verb {
		case "get", "list", "watch":
		default:
			t.writes++
		}
	}
	return t, nil
}

// size is cheap enough to ask for while something is timed.
func (l auditLog) size() (int64, error) {
	info, err := os.Stat(string(l))
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// whenQuiet reads the log once it has stopped growing, and the contender has stopped computing.
func (l auditLog) whenQuiet(ctx context.Context, cpu cpuFunc) (traffic, error) {
	start, size, used := time.Now(), int64(-1), 0.0
	for active := start; time.Since(active) < quietPeriod && time.Since(start) < longestSettling; {
		sizeNow, sizeErr := l.size()
		usedNow, cpuErr := cpu()
		if sizeNow != size || usedNow-used > busyShare*sampleInterval.Seconds() {
			active = time.Now()
		}
		size, used = sizeNow, usedNow
		if err := cmp.Or(sizeErr, cpuErr, pause(ctx, sampleInterval)); err != nil {
			return traffic{}, err
		}
	}
	return l.read()
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/windvane-dev/windvane/internal/engine/intent"
)

const (
	// RollbackAnnotation asks for a rollback; see FormatRollback.
	RollbackAnnotation = annotationPrefix + "rollback"
	// HeldAnnotation notes that the release stays at a rollback; see FormatHold.
	HeldAnnotation = annotationPrefix + "held"
)

var (
	rollbackPattern = regexp.MustCompile(`^([1-9]\d{0,8}) from ([1-9]\d{0,8})( across migrations)?$`)
	holdPattern     = regexp.MustCompile(`^([1-9]\d{0,8}) as ([1-9]\d{0,8}) ?([\w-]*)$`)
)

// FormatRollback returns a request as its annotation holds it: "3 from 5", and then perhaps " across migrations" and " by WHO".
func FormatRollback(request intent.RollbackRequest) string {
	text := fmt.Sprintf("%d from %d", request.To, request.From)
	if request.AcrossMigrations {
		text += " across migrations"
	}
	return SignedBy(text, request.By)
}

// ParseRollback reads what FormatRollback has written.
func ParseRollback(text string) (request intent.RollbackRequest, _ error) {
	text, request.By = cutSignature(text)
	match := rollbackPattern.FindStringSubmatch(text)
	if match == nil {
		return request, errors.New(`it must be like "3 from 5": the revision to go back to, and the highest one now`)
	}
	request.To, _ = strconv.Atoi(match[1])
	request.From, _ = strconv.Atoi(match[2])
	request.AcrossMigrations = match[3] != ""
	return request, nil
}

// FormatHold returns a hold as its annotation holds it: "3 as 6", and then perhaps the inputs' digest and " by WHO".
func FormatHold(hold intent.Hold) string {
	return SignedBy(strings.TrimSpace(fmt.Sprintf("%d as %d %s", hold.Restores, hold.Revision, hold.Inputs)), hold.By)
}

func parseHold(text string) (hold intent.Hold, _ error) {
	text, hold.By = cutSignature(text)
	match := holdPattern.FindStringSubmatch(text)
	if match == nil {
		return hold, errors.New("it is not as Windvane wrote it")
	}
	hold.Restores, _ = strconv.Atoi(match[1])
	hold.Revision, _ = strconv.Atoi(match[2])
	hold.Inputs = match[3]
	return hold, nil
}

func (p *Pass) readRollback() {
	if request, ok := Annotation(p, RollbackAnnotation, ParseRollback); ok {
		request.By = cmp.Or(request.By, writerOf(p.Object, RollbackAnnotation))
		p.Desired.Rollback = request
	}
	p.Desired.Hold, _ = Annotation(p, HeldAnnotation, parseHold)
}

// noteRollback brings the annotations up to date with an outcome whose status has been written.
func (p *Pass) noteRollback(ctx context.Context, outcome *intent.Outcome) error {
	if hold := outcome.Hold; outcome.Observed && FormatHold(hold) != FormatHold(p.Desired.Hold) {
		var note *string
		if hold.Revision > 0 {
			note = new(FormatHold(hold))
		}
		if err := p.annotate(ctx, HeldAnnotation, note); err != nil {
			return err
		}
	}
	// The request goes once the status says what has come of it, for which its sender waits.
	// Left there, it would apply again if the records were lost and its number came back.
	request, head := p.Desired.Rollback, outcome.History.Head()
	if request.To == 0 || head == nil || head.Number <= request.From || (outcome.Condition == intent.Working && !saysPlanWaits(p.Object)) {
		return nil
	}
	return p.RemoveAnnotation(ctx, RollbackAnnotation)
}

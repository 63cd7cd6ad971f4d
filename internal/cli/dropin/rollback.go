package dropin

import (
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/windvane-dev/windvane/internal/cli"
	"github.com/windvane-dev/windvane/internal/record"
)

func newRollback() operation {
	rollback := cli.NewRollback()
	return operation{own: rollback.Embedded, run: func(c *call) error { return c.rollback(rollback) }}
}

func (c *call) rollback(rollback *cli.Rollback) (err error) {
	asked := 0
	if len(c.args) > 1 {
		if asked, err = strconv.Atoi(c.args[1]); err != nil {
			return fmt.Errorf("could not convert revision to a number: %w", err)
		}
	}
	if length := utf8.RuneCountInString(text(c.cmd, "description")); length > action.MaxDescriptionLength {
		return fmt.Errorf("description must be %d characters or less, got %d", action.MaxDescriptionLength, length)
	}
	if err := errors.Join(c.checkServerSide(), rollback.Flags().Set("across-migrations", "true")); err != nil {
		return err
	}
	err = rollback.Run(c.cmd.Context(), c.args[0], c.isClientSide(), func(history record.History) (int, error) { return rollbackTarget(history, asked) })
	if err == nil {
		c.say("Rollback was a success! Happy Helming!")
	}
	return err
}

// rollbackTarget takes 0 for the revision before the highest, as Helm does, unless the highest is a rollback to carry on.
func rollbackTarget(history record.History, asked int) (int, error) {
	switch head := history.Head(); {
	case head == nil:
		return 0, driver.ErrReleaseNotFound
	case asked == 0 && head.Unfinished() && head.Journal.Action == record.Rollback:
		return 0, nil
	case asked == 0:
		asked = head.Number - 1
	}
	if history.Numbered(asked) == nil {
		return 0, fmt.Errorf("release has no %d version", asked)
	}
	return asked, nil
}

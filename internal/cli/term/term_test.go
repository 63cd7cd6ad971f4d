package term

import (
	"os/exec"
	"testing"
)

func TestAQuotedWordReachesAProgramAsItIs(t *testing.T) {
	for _, word := range []string{"prod", "", "my context", "it's", "$HOME;*", "arn:aws:eks/a@b"} {
		got, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '[%s]' "+Quote(word)).Output()
		if err != nil || string(got) != "["+word+"]" {
			t.Errorf("%s gave %s, %v", Quote(word), got, err)
		}
	}
}

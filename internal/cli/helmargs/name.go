package helmargs

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// GenerateName names a release as --generate-name does: for its chart's reference, and the time.
func GenerateName(chart string) string {
	stem, _, _ := strings.Cut(filepath.Base(chart), ".")
	stem, _, _ = strings.Cut(strings.ReplaceAll(stem, "@", ":"), ":")
	return cmp.Or(stem, "chart") + "-" + strconv.FormatInt(time.Now().Unix(), 10)
}

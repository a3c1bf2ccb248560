// Package version tells which build a binary is.
package version

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// release is set by make release.
var release string

// String returns the release or the module's version, the commit if it is known, the Go version and the platform.
func String() string {
	name, commit := cmp.Or(release, "unknown"), ""
	if info, ok := debug.ReadBuildInfo(); ok {
		name = cmp.Or(release, info.Main.Version, name)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				commit = fmt.Sprintf("commit %.12s, ", setting.Value)
			}
		}
	}
	return fmt.Sprintf("%s (%s%s, %s/%s)", name, commit, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

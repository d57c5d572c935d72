// Package version tells which build of fedset is running.
package version

import "runtime/debug"

// Version is the release. A release build sets it with
// -ldflags "-X github.com/fedset/fedset/internal/version.Version=v1.2.3".
var Version string

// String returns Version, else the module version that Go recorded in the
// binary, else "devel".
func String() string {
	if Version != "" {
		return Version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

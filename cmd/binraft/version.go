package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker: -ldflags "-X main.version=1.2.3".
var version string

type versionInfo struct {
	Version string `json:"version"`
	// Commit is empty for a build outside a Git clone. Modified tells that the tree differed from it.
	Commit   string `json:"commit"`
	Modified bool   `json:"modified"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func buildVersion() versionInfo {
	info := versionInfo{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok {
		info.Version = cmp.Or(version, build.Main.Version)
		for _, setting := range build.Settings {
			switch setting.Key {
			case "vcs.revision":
				info.Commit = setting.Value
			case "vcs.modified":
				info.Modified = setting.Value == "true"
			}
		}
	}
	info.Version = cmp.Or(info.Version, "(devel)")
	return info
}

func (v versionInfo) String() string {
	commit := cmp.Or(v.Commit, "unknown")
	if v.Modified {
		commit += " (modified)"
	}
	return "binraft " + v.Version + " commit " + commit + " " + v.Go + " " + v.Platform
}

func versionCommand(c *cli) *cobra.Command {
	return localCommand(c, command("version", "Print the version and commit of this binary", "binraft version"),
		func([]string) (versionInfo, error) { return buildVersion(), nil }, func(p *page, v versionInfo) { p.row(v.String()) })
}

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
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func buildVersion() versionInfo {
	info := versionInfo{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok {
		info.Version = cmp.Or(version, build.Main.Version)
	}
	info.Version = cmp.Or(info.Version, "(devel)")
	return info
}

func versionCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this binary",
		Example: "  binraft version",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return output(c, cmd, buildVersion(), func(p *page, v versionInfo) {
				p.row("binraft " + v.Version + " " + v.Go + " " + v.Platform)
			})
		},
	}
}

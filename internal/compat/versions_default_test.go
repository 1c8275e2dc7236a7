//go:build !compat

package compat

import "binraft/internal/testbed"

func versions() []string { return []string{testbed.MySQL84} }

//go:build !compat

package compat

import "binraft/internal/test/testbed"

func versions() []string { return []string{testbed.MySQL84} }

// Package upgrade tests that the real binary opens what each earlier version has saved.
//
// Each folder of testdata is one version's cluster, archive and jobs. None is ever changed.
// `make upgrade-fixture NAME=v2` adds one.
package upgrade

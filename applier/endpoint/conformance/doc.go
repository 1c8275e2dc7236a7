// Package conformance holds every reader, writer and checkpoint store to the contracts of package endpoint.
// Its tests are one suite, and ends_test.go registers each system that it runs against.
package conformance

// Package e2e tests the binraft binary as its users run it: between real MySQL
// servers, and through its three ports and its command line alone.
package e2e

// Package autofailover tests how a cluster looks after its instances and replaces
// a dead source, with the real binary, real MySQL and the manual's grants.
package autofailover

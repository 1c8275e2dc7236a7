// Package regions tests two-way sync and the cold start from a mirror, with the real binary.
package regions

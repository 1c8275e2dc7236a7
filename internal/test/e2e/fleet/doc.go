// Package fleet tests several channels in one cluster, and who may reach each.
package fleet

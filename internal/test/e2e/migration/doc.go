// Package migration tests jobs from MySQL to MySQL, with the real binary, and judges them by plain SQL.
package migration

// Package files tests jobs between MySQL and folders of CSV, JSON Lines or Parquet files, with the real binary.
package files

// Package kafka tests jobs that publish to Kafka. The tests with the tag compat need Java: they run Apache
// Kafka and stock consumers, and hold our messages against those of Canal, Debezium and Maxwell.
package kafka

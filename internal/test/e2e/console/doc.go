// Package console tests the web console in headless Chromium, against a real cluster.
package console

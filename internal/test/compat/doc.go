// Package compat tests binraft between real MySQL servers of each version, and
// under the binlog clients that users bring.
//
// Without a build tag the tests need only MySQL 8.4. The compat tag adds the
// other versions and the clients that need Node.js.
package compat

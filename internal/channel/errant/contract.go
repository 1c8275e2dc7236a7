// Package errant keeps the transactions that only a diverged instance has, as binlog files on a quorum's disks.
package errant

import (
	"context"
	"io"
	"net/http"

	"github.com/sirupsen/logrus"

	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// PeerPath is the route on the peer port that ServePeer answers.
const PeerPath = "/errant"

// Config is what a Store needs.
type Config struct {
	Group   *group.Group
	DataDir string
	Logger  *logrus.Entry
}

// Store is one member's folder of such files.
type Store struct{ config Config }

// New returns the store in a data directory.
func New(config Config) *Store { return &Store{config} }

// Save fetches exactly the given transactions from the server, and returns once a quorum has the file. The caller then lists it in the topology.
// The login is the syncer's, and holdings is all that the server has.
func (s *Store) Save(ctx context.Context, instance string, server client.Endpoint, holdings, errant gtid.Set) (state.ErrantFile, error) {
	panic("TODO")
}

// Run keeps the folder equal to the topology's list until ctx ends: it fetches what this member lacks, and deletes what is no longer listed.
func (s *Store) Run(ctx context.Context) {}

// OpenErrantFile serves the download of a listed file on any member. The file "" is the instance's latest.
func (s *Store) OpenErrantFile(ctx context.Context, instance, file string) (name string, size int64, content io.ReadCloser, err error) {
	panic("TODO")
}

// ServePeer answers another member.
func (s *Store) ServePeer(w http.ResponseWriter, r *http.Request) {}

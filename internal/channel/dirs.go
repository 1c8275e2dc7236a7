package channel

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	// folder, in a data directory, has one for each channel but the default one, named NAME.ID.
	folder = "channels"
	// DiscardedSuffix marks a directory that is being deleted.
	DiscardedSuffix = "~"
)

// Dir returns the directory of a channel other than the default one.
func Dir(dataDir, name, id string) string { return filepath.Join(dataDir, folder, name+"."+id) }

// NewID returns the ID of a new channel.
func NewID() string { return strings.ToLower(rand.Text()[:idChars]) }

const idChars = 8

// Stored is a channel's directory.
type Stored struct {
	Name, ID, Dir string
	Discarded     bool
}

// Dirs lists the channels that a data directory has beside the default one. It passes over what is not named as one, such as a copy that an operator keeps.
func Dirs(dataDir string) (all []Stored, err error) {
	entries, err := os.ReadDir(filepath.Join(dataDir, folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		name, discarded := strings.CutSuffix(entry.Name(), DiscardedSuffix)
		if id := strings.TrimPrefix(filepath.Ext(name), "."); len(id) == idChars {
			all = append(all, Stored{strings.TrimSuffix(name, "."+id), id, filepath.Join(dataDir, folder, entry.Name()), discarded})
		}
	}
	return all, err
}

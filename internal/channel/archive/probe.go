package archive

import (
	"crypto/rand"
	"os"
	"path/filepath"
)

// withProbe puts a new, empty file into a directory archive, for as long as check runs with its
// name. Other members can look for it with hasProbe. A bucket is the same for all, and is not checked.
func (a *Archive) withProbe(check func(probe string) error) error {
	d, isDirectory := a.store.(directory)
	if !isDirectory {
		return nil
	}
	probe := rand.Text()
	path := d.probePath(probe)
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = os.WriteFile(path, nil, 0o600)
	}
	if err != nil {
		return a.wrap(partialFolder, err)
	}
	defer os.Remove(path)
	return check(probe)
}

// hasProbe tells whether this member sees the file of another's withProbe.
func (a *Archive) hasProbe(probe string) bool {
	d, isDirectory := a.store.(directory)
	if !isDirectory {
		return false
	}
	_, err := os.Stat(d.probePath(probe))
	return err == nil
}

func (d directory) probePath(probe string) string {
	return filepath.Join(d.path, partialFolder, "probe-"+filepath.Base(probe))
}

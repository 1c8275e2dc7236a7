package statefile

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

// largestInside bounds what every save writes again. A larger document, such as the definitions
// of many tables, has a file of its own beside the state file, which is written when it changes.
const largestInside = 16 << 10

// digest names a document's file, which never changes.
type digest [sha256.Size]byte

func (d digest) path(state string) string { return fmt.Sprintf("%s.%x.doc", state, d[:8]) }

// moveOut writes the large documents to their own files. It comes before the state file that names them.
func (c *contents) moveOut(path string) error {
	for name, body := range c.documents {
		was, had := c.beside[name]
		delete(c.beside, name)
		if len(body) <= largestInside {
			continue
		}
		sum := digest(sha256.Sum256(body))
		if !had || was != sum {
			if err := replace(sum.path(path), path+".new", body); err != nil {
				return err
			}
		}
		c.beside[name] = sum
		delete(c.documents, name)
	}
	return nil
}

// moveIn reads the documents that have their own files.
func (c *contents) moveIn(path string) error {
	for name, sum := range c.beside {
		body, err := os.ReadFile(sum.path(path))
		if errors.Is(err, fs.ErrNotExist) || err == nil && sha256.Sum256(body) != sum {
			return fmt.Errorf("the state file %s needs %s, which is missing or %w", path, filepath.Base(sum.path(path)), errDamaged)
		} else if err != nil {
			return err
		}
		c.documents[name] = body
	}
	return nil
}

// sweep removes the files of documents that the state file no longer names. One that stays only takes room.
func (c *contents) sweep(path string) {
	named := map[string]bool{}
	for _, sum := range c.beside {
		named[filepath.Base(sum.path(path))] = true
	}
	own := regexp.MustCompile(`^` + regexp.QuoteMeta(filepath.Base(path)) + `\.[0-9a-f]{16}\.doc$`)
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if own.MatchString(entry.Name()) && !named[entry.Name()] {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

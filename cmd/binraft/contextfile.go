package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"binraft/internal/durable"
)

// contextFile is the content of contexts.json.
type contextFile struct {
	Current  string            `json:"current,omitempty"`
	Contexts map[string]target `json:"contexts"`
}

// contextsPath is "" for a user without a home. It follows os.UserConfigDir, which cannot be given the cli's variables.
func (c *cli) contextsPath() string {
	dir, home := c.getenv("XDG_CONFIG_HOME"), c.getenv("HOME")
	switch {
	case filepath.IsAbs(dir):
	case home == "":
		return ""
	case runtime.GOOS == "darwin":
		dir = filepath.Join(home, "Library", "Application Support")
	default:
		dir = filepath.Join(home, ".config")
	}
	return filepath.Join(dir, "binraft", "contexts.json")
}

func (c *cli) loadContexts() (stored contextFile, err error) {
	path := c.contextsPath()
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return stored, nil
	} else if err != nil {
		return stored, fmt.Errorf("reading the contexts: %w; mend that, or pass --admin-url", err)
	}
	// The parser's own error may quote part of a token.
	if json.Unmarshal(content, &stored) != nil {
		return stored, fmt.Errorf("%s is not the JSON that `binraft context set` writes: mend it, or delete it", path)
	}
	for name, t := range stored.Contexts {
		if t.AdminURL == "" {
			return stored, fmt.Errorf("the context %.80q in %s has no admin_url: give it one, or take it out", name, path)
		}
	}
	return stored, nil
}

func (f *contextFile) find(name string) (target, error) {
	t, found := f.Contexts[name]
	if !found {
		return t, fmt.Errorf("no context is named %.80q; `binraft context list` shows them", name)
	}
	return t, nil
}

func (c *cli) namedContext(name string) (target, error) {
	stored, err := c.loadContexts()
	if err != nil {
		return target{}, err
	}
	return stored.find(name)
}

// editContexts stores what edit leaves, and returns it.
func (c *cli) editContexts(edit func(*contextFile) error) (contextFile, error) {
	stored, err := c.loadContexts()
	path := c.contextsPath()
	if err != nil {
		return stored, err
	} else if path == "" {
		return stored, errors.New("contexts have no place to be kept: set HOME or XDG_CONFIG_HOME")
	}
	if stored.Contexts == nil {
		stored.Contexts = map[string]target{}
	}
	if err := edit(&stored); err != nil {
		return stored, err
	}
	if err := stored.write(path); err != nil {
		return stored, fmt.Errorf("writing the contexts: %w", err)
	}
	return stored, nil
}

func (f *contextFile) write(path string) error {
	if err := durable.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), "contexts-*.tmp") // mode 0600, as it holds tokens
	if err != nil {
		return err
	}
	return durable.Replace(path, temporary, func() error { return writeJSON(temporary, f, "  ") })
}

package child

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ChannelsFolder is under --job-dir, and has a folder for the jobs of each channel but the default one.
const ChannelsFolder = "@channels"

// CheckFiles refuses a path that is not below dir, or from which a job could reach a symbolic link or a special file.
// A job makes neither, so the answer holds for as long as others leave dir alone.
func CheckFiles(dir string, paths []string) error {
	for _, path := range paths {
		if err := checkFile(dir, path); err != nil {
			return fmt.Errorf("the job may not use %.200q: %w", path, err)
		}
	}
	return nil
}

func checkFile(dir, path string) error {
	if dir == "" {
		return errors.New("the member was started without --job-dir, so its jobs can have no files")
	}
	// If path were dir itself, PATH.lock would be outside.
	inside, err := filepath.Rel(dir, path)
	if err != nil || inside == "." || !filepath.IsLocal(inside) || path != filepath.Clean(path) {
		return fmt.Errorf("want a plain path below --job-dir, which is %s", dir)
	}
	if first, _, _ := strings.Cut(inside, string(filepath.Separator)); strings.EqualFold(first, ChannelsFolder) {
		return fmt.Errorf("%s has the files of other channels' jobs", ChannelsFolder)
	} else if err := checkSteps(dir, path); err != nil {
		return err
	}
	// A job also opens what is in a folder, and neighbours such as PATH.lock and a table's definition.
	stem, _, _ := strings.Cut(filepath.Base(path), ".")
	neighbours, err := os.ReadDir(filepath.Dir(path))
	if ignoreMissing(err) != nil {
		return err
	}
	for _, neighbour := range neighbours {
		start := filepath.Join(filepath.Dir(path), neighbour.Name())
		if start != path && !strings.HasPrefix(neighbour.Name(), stem+".") {
			continue
		}
		if err := filepath.WalkDir(start, func(name string, entry fs.DirEntry, err error) error {
			if err == nil {
				err = checkKind(name, entry.Type())
			}
			return ignoreMissing(err)
		}); err != nil {
			return err
		}
	}
	return nil
}

// checkSteps checks each step from dir down to path, as far as they exist.
func checkSteps(dir, path string) error {
	if len(path) <= len(dir) {
		return nil
	}
	if err := checkSteps(dir, filepath.Dir(path)); err != nil {
		return err
	}
	info, err := os.Lstat(path)
	if err != nil {
		return ignoreMissing(err)
	}
	return checkKind(path, info.Mode())
}

func checkKind(path string, mode fs.FileMode) error {
	if mode.IsRegular() || mode.IsDir() {
		return nil
	}
	return fmt.Errorf("%s is a symbolic link or a special file; use plain files and folders", path)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

package files

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"binraft/applier/model"
)

// listing is what a source's folder holds. Each entry is a table's file, plainly not data, or unreadable.
type listing struct {
	dir, format string
	// schema is that of the files whose names have none, and unqualified means that there are such.
	schema      string
	unqualified bool
	ignore      []string
	// paths has the files of each table, of which there must be one.
	paths map[model.Name][]string
	// unreadable has the files and subfolders that may hold rows, and that the reader cannot take.
	unreadable []string
}

// list reads a folder, or takes a single file whatever its extension. own are the files that the job itself writes.
func list(root, format string, options *options, own ...string) (*listing, error) {
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	l := &listing{dir: root, format: format, ignore: options.ignore, paths: map[model.Name][]string{}}
	if !info.IsDir() {
		l.dir = filepath.Dir(root)
	}
	if l.schema = cmp.Or(options.schema, filepath.Base(l.dir)); !info.IsDir() {
		stem, _ := splitFileName(filepath.Base(root))
		l.add(stem, filepath.Base(root))
		return l, nil
	}
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		file := entry.Name()
		if l.ignores(file) || slices.ContainsFunc(own, func(own string) bool { return isOwn(filepath.Join(root, file), own) }) {
			continue
		}
		if stem, format := splitFileName(file); format == l.format {
			l.add(stem, file)
		} else {
			l.unreadable = append(l.unreadable, file)
		}
	}
	l.unreadable = slices.DeleteFunc(l.unreadable, l.belongsToTable)
	if len(l.paths) == 0 {
		if err := l.checkComplete(func(model.Name) bool { return true }); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("%s has no file named TABLE.%s or SCHEMA.TABLE.%[2]s", root, format)
	}
	return l, nil
}

func (l *listing) add(stem, file string) {
	name := tableName(stem, l.schema)
	l.paths[name] = append(l.paths[name], filepath.Join(l.dir, file))
	l.unqualified = l.unqualified || !strings.Contains(stem, ".")
}

// isOwn recognizes a job's state file or reject file, and those that it keeps beside them.
func isOwn(file, own string) bool {
	file, _ = filepath.Abs(file) // which fails only without a working directory
	absolute, _ := filepath.Abs(own)
	return own != "" && (file == absolute || strings.HasPrefix(file, absolute+"."))
}

// ignores is true for a name that the URL ignores, or that is plainly not data: hidden, a lock, a marker, a checksum, a job file or prose.
func (l *listing) ignores(file string) bool {
	matches := func(name string, patterns ...string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := path.Match(pattern, name) // the options have checked it
			return matched || pattern == name
		})
	}
	if matches(file, l.ignore...) || matches(file, ".*", "~$*") {
		return true
	}
	_, format := splitFileName(file)
	return format == "" && matches(strings.ToLower(file), "_success", "_metadata", "_common_metadata", "_started_*", "_committed_*", "*_$folder$",
		"__macosx", "thumbs.db", "desktop.ini", "lost+found", "*.crc", "*.md5", "*.sha256", "md5sums", "sha256sums",
		"*.yaml", "*.yml", "*.md", "readme", "readme.txt", "license", "license.txt")
}

// belongsToTable recognizes a table's definition, or the same table in another format, as a job with several targets writes them.
func (l *listing) belongsToTable(file string) bool {
	stem, format := splitFileName(strings.TrimSuffix(file, sidecarSuffix))
	info, err := os.Stat(filepath.Join(l.dir, file))
	return err == nil && !info.IsDir() && format != "" && l.paths[tableName(stem, l.schema)] != nil
}

// checkComplete refuses any entry that may hold rows of a selected table and would not be read.
func (l *listing) checkComplete(selected func(model.Name) bool) error {
	const maxListed = 10
	var unread []string
	for _, entryName := range l.unreadable {
		if len(unread) > maxListed {
			break
		}
		if file := l.firstSelected(entryName, selected); file != "" {
			unread = append(unread, file)
		}
	}
	if len(unread) > maxListed {
		unread[maxListed] = "more"
	}
	if len(unread) > 0 {
		top, _, _ := strings.Cut(unread[0], string(filepath.Separator))
		return fmt.Errorf("%s holds %s, which the job would not read: a table is one file in the folder itself, named %s. "+
			"Rename, unpack or move each, or give it a source of its own; to pass one over, say ?ignore=%s in the URL",
			l.dir, strings.Join(unread, ", "), describeNames(l.format), top)
	}
	for name, paths := range l.paths {
		if meant, missed := l.nearMiss(name, selected); missed {
			return fmt.Errorf("%s is table %s of the schema %s, which the job does not select: rename it to %s, or say ?ignore=%s in the URL",
				paths[0], name.Table, name.Schema, fileName(meant, l.format), filepath.Base(paths[0]))
		}
	}
	return nil
}

// firstSelected returns the first file at or below an unreadable entry whose path may name a selected table, or "".
func (l *listing) firstSelected(entryName string, selected func(model.Name) bool) (found string) {
	// What cannot be listed counts as a file, and so does a link.
	_ = filepath.WalkDir(filepath.Join(l.dir, entryName), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && l.ignores(entry.Name()) {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		} else if err == nil && entry.IsDir() {
			return nil
		}
		path, _ = filepath.Rel(l.dir, path) // it lies below
		if !slices.ContainsFunc(l.possibleTables(path), selected) {
			return nil
		}
		found = path
		return fs.SkipAll
	})
	return found
}

// possibleTables takes each part of a path, up to any of its dots, for a table's name, and each folder for a schema's.
func (l *listing) possibleTables(path string) (names []model.Name) {
	schemas := []string{l.schema}
	for part := range strings.SplitSeq(path, string(filepath.Separator)) {
		for end := 1; end <= len(part); end++ {
			if end < len(part) && part[end] != '.' {
				continue
			}
			for _, schema := range schemas {
				names = append(names, tableName(part[:end], schema))
			}
		}
		schemas = append(schemas, part)
	}
	return names
}

// nearMiss finds the selected table that a file was meant to be, where a dot in its name or a capital has put it in another schema.
func (l *listing) nearMiss(name model.Name, selected func(model.Name) bool) (meant model.Name, missed bool) {
	if selected(name) {
		return meant, false
	}
	others := []model.Name{{Schema: strings.ToLower(name.Schema), Table: name.Table}}
	if l.unqualified && name.Schema != l.schema {
		others = append(others, model.Name{Schema: l.schema, Table: name.Schema + "." + name.Table})
	}
	for _, meant := range others {
		// A job that takes this table from any schema has left the file out on purpose.
		if selected(meant) && !selected(model.Name{Schema: meant.Schema + "\x00", Table: meant.Table}) {
			return meant, true
		}
	}
	return meant, false
}

package files

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	out := gzip.NewWriter(&packed)
	_, err := out.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, out.Close())
	return packed.String()
}

func zstded(t *testing.T, text string) string {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	return string(encoder.EncodeAll([]byte(text), nil))
}

func TestCompressedFiles(t *testing.T) {
	const text, want = "\uFEFFid,name\n1,\uFFFD\n2,b\n", "id|name / 1|\uFFFD / 2|b"
	for file, content := range map[string]string{
		"t.csv.gz": gzipped(t, text), "t.CSV.GZ": gzipped(t, text[:13]) + gzipped(t, text[13:]), "t.tsv.zst": zstded(t, text),
		"t.jsonl.zstd": zstded(t, "{\"id\":1,\"name\":\"\uFFFD\"}\n{\"id\":2,\"name\":\"b\"}\n"),
	} {
		f := newFolder(t, "")
		_, f.format = splitFileName(file)
		f.put(file, content)
		got, err := f.tryRead("", 1)
		require.NoError(t, err, file)
		require.Equal(t, want, got.String(), file)

		for _, damaged := range []string{content[:len(content)-1], content[:len(content)-9], text} {
			f.put(file, damaged)
			_, err = f.tryRead("", taskBytes)
			require.ErrorContains(t, err, file)
		}
	}
}

func TestCompressedFileKeepsItsDefinitionAndResumes(t *testing.T) {
	f := newFolder(t, formatCSV)
	f.put("s.t.csv.gz", gzipped(t, "\uFEFFa\n"+strings.Repeat("1\n", endpoint.PageRows)+"2\n"))
	f.put("s.t.csv.sql", "CREATE TABLE t (a INT)")
	got := f.read("")
	require.Equal(t, "int", got.types())
	r, err := OpenReader(f.settings(""))
	require.NoError(t, err)
	tasks, _, err := r.Split(t.Context(), got.table)
	require.NoError(t, err)
	var pages []endpoint.Page
	keep := func(page endpoint.Page) error {
		pages = append(pages, page)
		return nil
	}
	require.NoError(t, r.Read(t.Context(), got.table, tasks[0], keep))
	require.NoError(t, r.Read(t.Context(), got.table, pages[0].Rest, keep))
	require.Equal(t, []model.Row{rowOf("2")}, pages[2].Rows)
}

func TestFileThatWouldBeSkippedIsRefused(t *testing.T) {
	for _, file := range []string{"dt=1/a.csv", "a/part-0.csv", "old/deep/b.csv.gz", "b.txt", "b", "b.xlsx", "b.csv.zip", "a.csv.1", "b.csv.xz",
		"b.parquet", "b.csv.sql", "a.csv.SQL", "_b.dat", "sales.2024.csv", "S.b.csv", "s.b.json"} {
		f := newFolder(t, formatCSV)
		f.selects = func(name model.Name) bool { return name.Schema == "s" }
		f.put("a.csv", "n\n1\n")
		f.put(file, "n\n2\n")
		_, err := f.tryRead("schema=s", taskBytes)
		require.ErrorContains(t, err, file)
		top, _, _ := strings.Cut(file, "/")
		require.ErrorContains(t, err, "?ignore="+top)
		require.Equal(t, "n / 1", f.read("schema=s&ignore=x,"+top).String())
	}
}

func TestWhatIsNotDataIsPassedOver(t *testing.T) {
	f := newFolder(t, formatJSONL)
	for _, file := range []string{"_SUCCESS", ".a.jsonl.crc", "~$a.jsonl", ".git/config", "empty/_SUCCESS", "README.md", "job.yaml", "job.state", "job.state.lock",
		"job.rejects.jsonl", "job.rejects.jsonl.old", "a.csv", "a.csv.sql", "a.parquet", "unselected.xlsx"} {
		f.put(file, "not rows")
	}
	f.put("a.jsonl", `{"n":1}`)
	f.selects = func(name model.Name) bool { return !strings.Contains(name.String(), "unselected") }
	require.Equal(t, "n / 1", f.read("").String())
	r, err := OpenReader(f.settings(""))
	require.NoError(t, err)
	require.Len(t, r.paths, 1)
}

func TestLinksAndNamedFiles(t *testing.T) {
	elsewhere, f := newFolder(t, formatCSV), newFolder(t, formatCSV)
	elsewhere.put("rows.txt", "n\n1\n")
	link := func(to, name string) {
		require.NoError(t, os.Symlink(filepath.Join(elsewhere.dir, to), filepath.Join(f.dir, name)))
	}
	link("rows.txt", "a.csv")
	require.Equal(t, "n / 1", f.read("").String())
	for name, to := range map[string]string{"gone.csv": "absent", "more": "."} {
		link(to, name)
		_, err := f.tryRead("", taskBytes)
		require.ErrorContains(t, err, name)
		require.NoError(t, os.Remove(filepath.Join(f.dir, name)))
	}
	f.dir = filepath.Join(elsewhere.dir, "rows.txt")
	got := f.read("schema=s")
	require.Equal(t, "s.rows: n / 1", fmt.Sprint(got.table.Name, ": ", got))
}

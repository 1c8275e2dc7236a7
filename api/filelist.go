package api

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

// listFiles is a route that lists files. It writes them one by one, as all of them with their GTID sets
// can be larger than the member's memory.
func listFiles(list func(context.Context, types.FilePage) (iter.Seq[types.BinlogFile], error)) gin.HandlerFunc {
	return streamed(func(c *gin.Context) error {
		page, err := filePage(c)
		if err != nil {
			return err
		}
		files, err := list(c.Request.Context(), page)
		if err == nil {
			writeFiles(c, files)
		}
		return err
	})
}

func writeFiles(c *gin.Context, files iter.Seq[types.BinlogFile]) {
	c.Header("Content-Type", jsonContentType)
	out := bufio.NewWriter(c.Writer)
	_, _ = out.WriteString(successPrefix + "[") // a bufio.Writer keeps its error
	var separator []byte
	for file := range files {
		encoded, err := json.Marshal(file)
		if err == nil {
			_, err = out.Write(append(separator, encoded...))
		}
		if err != nil {
			return // the JSON stays unfinished, so that no client takes it for a shorter list
		}
		separator = []byte{','}
	}
	_, _ = out.WriteString("]}")
	_ = out.Flush()
}

func filePage(c *gin.Context) (page types.FilePage, err error) {
	var failures [4]error
	page.After, failures[0] = fileParameter(c, "after")
	page.Before, failures[1] = fileParameter(c, "before")
	page.Limit, failures[2] = countParameter(c, "limit", "files")
	page.Last, failures[3] = countParameter(c, "last", "files")
	if page.Limit > 0 && page.Last > 0 {
		return page, types.Invalid("give limit or last, not both")
	}
	return page, cmp.Or(failures[:]...)
}

// fileParameter returns the number in a file's name, or 0 if the parameter is not given.
func fileParameter(c *gin.Context, name string) (uint64, error) {
	text, given := c.GetQuery(name)
	if !given {
		return 0, nil
	}
	digits, named := strings.CutPrefix(text, "binraft-bin.")
	number, err := strconv.ParseUint(digits, 10, 64)
	if !named || err != nil || number == 0 {
		return 0, types.Invalid("%s is %s: want the name of a binlog file, such as binraft-bin.000042", name, quote(text))
	}
	return number, nil
}

func countParameter(c *gin.Context, name, things string) (int, error) {
	text, given := c.GetQuery(name)
	if !given {
		return 0, nil
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 {
		return 0, types.Invalid("%s is %s: want a number of %s, 1 or more", name, quote(text), things)
	}
	return count, nil
}

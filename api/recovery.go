package api

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
)

// recoveryRoutes find and export transactions. This member answers them all.
type recoveryRoutes struct {
	recovery       Recovery
	recordDownload func(*gin.Context)
	logger         logrus.FieldLogger
}

func addRecoveryRoutes(r gin.IRoutes, recovery Recovery, recordDownload func(*gin.Context), logger logrus.FieldLogger) {
	routes := recoveryRoutes{recovery, recordDownload, logger}
	r.GET("/binlog/archive", listFiles(recovery.ArchivedFiles))
	r.GET("/binlog/locate", route(routes.locate))
	r.GET("/binlog/export", route(routes.planExport))
	r.GET("/binlog/files/:name", streamed(routes.download))
}

// parameters returns the query, which may have each of the known parameters once.
// A misspelt bound would otherwise silently widen a range.
func parameters(c *gin.Context, known ...string) (map[string]string, error) {
	query, err := url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		return nil, types.Invalid("the query string is malformed: %v", err)
	}
	given := map[string]string{}
	for name, values := range query {
		if !slices.Contains(known, name) || len(values) > 1 {
			return nil, types.Invalid("the parameter %s is unknown or repeated; this route takes %s", quote(name), strings.Join(known, ", "))
		}
		given[name] = values[0]
	}
	return given, nil
}

// point returns what a parameter names, or nil if it is not given.
func point(given map[string]string, name string) (*types.Point, error) {
	text, found := given[name]
	if !found {
		return nil, nil
	}
	var p types.Point
	var err error
	switch name {
	case "gtid":
		p.GTID, err = gtid.ParseGTID(text)
	case "time":
		p.Time, err = types.ParseTime(text)
	case "after":
		p.After = &gtid.Set{}
		*p.After, err = gtid.Parse(text)
	default:
		p, err = types.ParsePoint(text)
	}
	if err != nil {
		return nil, types.Invalid("%s: %v", name, err)
	}
	return &p, nil
}

func (r recoveryRoutes) locate(c *gin.Context, _ noBody) (any, error) {
	given, err := parameters(c, "gtid", "time", "after", "position")
	if err != nil {
		return nil, err
	}
	if len(given) != 1 {
		return nil, types.Invalid("give exactly one of the parameters gtid, time, after (a GTID set) and position (FILE:POSITION)")
	}
	sought, err := point(given, slices.Collect(maps.Keys(given))[0])
	if err != nil {
		return nil, err
	}
	return r.recovery.Locate(c.Request.Context(), *sought)
}

func (r recoveryRoutes) planExport(c *gin.Context, _ noBody) (any, error) {
	given, err := parameters(c, "from", "after", "before")
	if err != nil {
		return nil, err
	}
	start := "from"
	if _, after := given["after"]; after {
		if _, both := given[start]; both {
			return nil, types.Invalid("give from or after, not both")
		}
		start = "after"
	}
	from, err := point(given, start)
	if err != nil {
		return nil, err
	}
	before, err := point(given, "before")
	if err != nil {
		return nil, err
	}
	return r.recovery.PlanExport(c.Request.Context(), from, before)
}

// download sends a binlog file as it is. A failure on the way leaves the body short of its Content-Length.
func (r recoveryRoutes) download(c *gin.Context) error {
	given, err := parameters(c, "from", "to")
	if err != nil {
		return err
	}
	offsets := map[string]uint64{}
	for name, text := range given {
		if offsets[name], err = strconv.ParseUint(text, 10, 64); err != nil {
			return types.Invalid("%s: want a position in the file", name)
		}
	}
	size, write, err := r.recovery.OpenFile(c.Request.Context(), pathName(c), offsets["from"], offsets["to"])
	if err != nil {
		return err
	}
	r.recordDownload(c)
	c.Header("Content-Type", "application/octet-stream")
	c.Header("Content-Length", strconv.FormatInt(size, 10))
	if err := write(c.Writer); err != nil {
		r.logger.WithError(err).Warn("a download broke off")
	}
	return nil
}

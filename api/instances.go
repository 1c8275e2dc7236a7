package api

import (
	"context"
	"io"
	"mime"
	"strconv"

	"github.com/gin-gonic/gin"
	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/address"
)

func checkInstanceName() gin.HandlerFunc { return checkPathName("instance", types.CheckMemberName) }

func addInstanceRoutes(r gin.IRoutes, leader *forwarder, instances Instances) {
	checkName := checkInstanceName()
	remove := func(ctx context.Context, name string, _ noBody) error { return instances.RemoveInstance(ctx, name) }
	r.GET("/instances", onLeader(leader, noArgs(instances.Instances)))
	r.PUT("/instances/:name", checkName, onLeader(leader, instances.SetInstance, checkInstance))
	r.DELETE("/instances/:name", checkName, onLeader(leader, noData(remove)))
	r.POST("/instances/:name/rejoin", checkName, onLeader(leader, instances.RejoinInstance))
	r.DELETE("/instances/:name/errant/:file", checkName, route(func(c *gin.Context, body noBody) (any, error) {
		name, file := pathName(c), c.Param("file")
		if err := checkErrantFileName(file); err != nil {
			return nil, err
		}
		return leader.do(c, sameRoute(c, body, func(ctx context.Context) (any, error) {
			return "", instances.DeleteErrantFile(ctx, name, file)
		}))
	}))
}

func checkInstance(req *types.InstanceRequest) error {
	if p := req.Priority; p != nil && (*p < 0 || *p > types.MaxPriority) {
		return types.Invalid(`field "priority": want 0 (never promoted) to %d`, types.MaxPriority)
	}
	return canonicalizeOptional("mysql_addr", &req.MySQLAddr, address.CanonicalAddr)
}

func checkErrantFileName(file string) error {
	const maxFileName = 255
	if len(file) > maxFileName || !address.IsPlainWord(file) {
		return types.Invalid("the file's name: want one of the instance's errant_files, as GET /instances lists them")
	}
	return nil
}

// addErrantFileRoutes adds the list and the download. A failure on the way leaves a download short of its Content-Length.
func addErrantFileRoutes(r gin.IRoutes, files ErrantFiles, recordDownload func(*gin.Context), logger logrus.FieldLogger) {
	r.GET("/errant", local(files.ErrantFiles))
	r.GET("/instances/:name/errant", checkInstanceName(), streamed(func(c *gin.Context) error {
		given, err := parameters(c, "file")
		if file, named := given["file"]; named {
			err = checkErrantFileName(file)
		}
		if err != nil {
			return err
		}
		name, size, content, err := files.OpenErrantFile(c.Request.Context(), pathName(c), given["file"])
		if err != nil {
			return err
		}
		defer content.Close()
		recordDownload(c)
		c.Header("Content-Type", "application/octet-stream")
		c.Header("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
		c.Header("Content-Length", strconv.FormatInt(size, 10))
		if _, err := io.Copy(c.Writer, content); err != nil {
			logger.WithError(err).Warn("a download broke off")
		}
		return nil
	}))
}

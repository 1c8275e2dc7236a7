package api

import (
	_ "embed"
	"net/http"

	"github.com/gin-gonic/gin"
)

//go:embed openapi.yaml
var openAPI string

func serveOpenAPI(c *gin.Context) { c.Data(http.StatusOK, "application/yaml", []byte(openAPI)) }

package api

import (
	"cmp"
	"embed"
	"mime"
	"net/http"
	"path"

	"github.com/gin-gonic/gin"

	"binraft/api/types"
)

//go:embed console
var consoleFiles embed.FS

// consolePolicy lets the page load and call nothing but this member. With no
// trusted type allowed, the browser refuses to parse any string as markup.
const consolePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// addConsole serves the console's files. They need no token: they hold no data, and the page itself asks for the token.
func addConsole(engine *gin.Engine) {
	engine.GET("/", serveConsoleFile)
	engine.GET("/console/:file", serveConsoleFile)
}

func serveConsoleFile(c *gin.Context) {
	name := cmp.Or(c.Param("file"), "index.html")
	content, err := consoleFiles.ReadFile("console/" + name)
	if err != nil {
		fail(c, types.NotFound("the console has no file %s", quote(name)))
		return
	}
	c.Header("Content-Security-Policy", consolePolicy)
	c.Header("X-Frame-Options", "DENY")
	c.Header("X-Content-Type-Options", "nosniff")
	c.Header("Referrer-Policy", "same-origin")
	// After an upgrade, a browser must not mix the files of two versions.
	c.Header("Cache-Control", "no-store")
	c.Data(http.StatusOK, mime.TypeByExtension(path.Ext(name)), content)
}

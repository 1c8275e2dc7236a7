package api

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyTheConsolesFilesNeedNoToken(t *testing.T) {
	handler := newMember(t, withToken("t")).Config.Handler
	get := func(path string) *httptest.ResponseRecorder {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		return reply
	}
	files, err := fs.Glob(consoleFiles, "console/*")
	require.NoError(t, err)
	for _, file := range append(files, "") {
		reply := get("/" + file)
		require.Equal(t, http.StatusOK, reply.Code, file)
		assert.Regexp(t, "^(text/(html|css|javascript)|image/svg)", reply.Header().Get("Content-Type"), file)
		assert.Regexp(t, "default-src 'none'.*frame-ancestors 'none'", reply.Header().Get("Content-Security-Policy"), file)
		assert.NotRegexp(t, "innerHTML|outerHTML|insertAdjacentHTML", reply.Body.String(), file)
	}
	assert.Equal(t, http.StatusNotFound, get("/console/absent.js").Code)
	assert.Equal(t, http.StatusNotFound, get("/console/..").Code)
	assert.Equal(t, http.StatusUnauthorized, get("/overview").Code)
}

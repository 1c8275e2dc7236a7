package client

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClientOfAnotherKindOfServer(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusNotFound, http.StatusFound} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "<html>")
		}))
		_, err := New(server.URL, "", nil).Members(t.Context())
		assert.ErrorContains(t, err, "is that a member's admin URL")
		server.Close()
	}
}

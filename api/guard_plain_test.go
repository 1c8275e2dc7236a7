package api

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"

	"binraft/api/types"
)

func TestPlainHTTPBeyondLoopbackNeedsTheSetting(t *testing.T) {
	const afar = "192.0.2.9:4000"
	for name, c := range map[string]struct {
		from, header                        string
		secure, allowed, upgrading, refused bool
	}{
		"from afar":                            {from: afar, refused: true},
		"from afar during the upgrade":         {from: afar, upgrading: true, refused: true},
		"from afar with the setting":           {from: afar, allowed: true},
		"from afar over TLS":                   {from: afar, secure: true},
		"from loopback":                        {from: "127.0.0.1:4000"},
		"from IPv6 loopback":                   {from: "[::1]:4000"},
		"forwarded during the upgrade":         {from: afar, header: forwardedHeader, upgrading: true},
		"a hold that moves during the upgrade": {from: afar, header: types.RoutineHeader, upgrading: true},
		"forwarded after the upgrade":          {from: afar, header: forwardedHeader, refused: true},
		"said to be from loopback":             {from: afar, header: "X-Forwarded-For", refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			logger := logrus.New()
			logger.SetOutput(io.Discard)
			options := Options{
				Token: "t", RequireTLS: !c.allowed, Upgrading: func() bool { return c.upgrading }, Logger: logger,
				Metrics: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}),
			}
			get := func(port http.Handler, path string) *httptest.ResponseRecorder {
				request, reply := httptest.NewRequest("GET", path, nil), httptest.NewRecorder()
				request.RemoteAddr, request.Header = c.from, http.Header{"Authorization": {"Bearer t"}, c.header: {"127.0.0.1"}}
				if c.secure {
					request.TLS = &tls.ConnectionState{}
				}
				port.ServeHTTP(reply, request)
				return reply
			}
			rest := New(options)
			assert.Equal(t, http.StatusOK, get(rest, "/healthz").Code)
			for _, reply := range []*httptest.ResponseRecorder{get(rest, "/"), get(rest, "/metrics"), get(NewMetricsPort(options), "/metrics")} {
				if c.refused {
					assert.Equal(t, http.StatusForbidden, reply.Code)
					assert.Contains(t, reply.Body.String(), "--allow-plain-http")
				} else {
					assert.Equal(t, http.StatusOK, reply.Code)
				}
			}
		})
	}
}

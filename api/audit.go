package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json/jsontext"

	"binraft/api/types"
	"binraft/internal/text"
)

const (
	// passedOnKey marks a call that another member or channel has answered, and so has recorded.
	passedOnKey = "passed on"
	bodyKey     = "body"
	// auditedChannelKey names the channel that a call on the whole cluster concerns.
	auditedChannelKey = "audited channel"
)

func addAuditRoutes(r gin.IRoutes, audit Audit) {
	r.GET("/audit", route(func(c *gin.Context, _ noBody) (types.Audit, error) {
		query, err := auditQuery(c)
		if err != nil {
			return types.Audit{}, err
		}
		return audit.Audit(c.Request.Context(), query)
	}))
}

func auditQuery(c *gin.Context) (query types.AuditQuery, err error) {
	const usualRecords, mostRecords = 100, 10_000
	given, err := parameters(c, "channel", "kind", "who", "since", "before", "limit")
	if err != nil {
		return query, err
	}
	caller := types.CallerOf(c.Request.Context())
	query = types.AuditQuery{Channel: cmp.Or(given["channel"], caller.Channel), Kind: given["kind"], Who: given["who"]}
	for name, into := range map[string]*time.Time{"since": &query.Since, "before": &query.Before} {
		if text, found := given[name]; found {
			if *into, err = types.ParseTime(text); err != nil {
				return query, types.Invalid("%s: %v", name, err)
			}
		}
	}
	query.Limit, err = countParameter(c, "limit", "records")
	switch query.Limit = cmp.Or(query.Limit, usualRecords); {
	case !caller.Reaches(query.Channel):
		return query, otherChannel(caller)
	case query.Kind != "" && !slices.Contains(types.AuditKinds(), query.Kind):
		return query, types.Invalid("kind: want one of %s", strings.Join(types.AuditKinds(), ", "))
	case query.Limit > mostRecords:
		return query, types.Invalid("limit: want at most %d, and page on with before", mostRecords)
	}
	return query, err
}

// origin is the address of the caller, also where another member makes the call. Only the root token can claim that.
func origin(c *gin.Context) string {
	if c.GetBool(fullTokenKey) {
		return cmp.Or(c.GetHeader(forwardedHeader), c.GetHeader(relayedHeader), c.Request.RemoteAddr)
	}
	return c.Request.RemoteAddr
}

func (g guard) auditRecord(c *gin.Context, kind, what string) types.AuditRecord {
	record := types.AuditRecord{Kind: kind, Channel: g.channel, Who: types.CallerOf(c.Request.Context()).Name, From: origin(c), What: what}
	if ruleOf(c.Request.Method, c.FullPath()).scope != ownChannel && g.channel == types.DefaultChannel && !strings.HasPrefix(c.FullPath(), "/users") {
		record.Channel = c.GetString(auditedChannelKey)
	}
	if record.From != c.Request.RemoteAddr {
		record.Via = c.Request.RemoteAddr
	}
	return record
}

// refuse records a refused token, and returns how long the reply is to wait.
func (g guard) refuse(c *gin.Context, err error) time.Duration {
	record := g.auditRecord(c, types.AuditRefusal, fmt.Sprintf("%.20s %.200s: %v", c.Request.Method, c.Request.URL.Path, err))
	record.Status = types.StatusOf(err)
	delay, _ := g.audit.Refuse(record)
	return delay
}

// auditChanges records a change on the member where it has run, or has failed.
func (g guard) auditChanges(c *gin.Context) {
	c.Next()
	status := c.Writer.Status()
	switch {
	case isRead(c.Request.Method), c.FullPath() == "", c.GetBool(passedOnKey), isRoutine(c), types.CallerOf(c.Request.Context()).Role == "":
	case status == http.StatusMisdirectedRequest, status == http.StatusForbidden && c.Value(bodyKey) == nil:
	default:
		record := g.auditRecord(c, types.AuditChange, c.Request.Method+" "+c.Request.URL.Path)
		// What was refused may be a misplaced password.
		if body, _ := c.Value(bodyKey).([]byte); status == http.StatusOK {
			record.What += describeBody(body)
		}
		record.Status = status
		g.audit.Record(record)
	}
}

// describeBody names the fields of a request, with the values that can hold neither a secret nor a row.
func describeBody(body []byte) (described string) {
	var fields map[string]json.RawMessage
	decoded, _ := text.Decode(body)
	_ = json.Unmarshal(decoded, &fields) // a body that the route has taken is an object, or empty
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value, lower := jsontext.Value(fields[name]), strings.ToLower(name)
		_ = value.Compact()
		if strings.Contains(lower, "password") || bytes.ContainsAny(value, "{@") {
			value = []byte("(not shown)")
		}
		described += fmt.Sprintf(" %.40s=%.200s", lower, value)
	}
	return described
}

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
	// auditedChannelKey names the channel that a call concerns, where the route does not.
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
	case query.Channel != "" && types.CheckChannelName(query.Channel) != nil:
		return query, types.Invalid("channel: %v", types.CheckChannelName(query.Channel))
	case query.Kind != "" && !slices.Contains(types.AuditKinds(), query.Kind):
		return query, types.Invalid("kind: want one of %s", strings.Join(types.AuditKinds(), ", "))
	case query.Limit > mostRecords:
		return query, types.Invalid("limit: want at most %d, and page on with before", mostRecords)
	}
	return query, err
}

// origin is the address of the caller, also where another member makes the call. Only the root token can claim that.
func origin(c *gin.Context) string {
	return cmp.Or(memberHeader(c, forwardedHeader), memberHeader(c, relayedHeader), c.Request.RemoteAddr)
}

func (g guard) auditRecord(c *gin.Context, kind, what string) types.AuditRecord {
	caller := types.CallerOf(c.Request.Context())
	record := types.AuditRecord{Kind: kind, Channel: g.channel, Who: caller.Name, From: origin(c), What: what}
	if !g.prefixed && g.rule(c).scope != ownChannel {
		record.Channel = cmp.Or(c.GetString(auditedChannelKey), caller.Channel)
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

// recordDownload is for a file that has been opened. By then the route has checked the query, which so has no stray secret.
func (g guard) recordDownload(c *gin.Context) {
	record := g.auditRecord(c, types.AuditDownload, c.Request.Method+" "+c.Request.URL.RequestURI())
	record.Status = http.StatusOK
	g.audit.Record(record)
}

// auditCall records a change, or a valid token that was not allowed its call, on the member that has decided the outcome.
func (g guard) auditCall(c *gin.Context) {
	c.Next()
	switch status := c.Writer.Status(); {
	case c.GetBool(passedOnKey), types.CallerOf(c.Request.Context()).Role == "": // identify records a token that is not valid
	case status == http.StatusForbidden && len(c.Errors) > 0:
		g.refuse(c, c.Errors.Last().Err)
	case isRead(c.Request.Method), c.FullPath() == "", isRoutine(c), status == http.StatusMisdirectedRequest:
	default:
		record := g.auditRecord(c, types.AuditChange, c.Request.Method+" "+c.Request.URL.Path)
		// What was refused may be a misplaced password.
		if body, _ := c.Value(bodyKey).([]byte); status == http.StatusOK {
			// A job file can have a secret under any key, as in the URL of a webhook.
			record.What += describeBody(body, c.FullPath() != "/jobs/:name")
		}
		record.Status = status
		g.audit.Record(record)
	}
}

// describeBody names the fields of a request, with the values that can hold neither a secret nor a row.
func describeBody(body []byte, withValues bool) (described string) {
	var fields map[string]json.RawMessage
	decoded, _ := text.Decode(body)
	_ = json.Unmarshal(decoded, &fields) // a body that the route has taken is an object, or empty
	for _, given := range slices.Sorted(maps.Keys(fields)) {
		// The decoder also takes "ſ" for "s", and escapes for any character. Format undoes those.
		name, value := strings.ToLower(strings.ToUpper(given)), jsontext.Value(fields[given])
		if !withValues || value.Format() != nil || strings.Contains(name, "password") || name == "ready_reason" || bytes.ContainsAny(value, "{@") {
			value = []byte("(not shown)")
		}
		described += fmt.Sprintf(" %.40s=%.200s", name, value)
	}
	return described
}

package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	goredis "github.com/redis/go-redis/v9"

	"binraft/applier/endpoint"
)

// fenceSuffix follows the checkpoint's key in that of a hash with a token for each target. No job's name has a #.
const fenceSuffix = "#writers"

// errFenced is retryable: the job's next claim tells a takeover from a key that was evicted.
var errFenced = errors.New("another runner has begun to write, or the key that tells so is gone")

// fence lets a connection write only while the token that it set is in place.
type fence struct{ key, field, token string }

// connectWriter connects, and shuts out the job's earlier writers of the target.
func connectWriter(ctx context.Context, settings endpoint.WriterSettings) (*conn, error) {
	c, err := connect(ctx, settings.URL)
	// A late delete from a cache that its application fills costs only a miss.
	if err != nil || settings.Claim == nil || settings.Options.Cache == "delete" {
		return c, err
	}
	f := &fence{key: storePrefix + settings.Job + fenceSuffix, field: fmt.Sprintf("%d.%d", settings.Target, settings.Shard), token: rand.Text()}
	err = c.do(ctx, func(session *goredis.Conn) error {
		if err := session.HSet(ctx, f.key, f.field, f.token).Err(); err != nil {
			return err
		}
		return f.watch(ctx, session)
	})
	if refusal, is := errors.AsType[goredis.Error](err); is && goredis.HasErrorPrefix(refusal, "NOPERM") {
		c.claim, err = settings.Claim, settings.Claim.AwaitSole(ctx)
	} else {
		c.fence = f
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// watch makes the session's next EXEC fail unless the token is still in place then.
func (f *fence) watch(ctx context.Context, session *goredis.Conn) error {
	var token *goredis.StringCmd
	_, err := session.Pipelined(ctx, func(pipe goredis.Pipeliner) error {
		pipe.Do(ctx, "UNWATCH")
		pipe.Do(ctx, "WATCH", f.key)
		token = pipe.HGet(ctx, f.key, f.field)
		return nil
	})
	if errors.Is(err, goredis.Nil) || err == nil && token.Val() != f.token {
		return errFenced
	}
	return err
}

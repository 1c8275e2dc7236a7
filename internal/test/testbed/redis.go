package testbed

import (
	"os/exec"
	"testing"

	"github.com/redis/go-redis/v9"
)

// RedisPassword is the password of every Redis server.
const RedisPassword = "redis-Secret-1"

// Redis is a real Redis server behind a proxy. It keeps nothing on disk.
type Redis struct {
	*Proxy
	// Client goes past the proxy.
	Client *redis.Client
}

// StartRedis starts an empty server.
func StartRedis(t testing.TB) *Redis {
	t.Helper()

	addr := FreeAddr(t)
	host, port := SplitAddr(t, addr)
	StartProcess(t, exec.Command(install(t, "redis"),
		"--bind", host, "--port", port, "--dir", t.TempDir(), "--save", "", "--requirepass", RedisPassword))
	client := redis.NewClient(&redis.Options{Addr: addr, Password: RedisPassword, ReadTimeout: Patience})
	t.Cleanup(func() { _ = client.Close() })
	Eventually(t, "Redis to answer", func() error { return client.Ping(t.Context()).Err() })
	return &Redis{Proxy: StartProxy(t, addr), Client: client}
}

// URL is the server's address in a job file.
func (r *Redis) URL() string { return "redis://:" + RedisPassword + "@" + r.Addr }

package redis

import (
	"context"
	"errors"
	"fmt"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

// A mark is the hash storePrefix + job + markInfix + "TARGET.SHARD", with the checkpoint's documents under their own fields.
// In a cluster its name ends in a hash tag, and it also has tokenField.
const (
	markInfix  = "#mark:"
	tokenField = "token"
)

// marks is the endpoint.Marks of a writer's connection, which has one on each master.
type marks struct {
	*conn
	names []string
}

func marksOf(c *conn) marks {
	m := marks{conn: c}
	for _, addr := range c.masters {
		m.names = append(m.names, c.nodes[addr].mark)
	}
	return m
}

func (m marks) Names() []string { return m.names }

func (m marks) Put(ctx context.Context, documents map[string][]byte) error {
	var fields []any
	for name, document := range documents {
		fields = append(fields, documentPrefix+name, document)
	}
	return m.do(ctx, func() error {
		return m.eachMaster(ctx, func(_ int, n *node) error {
			if len(fields) == 0 {
				if err := m.touch(ctx, n); err != nil {
					return err
				}
				return m.surveyIfDue(ctx, n)
			} else if err := m.put(ctx, n, append([]any{"HSET", n.mark}, fields...)); err != nil {
				return err
			}
			return m.replicate(ctx, n)
		})
	})
}

// touch tries the connection. It reads the job's keys, so that a Redis which evicts the least used keeps them while the job is idle.
func (m marks) touch(ctx context.Context, n *node) error {
	_, err := n.Pipelined(ctx, func(pipe goredis.Pipeliner) error {
		if pipe.HGet(ctx, n.mark, tokenField); m.slots == nil {
			pipe.HGet(ctx, m.fence.key, m.fence.field)
		}
		return nil
	})
	if errors.Is(err, goredis.Nil) {
		return nil
	}
	return err
}

// put does not follow a mark whose slot has moved, as it would then tell nothing of this master.
func (m marks) put(ctx context.Context, n *node, command []any) error {
	if m.slots == nil {
		return m.transact(ctx, n, [][]any{command})
	}
	refused, err := m.runScript(ctx, route{node: n}, [][]any{command})
	if len(refused) > 0 {
		return refused[0].cause
	}
	return err
}

func (m marks) Get(ctx context.Context, name string) (map[string][]byte, error) {
	return m.readDocuments(ctx, name)
}

// readDocuments returns those of a checkpoint or a mark.
func (c *conn) readDocuments(ctx context.Context, key string) (map[string][]byte, error) {
	documents := map[string][]byte{}
	err := c.do(ctx, func() error {
		fields, err := c.readHash(ctx, key)
		for field, value := range fields {
			if name, is := strings.CutPrefix(field, documentPrefix); is {
				documents[name] = []byte(value)
			}
		}
		return err
	})
	return documents, err
}

// readHash is for a caller that is inside do.
func (c *conn) readHash(ctx context.Context, key string) (map[string]string, error) {
	_, reply, err := c.onKey(ctx, key, "HGETALL", key)
	if err != nil {
		return nil, err
	}
	fields := map[string]string{}
	switch pairs := reply.Val().(type) {
	case map[any]any:
		for field, value := range pairs {
			fields[fmt.Sprint(field)] = fmt.Sprint(value)
		}
	case []any: // with protocol=2
		for i := 0; i+1 < len(pairs); i += 2 {
			fields[fmt.Sprint(pairs[i])] = fmt.Sprint(pairs[i+1])
		}
	}
	return fields, nil
}

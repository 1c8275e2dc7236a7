package subscription

import (
	"bufio"
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"binraft/api/types"
)

const replyBufferBytes = 64 << 10

// handler takes the calls that the member passes on. It answers a batch with 200, any other success with 204, and a refusal in plain text.
func (c *process) handler(secret string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var asked call
		if subtle.ConstantTimeCompare([]byte(r.Header.Get(secretHeader)), []byte(secret)) != 1 || json.NewDecoder(r.Body).Decode(&asked) != nil {
			http.Error(w, "only the member may call", http.StatusForbidden)
			return
		}
		batch, err := c.answer(r.Context(), r.URL.Path, asked)
		text, _ := json.Marshal(c.report(false))
		w.Header().Set(reportHeader, base64.StdEncoding.EncodeToString(text))
		switch {
		case err != nil:
			http.Error(w, err.Error(), cmp.Or(types.StatusOf(err), http.StatusInternalServerError))
		case len(batch.Messages) == 0:
			w.WriteHeader(http.StatusNoContent)
		case asked.Canal:
			writeEntries(w, batch)
		default:
			writeBatch(w, batch)
		}
	}
}

func (c *process) answer(ctx context.Context, path string, asked call) (none types.Batch, err error) {
	switch path {
	case takePath:
		if asked.Canal != (c.cursor.entries != nil) {
			return none, types.Conflict("another consumer has taken the subscription over")
		}
		waiting, cancel := context.WithTimeout(ctx, asked.Wait)
		defer cancel()
		defer context.AfterFunc(c.running, cancel)()
		if asked.Canal {
			return c.cursor.mailbox.takeAfter(waiting, asked.BatchID, asked.Size)
		}
		return c.cursor.mailbox.take(waiting, asked.Size)
	case rollbackPath:
		if asked.Canal {
			c.cursor.mailbox.leave()
		}
		return none, c.cursor.mailbox.rollback(asked.BatchID)
	}
	if err := c.cursor.mailbox.ack(asked.BatchID); err != nil {
		return none, err
	}
	if err := c.cursor.flush(ctx); err != nil {
		return none, types.Unavailable("the batch is acknowledged, but the cursor could not be saved, so it may come again: %v", err)
	}
	return none, nil
}

// writeEntries writes a batch in the form that Manager.Canal describes.
func writeEntries(w http.ResponseWriter, batch types.Batch) {
	const entryField = 2
	size := CanalBatchIDBytes
	for _, entry := range batch.Messages {
		size += protowire.SizeTag(entryField) + protowire.SizeBytes(len(entry))
	}
	w.Header().Set("Content-Length", strconv.Itoa(size))
	out := bufio.NewWriterSize(w, replyBufferBytes)
	_, _ = out.Write(binary.BigEndian.AppendUint64(nil, uint64(batch.BatchID)))
	for _, entry := range batch.Messages {
		_, _ = out.Write(protowire.AppendVarint(protowire.AppendTag(out.AvailableBuffer(), entryField, protowire.BytesType), uint64(len(entry))))
		_, _ = out.Write(entry)
	}
	_ = out.Flush()
}

// writeBatch writes an types.Batch as JSON, without a copy of its messages. The length lets a consumer notice a reply that is cut short.
func writeBatch(w http.ResponseWriter, batch types.Batch) {
	const tail = `],"done":false}`
	head := fmt.Sprintf(`{"batch_id":%d,"messages":[`, batch.BatchID)
	size := len(head) + len(batch.Messages) - 1 + len(tail)
	for _, message := range batch.Messages {
		size += len(message)
	}
	w.Header().Set("Content-Length", strconv.Itoa(size))
	// A write fails only if the member has hung up. The batch then stays outstanding, as after any lost reply.
	out := bufio.NewWriterSize(w, replyBufferBytes)
	_, _ = out.WriteString(head)
	for i, message := range batch.Messages {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_, _ = out.Write(message)
	}
	_, _ = out.WriteString(tail)
	_ = out.Flush()
}

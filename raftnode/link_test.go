package raftnode

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzLinkFrames(f *testing.F) {
	sent := newLink(f.Context())
	sent.send(openFrame, 1, []byte(`{"group": "g"}`))
	sent.send(dataFrame, 1, []byte("entries"))
	sent.send(pingFrame, 0, nil)
	sent.send(closeFrame, 1, []byte{1, 0x90, 'n', 'o'})
	f.Add(sent.unsent)
	f.Add([]byte{closeFrame, 1, 0, 0, 0, 1, 0, 0, 0, 7})
	f.Add([]byte{dataFrame, 1, 0, 0, 0, 0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, frames []byte) {
		l := newLink(t.Context())
		require.Error(t, l.read(bytes.NewReader(frames), func(*lane, laneRequest) {}, func() {}))
		require.LessOrEqual(t, len(l.lanes), len(frames)/linkHeaderBytes)
	})
}

package kafka

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/test/testbed"
)

// claimed returns a new runner's store and writer.
func claimed(t *testing.T, broker *testbed.Kafka) (*store, endpoint.WriterParts) {
	t.Helper()
	url := parseURL(t, broker.URL("?partitions=2"))
	s, err := openStore(t.Context(), url, "job")
	require.NoError(t, err)
	t.Cleanup(s.Close)
	_, err = s.Claim(t.Context(), 0)
	require.NoError(t, err)
	w, err := s.OpenWriter(t.Context(), endpoint.WriterSettings{Job: "job", URL: url})
	require.NoError(t, err)
	return s, w
}

func TestMessagesCommitOnlyWithACheckpoint(t *testing.T) {
	broker, table := testbed.StartKafka(t), tableNamed("t")
	copyRow := func(w endpoint.WriterParts, id int, note string) error {
		return w.Copy(t.Context(), endpoint.Chunk{Table: table, Rows: []model.Row{rowOf(id, note)}})
	}
	progress := func(text string) map[string][]byte { return map[string][]byte{"progress": []byte(text)} }
	first, w := claimed(t, broker)
	require.NoError(t, copyRow(w, 1, "row saved"))
	require.NoError(t, first.Save(t.Context(), progress("1")))
	require.NoError(t, copyRow(w, 2, "row aborted"))
	require.NoError(t, w.Empty(t.Context(), table))
	first.Abort(t.Context())
	require.NoError(t, copyRow(w, 3, "row replaced"))
	require.NoError(t, first.Save(t.Context(), nil), "a check of the claim commits nothing")

	second, w := claimed(t, broker)
	require.Error(t, first.Save(t.Context(), progress("stale")))
	require.ErrorIs(t, first.Save(t.Context(), nil), endpoint.ErrTakenOver)
	documents, err := second.Load(t.Context())
	require.NoError(t, err)
	require.Equal(t, "1", string(documents["progress"]))
	require.Len(t, slices.Concat(broker.Committed(t, "")...), 1)

	require.NoError(t, copyRow(w, 4, "row open"))
	require.NoError(t, w.Empty(t.Context(), table))
	require.NoError(t, second.Save(t.Context(), progress("2")))
	require.ElementsMatch(t, []string{"row saved", "row open"}, sweptNotes(t, broker.Committed(t, "")))
}

func TestDocumentLargerThanAMessageGrowsAndShrinks(t *testing.T) {
	broker := testbed.StartKafka(t)
	s, _ := claimed(t, broker)
	for _, size := range []int{5*partBytes + 1, partBytes, 1} {
		want := map[string][]byte{"definitions": bytes.Repeat([]byte{byte(size)}, size)}
		require.NoError(t, s.Save(t.Context(), want))
		s, _ = claimed(t, broker)
		got, err := s.Load(t.Context())
		require.NoError(t, err)
		require.True(t, len(got) == 1 && bytes.Equal(want["definitions"], got["definitions"]), size)
	}
}

func TestCheckpointTopicMustNotExpire(t *testing.T) {
	broker := testbed.StartKafka(t)
	broker.Prefix = checkpointName("job")
	broker.CreateTopic(t, "", 1, "cleanup.policy", "compact,delete")
	s, err := openStore(t.Context(), parseURL(t, broker.URL(".rows")), "job")
	require.NoError(t, err)
	defer s.Close()
	_, err = s.Claim(t.Context(), 0)
	require.ErrorContains(t, err, "set its cleanup.policy to compact")
}

func TestTruncatesOwnTransactionMayExpire(t *testing.T) {
	broker, table := testbed.StartKafka(t), tableNamed("t")
	s, w := claimed(t, broker)
	for range 2 {
		require.NoError(t, w.Copy(t.Context(), endpoint.Chunk{Table: table, Rows: []model.Row{rowOf(1, "row any")}}))
		require.NoError(t, w.Empty(t.Context(), table))
		require.NoError(t, s.Save(t.Context(), map[string][]byte{"progress": []byte("1")}))
		require.Len(t, sweptNotes(t, broker.Committed(t, "")), 1)
		broker.Expire(t, "")
	}
}

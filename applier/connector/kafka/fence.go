package kafka

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
)

// At least once, a transaction is committed at longestTransaction, well before the broker would abort it.
const longestTransaction, transactionTimeout = 5 * time.Second, 2 * retryTimeout

// transactionalID is the same for every runner of a job's target. Two targets on one cluster differ in their topics.
func transactionalID(settings endpoint.WriterSettings) string {
	return fmt.Sprintf("binraft.%s.%.4x", settings.Job, sha256.Sum256(fmt.Append(nil, settings.URL.Path, settings.Options.Format, settings.Shard)))
}

// fence locks out the job's earlier runners, and returns the sink to write to.
func fence(ctx context.Context, t *topics, settings endpoint.WriterSettings) (message.Sink, error) {
	if settings.Claim == nil {
		return unfenced{t, newOutbox(t.client, parcelsInFlight), nil}, nil
	}
	id := transactionalID(settings)
	producer, err := t.takeID(ctx, id, transactionTimeout)
	if err == nil {
		return &fenced{topics: t, transaction: transaction{producer: producer}, out: newOutbox(producer, parcelsInFlight)}, nil
	} else if !isAny(err, kerr.TransactionalIDAuthorizationFailed, kerr.CoordinatorNotAvailable, kerr.InvalidTransactionTimeout, kerr.UnsupportedVersion) {
		return nil, t.classify(ctx, err)
	}
	settings.Log.Infof("%s gives no transactions to the id %s (%v), so this runner waits for earlier ones to end", t.url, id, err)
	return unfenced{t, newOutbox(t.client, parcelsInFlight), settings.Claim}, settings.Claim.AwaitSole(ctx)
}

// transaction is a transactional producer's present one.
type transaction struct {
	producer *kgo.Client
	// began is zero while there is none.
	began time.Time
}

func (t *transaction) begin() error {
	if !t.began.IsZero() {
		return nil
	}
	t.began = time.Now()
	return t.producer.BeginTransaction()
}

func (t *transaction) end(ctx context.Context, commit kgo.TransactionEndTry) error {
	if t.began.IsZero() {
		return nil
	}
	t.began = time.Time{}
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	return t.producer.EndTransaction(ctx, commit)
}

func (t *transaction) abort(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	if err := t.producer.AbortBufferedRecords(limited); err != nil {
		return err
	}
	return t.end(ctx, kgo.TryAbort)
}

// fenced sends in transactions. The brokers refuse them once a later runner has taken the transactional id.
type fenced struct {
	*topics
	transaction
	out *outbox
}

func (f *fenced) Send(ctx context.Context, messages []message.Message) error {
	if err := f.begin(); err != nil {
		return f.classify(ctx, err)
	} else if err := f.send(ctx, f.out, messages); err != nil || time.Since(f.began) < longestTransaction {
		return err
	}
	return f.Confirm(ctx)
}

func (f *fenced) Confirm(ctx context.Context) error {
	if err := f.out.wait(ctx); err != nil {
		return f.classify(ctx, err)
	}
	return f.classify(ctx, f.end(ctx, kgo.TryCommit))
}

func (f *fenced) Close() {
	f.producer.Close()
	f.client.Close()
}

// unfenced is for brokers that allow this account no transactions.
type unfenced struct {
	*topics
	out   *outbox
	claim endpoint.Claim
}

func (u unfenced) Send(ctx context.Context, messages []message.Message) error {
	if u.claim != nil {
		if err := u.claim.Check(ctx); err != nil {
			return err
		}
	}
	return u.send(ctx, u.out, messages)
}

func (u unfenced) Confirm(ctx context.Context) error { return u.classify(ctx, u.out.wait(ctx)) }

func (u unfenced) Close() { u.client.Close() }

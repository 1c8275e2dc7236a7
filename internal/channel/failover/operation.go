package failover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
)

var errOtherServer = errors.New("another server answers at its address")

// operation is one failover as its leader holds it: the record, which is replicated, and the secrets, which are not.
type operation struct {
	record  state.Failover
	secrets secrets
}

func newOperation(settings *state.Settings, request types.FailoverRequest) *operation {
	record := state.Failover{
		Generation: settings.Generation, State: types.FailoverRunning, Step: types.StepApproach, Started: time.Now().UTC(), Force: request.Force,
		Old: settings.Syncer, OldUUID: settings.Seen.UUID, Candidate: settings.Syncer.Source, SemiSync: settings.Seen.Safety.SemiSync,
	}
	record.BeforeFence = map[uuid.UUID]map[string]string{}
	if last := settings.Failover; last != nil {
		record.Revision, record.Fences, record.CooldownFrom = last.Revision, last.Fences, last.CooldownFrom
		maps.Copy(record.BeforeFence, last.BeforeFence)
		// A record of cluster version 1 does not list the server that it has fenced.
		if _, listed := record.BeforeFence[last.OldUUID]; !listed && last.State == types.FailoverDone && last.Frozen {
			record.BeforeFence[last.OldUUID] = map[string]string{}
		}
		// An abort at the last step can leave the syncer at a server from which it never streamed.
		if last.Step == types.StepOpen && last.Candidate.Addr == settings.Syncer.Source.Addr && last.OldUUID == settings.Seen.UUID {
			record.OldUUID = last.CandidateUUID
		} else if source, known := settings.Source(); known && last.Repointed {
			record.OldUUID = source.UUID
		}
	}
	record.Candidate.Addr, record.Candidate.TLS.ServerName = request.MySQLAddr, ""
	if request.MySQLUser != "" {
		record.Candidate.User, record.Candidate.Password = request.MySQLUser, request.MySQLPassword
	}
	if request.TLS != nil {
		record.Candidate.TLS = client.TLS(*request.TLS)
	}
	record.AdminUser, record.AdminPassword = record.Candidate.User, record.Candidate.Password
	if policy := settings.Policy(); request.AdminUser != "" {
		record.AdminUser, record.AdminPassword = request.AdminUser, request.AdminPassword
	} else if policy.AdminUser != "" {
		record.AdminUser, record.AdminPassword = policy.AdminUser, policy.AdminPassword
		record.PolicyLogin = request.MySQLUser == "" && request.TLS == nil
	}
	o := &operation{record: record, secrets: plainSecrets(&record)}
	secrets{}.putIn(&o.record)
	return o
}

// candidate is the endpoint from which the syncer is to replicate.
func (o *operation) candidate() client.Endpoint {
	endpoint := o.record.Candidate
	endpoint.Password, endpoint.TLS.Key = o.secrets.Password, o.secrets.TLSKey
	return endpoint
}

func (o *operation) connectOld(ctx context.Context) (*client.Conn, error) {
	return o.connectTo(ctx, o.record.Old.Source, o.record.OldUUID)
}

func (o *operation) connectCandidate(ctx context.Context) (*client.Conn, error) {
	return o.connectTo(ctx, o.candidate(), o.record.CandidateUUID)
}

// connectTo makes sure that an address which moves never leads to changing the wrong server.
func (o *operation) connectTo(ctx context.Context, server client.Endpoint, want uuid.UUID) (*client.Conn, error) {
	conn, err := o.connectAdmin(ctx, server)
	if err != nil {
		return nil, err
	}
	found, err := conn.Value("@@GLOBAL.server_uuid")
	if err == nil && !strings.EqualFold(found, want.String()) {
		err = fmt.Errorf("%s: %w", server.Addr, errOtherServer)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// connectAdmin logs in to one of the two servers with the account that may change it.
func (o *operation) connectAdmin(ctx context.Context, server client.Endpoint) (*client.Conn, error) {
	server.User, server.Password = o.record.AdminUser, o.secrets.AdminPassword
	return instance.Connect(ctx, server)
}

// needsForce refuses a risk, or with force reports it.
func (o *operation) needsForce(risk string) error {
	if !o.record.Force {
		return fmt.Errorf("%s; repeat with force to accept that", risk)
	}
	o.warn("forced: " + risk)
	return nil
}

func (o *operation) warn(warning string) {
	if !slices.Contains(o.record.Warnings, warning) {
		o.record.Warnings = append(o.record.Warnings, warning)
	}
}

func (o *operation) copiesSemiSync() bool {
	return o.record.Old.SemiSync && o.record.SemiSync.Plugin != ""
}

package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/mysql/cluster"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// sourceServer is one of the job's sources.
type sourceServer struct {
	server *server
	rules  *rules.Rules
	// members serve its log.
	members []client.Endpoint
	// replica tells that the cluster follows another server. errant then has the replica's own GTIDs.
	replica bool
	errant  gtid.Set
}

// sourceList has the sources in the order of the job file, as does each list of GTID sets.
type sourceList []*sourceServer

// findReplicas asks the cluster, as reading a server's replication status takes a grant that nothing else here needs.
func (all sourceList) findReplicas(ctx context.Context) error {
	for _, from := range all {
		info, err := cluster.Describe(ctx, from.members)
		if err != nil {
			return fmt.Errorf("the cluster does not answer, so rows on their way cannot be told from differences: %w", err)
		}
		err = from.server.do(ctx, func(conn *client.Bulk) error {
			id, err := conn.Value("@@server_uuid")
			if err != nil || info.SourceUUID == "" || info.SourceUUID == id {
				return err
			}
			own, err := uuid.Parse(id)
			if err != nil {
				return err
			}
			has, err := executed(conn.Conn)
			from.replica, from.errant = true, has.OfUUID(own).Subtract(info.Executed)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (all sourceList) positions(ctx context.Context, read func(*client.Conn) (gtid.Set, error)) ([]gtid.Set, error) {
	sets := make([]gtid.Set, len(all))
	for i, from := range all {
		err := from.server.do(ctx, func(conn *client.Bulk) (err error) {
			sets[i], err = read(conn.Conn)
			return err
		})
		if err != nil {
			return nil, err
		}
		// A replica's own transactions never reach the log.
		sets[i] = sets[i].Subtract(from.errant)
	}
	return sets, nil
}

func (all sourceList) onReplica() bool {
	return slices.ContainsFunc(all, func(from *sourceServer) bool { return from.replica })
}

// logged returns what each cluster holds, which bounds what the job can have applied.
func (all sourceList) logged(ctx context.Context) ([]gtid.Set, error) {
	sets := make([]gtid.Set, len(all))
	for i, from := range all {
		info, err := cluster.Describe(ctx, from.members)
		if err != nil {
			return nil, err
		}
		sets[i] = info.Executed
	}
	return sets, nil
}

func (all sourceList) awaitReplicas(ctx context.Context, wanted []gtid.Set) error {
	for i, from := range all {
		if !from.replica {
			continue
		}
		err := from.server.do(ctx, func(conn *client.Bulk) error {
			return await(ctx, "the replica "+conn.Addr(), wanted[i], func() (gtid.Set, error) { return executed(conn.Conn) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *sourceServer) count(ctx context.Context, jobNames *rules.NameCheck, lineage checkpoint.Lineage) error {
	if o.server.postgres {
		var listing catalog.Listing
		_, err := o.server.tables(ctx, func(name model.Name) bool {
			listing.Tables = append(listing.Tables, name)
			return false
		})
		jobNames.Count(o.rules, listing)
		return err
	}
	return o.server.do(ctx, func(conn *client.Bulk) error {
		if err := o.rules.MatchAs(conn.Conn); err != nil {
			return err
		}
		o.rules.Hide(lineage.Working)
		if o.rules.Inherit(lineage.Inherited); !jobNames.Open() {
			return nil
		}
		_, err := jobNames.CountServer(o.rules, conn)
		return err
	})
}

package cutover

import (
	"context"
	"slices"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/mysql/write"
	"binraft/applier/cutover/reverse"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

// moves returns the tables of one source, each with its copies.
func (c *cutover) moves(place int) (moves []reverse.Move) {
	places := map[model.Name]int{}
	for _, s := range c.shards {
		for _, pair := range s.pairs {
			if pair.Source != place {
				continue
			}
			table := pair.Route.From.Name
			if _, known := places[table]; !known {
				places[table], moves = len(moves), append(moves, reverse.Move{Table: table})
			}
			move := &moves[places[table]]
			move.Copies = append(move.Copies, reverse.Copy{Server: s.server.uuid, Table: pair.Copy.Name})
		}
	}
	slices.SortFunc(moves, func(a, b reverse.Move) int { return a.Table.Compare(b.Table) })
	return moves
}

// otherDirection returns the job that completes a two-way sync. It is a reverse job, and too old to have registered itself.
func (c *cutover) otherDirection(ctx context.Context, conn *client.Bulk) (jobs []string, err error) {
	if c.job.TwoWay.IsZero() {
		return nil, nil
	}
	writers, err := conn.Query("SELECT DISTINCT job FROM binraft.checkpoints")
	if catalog.IsMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, writer := range writers {
		state, err := checkpoint.LoadProgress(ctx, write.StoreOn(conn, writer["job"]))
		if err != nil {
			return nil, err
		}
		if state != nil && state.Scope.TwoWay && len(state.Sources) == 1 && state.Sources[0].Server.UUID == c.shards[0].server.uuid.String() {
			jobs = append(jobs, writer["job"])
		}
	}
	return jobs, nil
}

package syncer

import (
	"fmt"

	"binraft/internal/mysql/client"
)

// newFiltersError ends a run whose source has other binlog filters than the cluster
// has recorded. Only the start of a run records them, so the next follows at once.
type newFiltersError struct{ filters client.BinlogFilters }

func (e *newFiltersError) Error() string { return "the source's binlog filters have changed" }

// filtersIfIdle reads the source's binlog filters, or returns nil while it has commits under way.
// They may be waiting for the cluster, and the answer could then wait for them.
func filtersIfIdle(conn *client.Conn) (*client.BinlogFilters, error) {
	if owned, err := conn.Value("@@GLOBAL.gtid_owned"); err != nil || owned != "" {
		return nil, err
	}
	filters, err := conn.BinlogFilters()
	return &filters, err
}

// assumeFilters chooses the filters that the run records. Its watcher verifies them once ACKs flow.
func (r *run) assumeFilters(facts Facts) client.BinlogFilters {
	current := r.syncer.config.State.Settings()
	switch {
	case facts.Filters != nil:
		return *facts.Filters
	case r.watchedFilters != nil:
		return *r.watchedFilters
	case current.Seen.UUID == facts.UUID:
		return client.FiltersIn(current.Seen.Variables)
	}
	return client.BinlogFilters{}
}

func (r *run) verifyFilters(conn *client.Conn) error {
	if r.filtersRead {
		return nil
	}
	filters, err := conn.BinlogFilters()
	if err == nil && filters != r.filters {
		return &newFiltersError{filters}
	}
	r.filtersRead = err == nil
	return err
}

// whyFiltered returns "" for a source that logs every commit.
func whyFiltered(filters client.BinlogFilters) string {
	if !filters.Any() {
		return ""
	}
	return fmt.Sprintf("the source has %s, so some of its commits reach neither the cluster nor a replica; restart it without that filter", filters)
}

package errant

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/raftnode"
)

// PeerPath is the route on the peer port that ServePeer answers. A POST has the member copy a file,
// a GET with ?file= downloads one, and a plain GET asks the leader which files to keep.
const PeerPath = "/errant"

const (
	// stallTimeout is how long another member may send nothing of a file.
	stallTimeout = 10 * time.Second
	// minCopyRate, in bytes a second, gives a quorum more time than copyTimeout for a large file.
	minCopyRate = 256 << 10
	copyTimeout = time.Minute

	maxRequestBytes = 4 << 10
)

// copyRequest has a member fetch a file that is not listed yet.
type copyRequest struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	From string `json:"from"`
}

// ServePeer answers another member.
func (s *Store) ServePeer(w http.ResponseWriter, r *http.Request) {
	var reply any
	var err error
	switch name := r.URL.Query().Get("file"); {
	case r.Method == http.MethodPost:
		err = s.serveCopy(r)
	case name == "":
		reply, err = s.wantedByLeader(r.Context())
	case namePattern.MatchString(name):
		http.ServeFile(w, r, s.folder.pathOf(name))
		return
	default:
		http.NotFound(w, r)
		return
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func (s *Store) serveCopy(r *http.Request) error {
	// Read to its end, or the port's deadline for a request would cut the copy short.
	body, err := io.ReadAll(io.LimitReader(r.Body, maxRequestBytes))
	if err != nil {
		return err
	}
	var request copyRequest
	if err := json.Unmarshal(body, &request); err != nil {
		return err
	}
	from, known := s.group.Status().Membership.ByName(request.From)
	if !known {
		return fmt.Errorf("%s knows no member named %q", s.group.Self, request.From)
	}
	return s.obtain(r.Context(), state.ErrantFile{Name: request.Name, Size: request.Size}, []raftnode.Member{from})
}

// wantedByLeader is wanted as only the leader knows it: a file that is not in it will never be listed.
func (s *Store) wantedByLeader(ctx context.Context) (map[string]int64, error) {
	return group.AsLeader(s.group, func(term uint64) (map[string]int64, error) {
		ctx, cancel := context.WithTimeout(ctx, group.CommandTimeout)
		defer cancel()
		// A deposed leader cannot commit, and an entry under way that lists a file is applied before this one.
		if _, err := s.group.Commit(ctx, term, nil); err != nil {
			return nil, err
		}
		return s.wanted(), nil
	})
}

// CopyTo returns once a quorum of a coming membership has every listed file.
func (s *Store) CopyTo(ctx context.Context, membership raftnode.Membership) error {
	for _, file := range s.group.State.Settings().Topology.ErrantFiles {
		if err := s.obtain(ctx, file, s.others()); err != nil {
			return err
		} else if err := s.copyToQuorum(ctx, file, membership); err != nil {
			return err
		}
	}
	return nil
}

// copyToQuorum returns once a quorum of the voters has the file durably. The others fetch it when it is listed.
func (s *Store) copyToQuorum(ctx context.Context, file state.ErrantFile, membership raftnode.Membership) error {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithTimeout(ctx, copyTimeout+time.Duration(file.Size/minCopyRate)*time.Second)
	defer cancel()
	voters := membership.Voters()
	results := make(chan error, len(voters))
	for _, voter := range voters {
		asking.Go(func() {
			var err error
			if voter.Name != s.group.Self {
				err = s.group.Post(ctx, voter.PeerURL, PeerPath, copyRequest{Name: file.Name, Size: file.Size, From: s.group.Self}, new(any))
			}
			if err != nil {
				err = fmt.Errorf("%s: %w", voter.Name, err)
			}
			results <- err
		})
	}
	var failures []string
	for answered := range len(voters) {
		if err := <-results; err != nil {
			failures = append(failures, err.Error())
		}
		if answered+1-len(failures) >= membership.Quorum() {
			return nil
		}
	}
	slices.Sort(failures)
	return fmt.Errorf("the errant transactions could not be copied to a quorum of the voters: %s", strings.Join(failures, "; "))
}

// others returns the other members, the leader first.
func (s *Store) others() (members []raftnode.Member) {
	status := s.group.Status()
	for _, member := range status.Membership.Members {
		switch {
		case member.Name == s.group.Self:
		case member.ID == status.Leader:
			members = slices.Insert(members, 0, member)
		default:
			members = append(members, member)
		}
	}
	return members
}

// obtain makes sure that this member has an intact copy of the file. A damaged one stays until it is replaced, as it may be the last.
func (s *Store) obtain(ctx context.Context, file state.ErrantFile, from []raftnode.Member) error {
	if !namePattern.MatchString(file.Name) {
		return fmt.Errorf("%.160q is not the name of a file of errant transactions", file.Name)
	}
	// An unlisted file waits for its turn, in which a deletion that was decided earlier has happened.
	listed := slices.ContainsFunc(s.group.State.Settings().Topology.ErrantFiles, func(f state.ErrantFile) bool { return f.Name == file.Name })
	if listed && s.folder.check(file.Name) == nil {
		return nil
	}
	return s.inTurn(ctx, func() error {
		own := s.folder.check(file.Name)
		if own == nil {
			return nil
		}
		if spare, err := s.folder.spare(); err != nil {
			return err
		} else if spare < file.Size {
			return fmt.Errorf("%s would leave less than %s free on the disk of %s; free space there", file.Name, humanize.IBytes(diskReserve), s.group.Self)
		}
		var failures []string
		if !errors.Is(own, fs.ErrNotExist) {
			failures = append(failures, fmt.Sprintf("%s: %v", s.group.Self, own))
		}
		for _, member := range from {
			err := s.fetch(ctx, file, member)
			if err == nil {
				return nil
			}
			failures = append(failures, fmt.Sprintf("%s: %v", member.Name, err))
		}
		return errors.New(strings.Join(slices.Insert(failures, 0, fmt.Sprintf("%s finds no intact copy of %s", s.group.Self, file.Name)), "; "))
	})
}

func (s *Store) fetch(ctx context.Context, file state.ErrantFile, from raftnode.Member) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("it sent nothing for %s", stallTimeout)) })
	defer stall.Stop()
	content, err := s.group.Download(ctx, from.PeerURL, PeerPath+"?file="+file.Name)
	if err != nil {
		return err
	}
	defer content.Close()
	return s.folder.addCopy(file, clock.WatchedReader{Reader: content, Timer: stall, Patience: stallTimeout})
}

package errant

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

const (
	maxTotalBytes = 1 << 30
	// listWithin is how long a saved file is kept unlisted. It is many times what the commit that lists it may take.
	listWithin = 5 * time.Minute
	// byHand ends the errors that no retry cures.
	byHand = "save what you need from the server yourself, and then give up the rest with `binraft instance rejoin %s --clone`"
)

var errNoRoom = errors.New("the file has no more room")

// overflow is a set of transactions that needs more than room bytes.
type overflow struct {
	gtids gtid.Set
	room  int64
}

// Save fetches exactly the given transactions from the server, and returns once a quorum has the file. The caller then
// lists it in the topology, in the same term; else it is deleted. The login is the syncer's, and holdings is all that the server has.
func (s *Store) Save(ctx context.Context, instance string, server client.Endpoint, holdings, errant gtid.Set) (state.ErrantFile, error) {
	return s.save(ctx, instance, errant, func(w io.Writer) error { return dump(ctx, server, holdings, errant, w) })
}

// save is Save for the binlog that fill writes.
func (s *Store) save(ctx context.Context, instance string, errant gtid.Set, fill func(io.Writer) error) (state.ErrantFile, error) {
	if instance == "" || errant.Empty() {
		return state.ErrantFile{}, errors.New("there are no errant transactions of an instance to save")
	}
	file := state.ErrantFile{Instance: instance, GTIDs: errant.Clone(), Saved: time.Now().UTC()}
	err := s.inTurn(ctx, func() error { return s.write(&file, fill) })
	if err == nil {
		err = s.copyToQuorum(ctx, file, s.group.Status().Membership)
	}
	if errors.Is(err, errNotInBinlog) {
		err = fmt.Errorf("%w; "+byHand, err, instance)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.unlisted[file.Name] = unlistedFile{size: file.Size, expires: time.Now().Add(listWithin)}
		return file, nil
	}
	if file.Name != "" {
		delete(s.unlisted, file.Name)
		_ = os.Remove(s.folder.pathOf(file.Name)) // or else Run does
	}
	return state.ErrantFile{}, err
}

// write puts the file in this member's folder, and fills in its name and size.
func (s *Store) write(file *state.ErrantFile, fill func(io.Writer) error) error {
	instance := file.Instance
	room, advice, err := s.room()
	if err != nil {
		return err
	}
	s.mu.Lock()
	known := s.tooLarge[instance]
	delete(s.tooLarge, instance)
	s.mu.Unlock()
	// The caller tries again and again, which must not fill the disk each time.
	if known.gtids.Equal(file.GTIDs) && room <= known.room {
		err = errNoRoom
	} else {
		known = overflow{gtids: file.GTIDs, room: room}
		err = s.folder.add(func(w io.Writer) error { return fill(&limitedWriter{w, room}) }, func(sum []byte, size int64) (string, error) {
			return s.reserveName(file, sum, size), nil
		})
	}
	if !errors.Is(err, errNoRoom) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tooLarge[instance] = known
	return fmt.Errorf("the errant transactions of %s do not fit: %s, or "+byHand, instance, advice, instance)
}

// reserveName names a new file, which keeps every member from deleting it.
func (s *Store) reserveName(file *state.ErrantFile, sum []byte, size int64) string {
	// A name is never shared, as a Save that fails deletes its file.
	for taken := s.wanted(); ; file.Saved = file.Saved.Add(time.Second) {
		file.Name, file.Size = fileName(file.Instance, file.Saved, sum), size
		if _, found := taken[file.Name]; !found {
			break
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unlisted[file.Name] = unlistedFile{size: size}
	return file.Name
}

// room returns how large a new file may be, with the reason and how to get more.
func (s *Store) room() (bytes int64, advice string, err error) {
	var used int64
	for _, size := range s.wanted() {
		used += size
	}
	spare, err := s.folder.spare()
	if spare < s.limit-used {
		return spare, fmt.Sprintf("they would leave less than %s free on the disk of %s. Free space there", humanize.IBytes(diskReserve), s.group.Self), err
	}
	return s.limit - used, fmt.Sprintf("the cluster keeps %s of such files, and has %s. Download and delete older ones with `binraft instance errant`; GET /errant lists all",
		humanize.IBytes(uint64(s.limit)), humanize.IBytes(uint64(used))), err
}

// limitedWriter fails with errNoRoom before it passes its limit.
type limitedWriter struct {
	io.Writer
	left int64
}

func (w *limitedWriter) Write(p []byte) (int, error) {
	if w.left -= int64(len(p)); w.left < 0 {
		return 0, errNoRoom
	}
	return w.Writer.Write(p)
}

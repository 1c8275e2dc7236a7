package host

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/internal/jobs/child"
	"binraft/internal/jobs/store"
	"binraft/raftnode"
)

func TestPlacement(t *testing.T) {
	for name, test := range map[string]struct {
		members []raftnode.Member
		more    string
		want    []string
	}{
		"fewest jobs, and the leader last":    {voters("a", "b", "c"), "", []string{"b", "c", "a", "b"}},
		"a learner before any voter":          {append(voters("a", "b"), raftnode.Member{Name: "l", Learner: true}), "", []string{"l", "l"}},
		"a learner that will vote is a voter": {append(voters("a", "b"), raftnode.Member{Name: "l", Learner: true, Promote: true}), "", []string{"b", "l", "a"}},
		"only the named members":              {voters("a", "b", "c"), `,"members":["a","c"]`, []string{"c", "a", "c"}},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, test.members, func(c *testCluster) {
				for i, want := range test.want {
					require.Equal(c, want, c.submit(fmt.Sprint("j", i), test.more).member, "job %d", i)
				}
			})
		})
	}
}

func TestAJobMovesToALearnerThatHasComeBack(t *testing.T) {
	withCluster(t, append(voters("a"), raftnode.Member{Name: "l", Learner: true}), func(c *testCluster) {
		c.members["l"].silent.Store(true)
		first := c.submit("j", "")
		require.Equal(c, "a", first.member)
		c.members["l"].silent.Store(false)
		back, second := time.Now(), c.next()
		require.Equal(c, "l", second.member)
		require.Greater(c, second.at.Sub(back), patience)
		require.True(c, first.exited.Load())
	})
}

func TestAJobLeavesASilentMemberWhichThenCannotSave(t *testing.T) {
	withCluster(t, voters("a", "b", "c"), func(c *testCluster) {
		first := c.submit("j", "")
		claim, err := first.Answer(c.Context(), child.Call{Op: child.Claim})
		require.NoError(c, err)
		save := func(text string) error {
			_, err := first.Answer(c.Context(), child.Call{Op: child.Save, Epoch: claim.Epoch, Documents: map[string][]byte{"d": []byte(text)}})
			return err
		}
		require.NoError(c, save("before"))

		c.members["b"].silent.Store(true)
		require.Contains(c, c.job("j").LastError, "b does not answer")
		require.True(c, endpoint.IsRetryable(save("while silent")))
		silenced, second := time.Now(), c.next()
		require.Equal(c, "c", second.member)
		require.Greater(c, second.at.Sub(silenced), patience)

		c.members["b"].silent.Store(false)
		require.ErrorIs(c, save("after the move"), endpoint.ErrTakenOver)
		_, err = first.Answer(c.Context(), child.Call{Op: child.Confirm})
		require.Error(c, err)
		loaded, err := second.Answer(c.Context(), child.Call{Op: child.Load})
		require.NoError(c, err)
		require.Equal(c, "before", string(loaded.Documents["d"]))
		c.requireNoStart()
		require.True(c, first.exited.Load())
	})
}

func TestAMemberThatIsCutOffStopsItsJob(t *testing.T) {
	withCluster(t, voters("a"), func(c *testCluster) {
		first := c.submit("j", "")
		c.members["a"].cutOff.Store(int64(patience + 1))
		c.next()
		require.True(c, first.exited.Load())
	})
}

func TestSubmitRefuses(t *testing.T) {
	withCluster(t, voters("a", "b"), func(c *testCluster) {
		for cause, file := range map[string][]byte{
			"limited to 256 KiB":                jobFile(strings.Repeat(" ", maxFileBytes)),
			"has no member z":                   jobFile(`,"members":["z"]`),
			"differs from the one in the route": jobFile(`,"name":"other"`),
			"without --job-dir":                 []byte(`{"source":{"url":"csv:/jobs/in"},"target":{"url":"jsonl:/jobs/out"}}`),
		} {
			_, err := c.leader.SubmitJob(c.Context(), "j", file)
			require.ErrorContains(c, err, cause)
			require.Equal(c, http.StatusBadRequest, types.StatusOf(err))
		}
		_, err := c.members["b"].manager.SubmitJob(c.Context(), "j", jobFile(""))
		require.ErrorIs(c, err, types.ErrNotLeader)
		require.Empty(c, c.leader.specs())

		for i := range store.MaxJobs + 1 {
			_, err = c.leader.SubmitJob(c.Context(), fmt.Sprint("j", i), jobFile(""))
			require.Equal(c, i == store.MaxJobs, err != nil, "job %d: %v", i, err)
		}
		require.ErrorContains(c, err, "which is its limit")
	})
}

func TestOnlyAChangedFileRestartsAJob(t *testing.T) {
	withCluster(t, voters("a"), func(c *testCluster) {
		first := c.submit("j", "")
		_, err := c.leader.SubmitJob(c.Context(), "j", jobFile(" "))
		require.NoError(c, err)
		c.requireNoStart()
		require.False(c, first.exited.Load())
		c.submit("j", `,"workers":3`)
		require.True(c, first.exited.Load())
	})
}

func TestPauseAndResume(t *testing.T) {
	withCluster(t, voters("a", "b"), func(c *testCluster) {
		p := c.submit("j", "")
		p.Progress(types.JobProgress{Phase: "streaming", Counters: types.JobCounters{ChangesApplied: 7}})
		require.Equal(c, types.JobRunning, c.job("j").State)
		job, err := c.leader.PauseJob(c.Context(), "j")
		require.NoError(c, err)
		require.True(c, p.exited.Load())
		require.Equal(c, types.JobPaused, job.State)
		require.EqualValues(c, 7, job.Counters.ChangesApplied)
		require.Empty(c, job.LastError)
		c.requireNoStart()

		_, err = c.leader.ResumeJob(c.Context(), "j")
		require.NoError(c, err)
		c.next()
		require.Equal(c, types.JobRunning, c.job("j").State)
	})
}

func TestCallsOnAnUnknownJobCreateNone(t *testing.T) {
	withCluster(t, voters("a"), func(c *testCluster) {
		_, paused := c.leader.PauseJob(c.Context(), "j")
		_, resumed := c.leader.ResumeJob(c.Context(), "j")
		_, deleted := c.leader.DeleteJob(c.Context(), "j")
		for _, err := range []error{paused, resumed, deleted} {
			require.Equal(c, http.StatusNotFound, types.StatusOf(err))
		}
		require.Empty(c, c.leader.specs())
	})
}

func TestDeleteRefusesOtherChangesAndSurvivesAFailedReset(t *testing.T) {
	withCluster(t, voters("a", "b"), func(c *testCluster) {
		p := c.submit("j", "")
		var warning string
		deleted := make(chan error)
		go func() {
			var err error
			warning, err = c.leader.DeleteJob(c.Context(), "j")
			deleted <- err
		}()
		synctest.Wait()
		_, resumed := c.leader.ResumeJob(c.Context(), "j")
		_, submitted := c.leader.SubmitJob(c.Context(), "j", jobFile(""))
		_, again := c.leader.DeleteJob(c.Context(), "j")
		for _, err := range []error{resumed, submitted, again} {
			require.ErrorContains(c, err, "is being deleted")
		}
		c.resetErr <- errors.New("the target is down")
		require.True(c, p.exited.Load(), "the reset began while the job ran")
		require.NoError(c, <-deleted)
		require.Contains(c, warning, "the target is down")
		require.Empty(c, c.leader.specs())
	})
}

func TestRetryableErrorsRestartAJobWithDoublingPauses(t *testing.T) {
	withCluster(t, voters("a", "b"), func(c *testCluster) {
		p := c.submit("j", "")
		p.Progress(types.JobProgress{Phase: "streaming", Counters: types.JobCounters{ChangesApplied: 7}})
		crash := func(wantSeconds float64) {
			p.result <- endpoint.Retryable(errors.New("crashed"))
			crashed := time.Now()
			require.Equal(c, "crashed", c.job("j").LastError)
			p = c.next()
			require.InDelta(c, wantSeconds, p.at.Sub(crashed).Seconds(), 0.001)
		}
		for _, seconds := range []float64{0.5, 1, 2, 4, 8, 16, 30, 30} {
			crash(seconds)
		}
		require.Equal(c, types.JobCounters{ChangesApplied: 7, Restarts: 8}, c.job("j").Counters)
		p.Progress(types.JobProgress{Phase: "streaming", Counters: types.JobCounters{ChangesApplied: 9}})
		require.Equal(c, types.JobCounters{ChangesApplied: 9, Restarts: 8}, c.job("j").Counters)

		// A process that has run for over a minute starts the pauses again.
		c.requireNoStart()
		c.requireNoStart()
		crash(0.5)
	})
}

func TestAJobThatFailsOrIsDoneStaysSoUntilResumed(t *testing.T) {
	withCluster(t, voters("a", "b"), func(c *testCluster) {
		c.submit("j", "").result <- errors.New("no such table")
		c.requireNoStart()
		job, err := c.leader.PauseJob(c.Context(), "j")
		require.NoError(c, err)
		require.Equal(c, types.JobFailed, job.State)
		require.Equal(c, "no such table", job.LastError)

		job, err = c.leader.ResumeJob(c.Context(), "j")
		require.NoError(c, err)
		require.Empty(c, job.LastError)
		c.next().result <- nil
		c.requireNoStart()
		require.Equal(c, types.JobDone, c.job("j").State)
	})
}

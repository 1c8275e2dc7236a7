package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/applier/jobfile"
)

// loadWithBinlog loads a job file. If the job was submitted to the cluster that is named and has no source.binlog,
// each source gets the log of its channel, under a temporary account that cleanUp deletes.
func loadWithBinlog(c *cli, cmd *cobra.Command, path string) (job *jobfile.Job, cleanUp func(), err error) {
	plain := func() (*jobfile.Job, func(), error) {
		job, err := jobfile.Load(path)
		return job, func() {}, err
	}
	if !c.namesCluster() {
		return plain()
	}
	if job, err = jobfile.LoadForCluster(path); err != nil || !job.ImpliesBinlog() {
		return plain()
	}
	client, own, err := c.channelClient()
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), callTimeout)
	defer cancel()
	if _, err := client.Job(ctx, job.Name); types.StatusOf(err) == http.StatusNotFound {
		if slices.ContainsFunc(job.Sources, func(s jobfile.Source) bool { return s.Channel != "" }) {
			return nil, nil, fmt.Errorf("the channel %s has no job %s: pass the --channel that it was submitted to", cmp.Or(own, types.DefaultChannel), job.Name)
		}
		return plain()
	} else if err != nil {
		return nil, nil, err
	}
	tls, err := c.memberTLS(ctx, client)
	if err != nil {
		return nil, nil, err
	}
	accounts := map[string]temporaryAccount{}
	cleanUp = func() {
		ctx, cancel := context.WithTimeout(cmd.Context(), callTimeout)
		defer cancel()
		for channel, account := range accounts {
			if err := client.In(channel).DeleteUser(ctx, account.user); err != nil {
				jobLogger(c, cmd.ErrOrStderr()).Warnf("the account %s remains, until `binraft user delete`: %v", account.user, err)
			}
		}
	}
	for i, source := range job.Sources {
		channel := cmp.Or(source.Channel, own)
		account, made := accounts[channel]
		if !made {
			if account, err = makeAccount(ctx, client.In(channel), cmd.Name()); err != nil {
				cleanUp()
				return nil, nil, fmt.Errorf("reaching the log of the channel %s: %w", cmp.Or(channel, types.DefaultChannel), err)
			}
			accounts[channel] = account
		}
		binlog := &job.Sources[i].Binlog
		binlog.User, binlog.Password, binlog.Hosts, binlog.TLS = account.user, account.password, account.hosts, tls
	}
	return job, cleanUp, nil
}

// temporaryAccount leads to one channel's log.
type temporaryAccount struct {
	user, password string
	hosts          []string
}

func makeAccount(ctx context.Context, client *apiclient.Client, purpose string) (temporaryAccount, error) {
	account := temporaryAccount{user: "binraft_" + purpose + "_" + rand.Text()[:8], password: rand.Text()}
	members, err := client.Cluster(ctx)
	if err != nil {
		return account, err
	}
	// The member that takes the change has applied it when it answers, and others may not have.
	own, err := client.ServerStatus(ctx)
	if err != nil {
		return account, err
	}
	for _, member := range members {
		if member.Healthy && member.MySQLAddr == own.Addr {
			account.hosts = slices.Insert(account.hosts, 0, member.MySQLAddr)
		} else if member.Healthy && member.MySQLAddr != "" {
			account.hosts = append(account.hosts, member.MySQLAddr)
		}
	}
	if account.hosts == nil {
		return account, errors.New("no member serves its MySQL port: see `binraft status`")
	}
	_, err = client.SetUser(ctx, account.user, types.UserRequest{Password: &account.password})
	return account, err
}

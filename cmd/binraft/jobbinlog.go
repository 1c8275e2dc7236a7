package main

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"

	"github.com/spf13/cobra"

	"binraft/api/types"
	"binraft/applier/jobfile"
)

// loadWithBinlog loads a job file. If the job was submitted to the cluster at --admin-url and has no source.binlog,
// it gets that cluster's log, under a temporary account that cleanUp deletes.
func loadWithBinlog(c *cli, cmd *cobra.Command, path string) (job *jobfile.Job, cleanUp func(), err error) {
	plain := func() (*jobfile.Job, func(), error) {
		job, err := jobfile.Load(path)
		return job, func() {}, err
	}
	if c.flagOrEnv(c.adminURL, "admin-url") == "" {
		return plain()
	}
	if job, err = jobfile.LoadForCluster(path); err != nil || !job.ImpliesBinlog() {
		return plain()
	}
	client, err := c.client()
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), callTimeout)
	defer cancel()
	if _, err := client.Job(ctx, job.Name); types.StatusOf(err) == http.StatusNotFound {
		return plain()
	} else if err != nil {
		return nil, nil, err
	}
	members, err := client.Cluster(ctx)
	if err != nil {
		return nil, nil, err
	}
	binlog := &job.Sources[0].Binlog
	binlog.User, binlog.Password = "binraft_"+cmd.Name()+"_"+rand.Text()[:8], rand.Text()
	if binlog.TLS, err = c.memberTLS(client); err != nil {
		return nil, nil, err
	}
	// The member that takes the change has applied it when it answers, and others may not have.
	own, err := client.ServerStatus(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, member := range members {
		if member.Healthy && member.MySQLAddr == own.Addr {
			binlog.Hosts = append([]string{member.MySQLAddr}, binlog.Hosts...)
		} else if member.Healthy && member.MySQLAddr != "" {
			binlog.Hosts = append(binlog.Hosts, member.MySQLAddr)
		}
	}
	if binlog.Hosts == nil {
		return nil, nil, errors.New("no member serves its MySQL port: see `binraft status`")
	}
	if _, err := client.SetUser(ctx, binlog.User, types.UserRequest{Password: &binlog.Password}); err != nil {
		return nil, nil, err
	}
	return job, func() {
		ctx, cancel := context.WithTimeout(cmd.Context(), callTimeout)
		defer cancel()
		if err := client.DeleteUser(ctx, binlog.User); err != nil {
			jobLogger(c, cmd.ErrOrStderr()).Warnf("the account %s remains, until `binraft user delete`: %v", binlog.User, err)
		}
	}, nil
}

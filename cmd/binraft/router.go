package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"binraft/api/types"
)

func routerCommand(c *cli) *cobra.Command {
	cmd := command("router", "Show, open, move or close the write port and the read port of the member at --admin-url",
		"binraft router",
		"binraft router --write-addr 127.0.0.1:6446 --read-addr 127.0.0.1:6447",
		`binraft router --read-addr ""`)
	cmd.Long = `Show, open, move or close the write port and the read port of the member at --admin-url.

Applications reach the source through the write port, and the replicas through
the read port. A change outlasts a restart, over the flags of "binraft serve".`
	write := cmd.Flags().String("write-addr", "", "open the write port on this `HOST:PORT`; \"\" closes it")
	read := cmd.Flags().String("read-addr", "", "open the read port on this `HOST:PORT`; \"\" closes it")
	return remoteCommand(c, cmd, func(in invocation) (types.Router, error) {
		req := types.RouterRequest{WriteAddr: given(cmd, "write-addr", *write), ReadAddr: given(cmd, "read-addr", *read)}
		if req == (types.RouterRequest{}) {
			return in.client.Router(in.ctx)
		}
		return in.client.SetRouter(in.ctx, req)
	}, showRouter)
}

func showRouter(p *page, r types.Router) {
	p.field("Write port", portText(r.WriteAddr, r.WriteConnections))
	p.field("Writes go to", r.Source)
	p.field("Writes wait", r.WaitReason)
	p.field("Read port", portText(r.ReadAddr, r.ReadConnections))
	p.field("Reads go to", r.Readers)
	if r.Waiting > 0 {
		p.field("Clients waiting", r.Waiting)
	}
	p.field("Last error", r.LastError)
}

func portText(addr string, connections int) string {
	if addr == "" {
		return "closed"
	}
	return fmt.Sprintf("%s, %d connected", addr, connections)
}

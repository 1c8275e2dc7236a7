package client

import (
	"fmt"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// ExecBatch sends statements that return no rows in one packet. The server runs them up to the
// first that fails, even if the connection is lost meanwhile. Timeout bounds them all together.
// The session accepts several statements in one from then on.
func (c *Conn) ExecBatch(statements ...string) error {
	if err := c.execBatch(statements); err != nil {
		return fmt.Errorf("%s: %w", c.addr, err)
	}
	return nil
}

func (c *Conn) execBatch(statements []string) error {
	if err := c.socket.SetDeadline(time.Now().Add(c.Timeout)); err != nil {
		return err
	}
	c.client.ResetSequence()
	// The first four bytes are room for the packet's header.
	if err := c.client.WritePacket([]byte{0, 0, 0, 0, mysql.COM_SET_OPTION, mysql.MYSQL_OPTION_MULTI_STATEMENTS_ON, 0}); err != nil {
		return err
	}
	if reply, err := c.client.ReadPacket(); err != nil {
		return err
	} else if len(reply) > 0 && reply[0] == mysql.ERR_HEADER {
		return c.client.HandleErrorPacket(reply)
	}
	_, err := c.client.Execute(strings.Join(statements, "; "))
	for i := 1; i < len(statements) && err == nil; i++ {
		_, err = c.client.ReadOKPacket()
	}
	return err
}

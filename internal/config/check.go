package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"binraft/internal/address"
)

const minHeartbeatsPerElection = 5

// fillDerived sets the defaults that depend on other settings.
func (c *Config) fillDerived() {
	c.ListenAdmin = cmp.Or(c.ListenAdmin, addrOf(c.AdminURL))
	c.ListenPeer = cmp.Or(c.ListenPeer, addrOf(c.PeerURL))
	c.ListenMySQL = cmp.Or(c.ListenMySQL, c.MySQLAddr)
	if c.MySQLAddr == defaultMySQLAddr && !address.IsLoopback(c.ListenMySQL) {
		c.MySQLAddr = c.ListenMySQL
	}
	if address.IsWildcard(c.MySQLAddr) {
		host, _, _ := net.SplitHostPort(addrOf(c.AdminURL))
		_, port, _ := net.SplitHostPort(c.MySQLAddr)
		c.MySQLAddr = net.JoinHostPort(host, port)
	}
	if c.Join != "" {
		c.InitialCluster = nil
	} else if c.InitialCluster == nil {
		c.InitialCluster = []Peer{{Name: c.Name, URL: c.PeerURL}}
	}
	if c.TLSMySQLCert == "" && c.TLSMySQLKey == "" {
		c.TLSMySQLCert, c.TLSMySQLKey = c.TLSCert, c.TLSKey
	}
}

// addrOf returns the host:port of a canonical URL.
func addrOf(url string) string {
	_, addr, _ := strings.Cut(url, "://")
	return addr
}

// check refuses settings that are each valid but do not fit together.
func (c *Config) check() error {
	if c.ElectionTimeout < minHeartbeatsPerElection*c.HeartbeatInterval {
		return fmt.Errorf("--election-timeout is %v: want at least %d times --heartbeat-interval, which is %v",
			c.ElectionTimeout, minHeartbeatsPerElection, c.HeartbeatInterval)
	}
	return cmp.Or(c.checkReadToken(), c.checkListeners(), c.checkMetricsAddr(), c.checkOptionalPorts(), c.checkTLS())
}

func (c *Config) checkReadToken() error {
	switch {
	case c.ReadToken != "" && c.Token == "":
		return errors.New("--read-token needs --token: without that, every caller may change the cluster")
	case c.ReadToken != "" && slices.Contains(c.Tokens, c.ReadToken):
		return errors.New("--read-token is the same as --token: give it a secret of its own")
	}
	return nil
}

func (c *Config) checkMetricsAddr() error {
	switch addr := c.MetricsAddr; {
	case addr == "":
	case c.Token == "" && !address.IsLoopback(addr):
		return fmt.Errorf("the metrics port would listen on %s, beyond loopback: set --token, and --read-token for Prometheus", addr)
	case !strings.HasSuffix(addr, ":0") && slices.Contains([]string{c.ListenAdmin, c.ListenPeer, c.ListenMySQL}, addr):
		return fmt.Errorf("--metrics-addr is %s, where another port listens: give it its own, or leave it out, as the REST port has /metrics too", addr)
	}
	return nil
}

func (c *Config) checkOptionalPorts() error {
	taken := []string{c.ListenAdmin, c.ListenPeer, c.ListenMySQL, c.MetricsAddr}
	for _, port := range []struct{ name, addr string }{{"write", c.WriteAddr}, {"read", c.ReadAddr}, {"canal", c.CanalAddr}} {
		switch {
		case port.addr == "":
		case c.Token == "" && !address.IsLoopback(port.addr):
			return fmt.Errorf("the %s port would listen on %s, beyond loopback: set --token (or BINRAFT_TOKEN) to the same secret on every member", port.name, port.addr)
		case !strings.HasSuffix(port.addr, ":0") && slices.Contains(taken, port.addr):
			return fmt.Errorf("--%s-addr is %s, where another port listens: give it its own", port.name, port.addr)
		}
		taken = append(taken, port.addr)
	}
	return nil
}

func (c *Config) checkListeners() error {
	listeners := []struct{ port, addr string }{{"REST", c.ListenAdmin}, {"peer", c.ListenPeer}, {"MySQL", c.ListenMySQL}}
	for i, l := range listeners {
		if c.Token == "" && !address.IsLoopback(l.addr) {
			return fmt.Errorf("the %s port would listen on %s, beyond loopback: set --token (or BINRAFT_TOKEN) to the same secret on every member", l.port, l.addr)
		}
		for _, other := range listeners[:i] {
			if l.addr == other.addr && !strings.HasSuffix(l.addr, ":0") {
				return fmt.Errorf("the %s and %s ports would both listen on %s: give --admin-url, --peer-url and --mysql-addr a port each", other.port, l.port, l.addr)
			}
		}
	}
	if c.Token == "" && !address.IsLoopback(addrOf(c.AdminURL)) {
		return fmt.Errorf("--admin-url is %s, but without --token only calls to localhost or a loopback address are taken", c.AdminURL)
	}
	return nil
}

// CheckFirstStart checks the settings that matter only to an empty data directory.
func (c *Config) CheckFirstStart() error {
	if c.Join == c.AdminURL {
		return errors.New("--join names this member's own --admin-url: name a member that is already in the cluster")
	}
	if c.Join != "" {
		return nil
	}
	if c.Learner && c.InitialClusterState == StateNew {
		return errors.New("--learner needs --join: the members of a new cluster all vote")
	}
	if c.InitialClusterState == StateExisting && len(c.InitialCluster) < 2 {
		return errors.New("--initial-cluster-state existing needs the other members in --initial-cluster, or use --join")
	}
	self := slices.IndexFunc(c.InitialCluster, func(p Peer) bool { return p.Name == c.Name })
	if self < 0 {
		return fmt.Errorf("--initial-cluster lacks this member: add %s=%s, or correct --name", c.Name, c.PeerURL)
	}
	if url := c.InitialCluster[self].URL; url != c.PeerURL {
		return fmt.Errorf("--initial-cluster has %s=%s, but --peer-url is %s: make them the same", c.Name, url, c.PeerURL)
	}
	for _, p := range c.InitialCluster {
		if isHTTPS(p.URL) != isHTTPS(c.PeerURL) {
			return fmt.Errorf("--initial-cluster has %s=%s: the peer URLs must be all http or all https", p.Name, p.URL)
		}
	}
	return nil
}

func (c *Config) checkTLS() error {
	fromToken := c.Token != "" && c.TLSCert == "" && c.TLSCA == ""
	switch {
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together: give both")
	case (c.TLSMySQLCert == "") != (c.TLSMySQLKey == ""):
		return errors.New("--tls-mysql-cert and --tls-mysql-key go together: give both")
	case isHTTPS(c.PeerURL) && !fromToken && (c.TLSCert == "" || c.TLSCA == ""):
		return errors.New("an https --peer-url needs --tls-cert, --tls-key and --tls-ca, or else --token and none of them")
	case isHTTPS(c.AdminURL) && !fromToken && c.TLSCert == "":
		return errors.New("an https --admin-url needs --tls-cert and --tls-key, or else --token and no --tls-ca")
	}
	// Reading the files now fails before the data directory is touched.
	if c.TLSCert != "" {
		if _, err := withKeyPair(c.TLSCert, c.TLSKey, "--tls-cert and --tls-key"); err != nil {
			return err
		}
	}
	_, caErr := c.AdminClientTLS()
	_, mysqlErr := c.MySQLServerTLS()
	return cmp.Or(caErr, mysqlErr)
}

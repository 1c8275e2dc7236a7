package types

import "time"

// ServerRequest is the body of PUT /binlog/server/start.
type ServerRequest struct {
	Addr     string `json:"addr,omitempty"` // "" keeps the member's address
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
}

// ServerStatus describes one member's MySQL listener.
type ServerStatus struct {
	Addr string `json:"addr"`
	Progress
	Slaves []Slave `json:"slaves"`
}

// Slave is a client that reads the binlog from a member.
type Slave struct {
	ServerID       uint32    `json:"server_id"`
	ServerUUID     string    `json:"server_uuid"`
	HostName       string    `json:"host_name"`
	Port           uint16    `json:"port"`
	User           string    `json:"user"`
	ConnectTime    time.Time `json:"connect_time"`
	ConnectionID   uint32    `json:"connection_id"`
	RemoteAddr     string    `json:"remote_addr"`
	TLS            bool      `json:"tls"`
	BinlogFile     string    `json:"binlog_file"`
	BinlogPosition uint64    `json:"binlog_position"`
	LagBytes       int64     `json:"lag_bytes"`
	SentBytes      int64     `json:"sent_bytes"`
	// Job names the job whose connection this is, if any.
	Job string `json:"job"`
}

// Values of auth_plugin.
const (
	AuthCachingSHA2 = "caching_sha2_password"
	AuthNative      = "mysql_native_password"
)

// User is an account on the MySQL port of every member.
type User struct {
	Name        string `json:"name"`
	AuthPlugin  string `json:"auth_plugin"`
	Passthrough bool   `json:"passthrough"`
	Channel     string `json:"channel"`
	// Hosts are the addresses and networks that it may log in from, or empty for all.
	Hosts      []string `json:"hosts"`
	RequireTLS bool     `json:"require_tls"`
}

// UserRequest is the body of PUT /users/NAME. A nil field stays as it was.
type UserRequest struct {
	Password    *string `json:"password,omitempty"`
	AuthPlugin  *string `json:"auth_plugin,omitempty"`
	Passthrough *bool   `json:"passthrough,omitempty"`
	// Channel is that of a new account. An account never changes it.
	Channel    *string   `json:"channel,omitempty"`
	Hosts      *[]string `json:"hosts,omitempty"`
	RequireTLS *bool     `json:"require_tls,omitempty"`
}

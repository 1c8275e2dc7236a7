package types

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
}

// UserRequest is the body of PUT /users/NAME. A nil field stays as it was.
type UserRequest struct {
	Password    *string `json:"password,omitempty"`
	AuthPlugin  *string `json:"auth_plugin,omitempty"`
	Passthrough *bool   `json:"passthrough,omitempty"`
}

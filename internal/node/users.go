package node

import (
	"context"
	"maps"
	"slices"

	"binraft/api/types"
	"binraft/binlogserver"
	"binraft/internal/channel/state"
)

const maxUsers = 1000

func describeUser(settings *state.Settings, name string, user state.User) types.User {
	return types.User{Name: name, AuthPlugin: binlogserver.AuthPlugin(settings, user), Passthrough: user.Passthrough}
}

// Users lists the accounts of the MySQL port.
func (m *member) Users(context.Context) ([]types.User, error) {
	settings := m.state.Settings()
	users := []types.User{}
	for _, name := range slices.Sorted(maps.Keys(settings.Users)) {
		users = append(users, describeUser(settings, name, settings.Users[name]))
	}
	return users, nil
}

// SetUser creates or changes an account.
func (m *member) SetUser(ctx context.Context, name string, request types.UserRequest) (types.User, error) {
	return asLeader(m, func(term uint64) (types.User, error) {
		m.editing.Lock()
		defer m.editing.Unlock()
		settings := m.state.Settings()
		user, exists := settings.Users[name]
		if !exists && len(settings.Users) >= maxUsers {
			return types.User{}, types.Conflict("the cluster has %d users, which is its limit; delete some", maxUsers)
		}
		types.Override(&user.Password, request.Password)
		types.Override(&user.AuthPlugin, request.AuthPlugin)
		types.Override(&user.Passthrough, request.Passthrough)
		if user.Password == "" {
			return types.User{}, types.Invalid(`a new user needs a password: give "password", or --password or --password-file on the command line`)
		}
		return describeUser(settings, name, user), m.commit(ctx, term, state.Command{SetUser: &state.SetUser{Name: name, User: &user}})
	})
}

// DeleteUser removes an account. Each member closes its connections on applying that.
func (m *member) DeleteUser(ctx context.Context, name string) error {
	_, err := asLeader(m, func(term uint64) (struct{}, error) {
		settings := m.state.Settings()
		if _, exists := settings.Users[name]; !exists {
			return struct{}{}, types.NotFound("the cluster has no user named %q", name)
		}
		return struct{}{}, m.commit(ctx, term, state.Command{SetUser: &state.SetUser{Name: name}})
	})
	return err
}

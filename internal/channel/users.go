package channel

import (
	"context"
	"maps"
	"slices"
	"sync"

	"binraft/api/types"
	"binraft/binlogserver"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
)

const maxUsers = 1000

// Users serves the REST calls on the accounts of the MySQL port.
type Users struct {
	group *group.Group
	// editing keeps two requests that each change part of an account from undoing each other.
	editing sync.Mutex
}

func describeUser(settings *state.Settings, name string, user state.User) types.User {
	return types.User{Name: name, AuthPlugin: binlogserver.AuthPlugin(settings, user), Passthrough: user.Passthrough}
}

// Users lists the accounts of the MySQL port.
func (u *Users) Users(context.Context) ([]types.User, error) {
	settings := u.group.State.Settings()
	users := []types.User{}
	for _, name := range slices.Sorted(maps.Keys(settings.Users)) {
		users = append(users, describeUser(settings, name, settings.Users[name]))
	}
	return users, nil
}

// SetUser creates or changes an account.
func (u *Users) SetUser(ctx context.Context, name string, request types.UserRequest) (types.User, error) {
	return group.AsLeader(u.group, func(term uint64) (types.User, error) {
		u.editing.Lock()
		defer u.editing.Unlock()
		settings := u.group.State.Settings()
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
		return describeUser(settings, name, user), u.group.Execute(ctx, term, state.Command{SetUser: &state.SetUser{Name: name, User: &user}})
	})
}

// DeleteUser removes an account. Each member closes its connections on applying that.
func (u *Users) DeleteUser(ctx context.Context, name string) error {
	_, err := group.AsLeader(u.group, func(term uint64) (any, error) {
		if _, exists := u.group.State.Settings().Users[name]; !exists {
			return nil, types.NotFound("the cluster has no user named %q", name)
		}
		return nil, u.group.Execute(ctx, term, state.Command{SetUser: &state.SetUser{Name: name}})
	})
	return err
}

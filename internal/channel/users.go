package channel

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"binraft/api/types"
	"binraft/binlogserver"
	"binraft/internal/address"
	"binraft/internal/channel/group"
	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/raftnode"
)

const maxUsers = 1000

// Accounts keeps the names of accounts apart across the cluster's channels. Either call may be repeated.
type Accounts interface {
	// ChannelOf returns the channel that logins of a name reach.
	ChannelOf(account string) string
	Claim(ctx context.Context, channel, account string) error
	Release(ctx context.Context, channel, account string) error
}

// IsOwnAccount tells one of those that every channel makes for itself. See group.Group.Login.
func IsOwnAccount(name string) bool { return name == instance.User || name == instance.FailoverChannel }

// Users serves the REST calls on the accounts of the MySQL port.
type Users struct {
	group    *group.Group
	accounts Accounts
	// editing keeps two requests that each change part of an account from undoing each other.
	editing sync.Mutex
}

func (u *Users) describe(settings *state.Settings, name string, user state.User) types.User {
	described := types.User{Name: name, AuthPlugin: binlogserver.AuthPlugin(settings, user), Passthrough: user.Passthrough,
		Channel: u.group.Channel, RequireTLS: user.RequireTLS}
	for _, network := range user.Hosts {
		if network.IsSingleIP() {
			described.Hosts = append(described.Hosts, network.Addr().String())
		} else {
			described.Hosts = append(described.Hosts, network.String())
		}
	}
	return described
}

// Users lists the accounts of the MySQL port.
func (u *Users) Users(context.Context) ([]types.User, error) {
	settings := u.group.State.Settings()
	users := []types.User{}
	for _, name := range slices.Sorted(maps.Keys(settings.Users)) {
		users = append(users, u.describe(settings, name, settings.Users[name]))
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
			return types.User{}, types.Conflict("the channel has %d users, which is its limit; delete some", maxUsers)
		}
		types.Override(&user.Password, request.Password)
		types.Override(&user.AuthPlugin, request.AuthPlugin)
		types.Override(&user.Passthrough, request.Passthrough)
		if user.Password == "" {
			return types.User{}, types.Invalid(`a new user needs a password: give "password", or --password or --password-file on the command line`)
		}
		if err := u.restrict(&user, request); err != nil {
			return types.User{}, err
		}
		if base, _, dotted := strings.Cut(name, "."); dotted && !exists && IsOwnAccount(base) {
			return types.User{}, types.Invalid("names that begin with %s. belong to the cluster; choose another", base)
		} else if !IsOwnAccount(name) && (!exists || u.accounts.ChannelOf(name) != u.group.Channel) {
			if err := u.accounts.Claim(ctx, u.group.Channel, name); err != nil {
				return types.User{}, err
			}
		}
		return u.describe(settings, name, user), u.group.Execute(ctx, term, state.Command{SetUser: &state.SetUser{Name: name, User: &user}})
	})
}

func (u *Users) restrict(user *state.User, request types.UserRequest) error {
	types.Override(&user.RequireTLS, request.RequireTLS)
	if request.Hosts != nil {
		user.Hosts = nil
		for _, host := range *request.Hosts {
			network, err := address.ParseNetwork(host)
			if err != nil {
				return types.Invalid(`field "hosts": %v`, err)
			}
			user.Hosts = append(user.Hosts, network...)
		}
	}
	if !user.RequireTLS && user.Hosts == nil {
		return nil
	}
	return u.group.Status().Membership.Require(raftnode.Version4, "an account with hosts or require_tls")
}

// DeleteUser removes an account. Each member closes its connections on applying that.
func (u *Users) DeleteUser(ctx context.Context, name string) error {
	_, err := group.AsLeader(u.group, func(term uint64) (any, error) {
		u.editing.Lock()
		defer u.editing.Unlock()
		_, exists := u.group.State.Settings().Users[name]
		if exists {
			if err := u.group.Execute(ctx, term, state.Command{SetUser: &state.SetUser{Name: name}}); err != nil {
				return nil, err
			}
		}
		// A call that broke off may have left only the name behind.
		if err := u.accounts.Release(ctx, u.group.Channel, name); err != nil || exists {
			return nil, err
		}
		return nil, types.NotFound("the cluster has no user named %q", name)
	})
	return err
}

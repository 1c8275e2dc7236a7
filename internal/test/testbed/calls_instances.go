package testbed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

// TrySetInstance adds or changes an instance, or says why not.
func (c *Cluster) TrySetInstance(t testing.TB, name string, request types.InstanceRequest) error {
	t.Helper()
	_, err := Call(t, c, func(ctx context.Context, api *apiclient.Client) (types.Instance, error) {
		return api.SetInstance(ctx, name, request)
	})
	return err
}

// SetInstance adds or changes an instance.
func (c *Cluster) SetInstance(t testing.TB, name string, request types.InstanceRequest) {
	t.Helper()
	require.NoError(t, c.TrySetInstance(t, name, request))
}

// WaitForInstance waits for a description of the instance that satisfies ok, and returns it.
func (c *Cluster) WaitForInstance(t testing.TB, name, what string, ok func(types.Instance) bool) types.Instance {
	t.Helper()
	var found types.Instance
	Eventually(t, name+" "+what, func() error {
		instances := MustCall(t, c, (*apiclient.Client).Instances)
		at := slices.IndexFunc(instances, func(i types.Instance) bool { return i.Name == name })
		if at < 0 {
			return errors.New("it is no instance")
		}
		if found = instances[at]; !ok(found) {
			return fmt.Errorf("it is %+v", found)
		}
		return nil
	})
	return found
}

// SetPolicy changes the failover policy.
func (c *Cluster) SetPolicy(t testing.TB, request types.PolicyRequest) {
	t.Helper()
	_, err := Call(t, c, func(ctx context.Context, api *apiclient.Client) (types.Policy, error) {
		return api.SetPolicy(ctx, request)
	})
	require.NoError(t, err)
}

// WaitForPolicy waits for a policy that satisfies ok, and returns it.
func (c *Cluster) WaitForPolicy(t testing.TB, what string, ok func(types.Policy) bool) types.Policy {
	t.Helper()
	var policy types.Policy
	Eventually(t, "the cluster "+what, func() error {
		if policy = MustCall(t, c, (*apiclient.Client).Policy); !ok(policy) {
			return fmt.Errorf("its policy is %+v", policy)
		}
		return nil
	})
	return policy
}

// WaitUntilReady waits until the source would be replaced if it died.
func (c *Cluster) WaitUntilReady(t testing.TB) {
	t.Helper()
	c.WaitForPolicy(t, "to be ready for a failover", func(policy types.Policy) bool { return policy.Ready })
}

// Events returns the events whose ID is above after, oldest first.
func (c *Cluster) Events(t testing.TB, after uint64) []types.Event {
	t.Helper()
	events := MustCall(t, c, func(api *apiclient.Client, ctx context.Context) ([]types.Event, error) {
		return api.Events(ctx, after, 0)
	})
	slices.Reverse(events)
	return events
}

// LastEventID returns the ID of the newest event, or 0.
func (c *Cluster) LastEventID(t testing.TB) (id uint64) {
	t.Helper()
	for _, event := range c.Events(t, 0) {
		id = event.ID
	}
	return id
}

// WaitForEvent returns the first event of that kind whose ID is above after, once there is one.
func (c *Cluster) WaitForEvent(t testing.TB, after uint64, kind string) types.Event {
	t.Helper()
	var found types.Event
	Eventually(t, "the event "+kind, func() error {
		events := c.Events(t, after)
		at := slices.IndexFunc(events, func(event types.Event) bool { return event.Kind == kind })
		if at < 0 {
			return fmt.Errorf("it is not among %d others", len(events))
		}
		found = events[at]
		return nil
	})
	return found
}

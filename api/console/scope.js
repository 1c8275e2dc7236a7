// What this page shows, and to whom. It never comes to show another channel: that takes a new page.

export const defaultChannel = 'default';

export const scope = {
  // Whether the member has told the rest.
  known: false,
  // The page lists all channels.
  fleet: false,
  // The channel that it shows. It is '' in the list, and in a cluster that has only one.
  channel: '',
  // The reply of /whoami. It is null at a member that is too old for channels.
  caller: null,
};

export const channelInURL = () => new URLSearchParams(location.hash.slice(1)).get('channel') ?? '';

export const channelLink = (channel) => `#${new URLSearchParams({ channel })}`;

// Members belong to the cluster. Only the default channel lives on all of them.
export const mayChangeMembers = () =>
  (scope.channel || defaultChannel) === defaultChannel && (!scope.caller || (scope.caller.role === 'admin' && !scope.caller.channel));

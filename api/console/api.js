// Calls the member that served the page.
import { scope } from './scope.js';

const tokenKey = 'binraft-token';
const readTimeoutMillis = 10_000;

// The status that a member answers with for a moment after its removal.
export const removedStatus = 410;
// The status for a channel or a route that does not exist.
export const absentStatus = 404;

export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (value) => sessionStorage.setItem(tokenKey, value),
  forget: () => sessionStorage.removeItem(tokenKey),
};

// Its status is 0 if no answer came.
export class CallError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A header holds bytes, and the member compares those of the token's UTF-8.
const asHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text));

// A path that starts with a slash concerns the cluster, and any other the page's channel. The URL is relative, for a proxy's prefix.
function urlOf(path) {
  if (path.startsWith('/')) return path.slice(1);
  return scope.channel ? `channels/${encodeURIComponent(scope.channel)}/${path}` : path;
}

async function call(path, options, whenSilent, dataOf = async (response) => (await response.json()).data) {
  const headers = token.get() ? { Authorization: `Bearer ${asHeader(token.get())}` } : {};
  let response, refusal;
  try {
    response = await fetch(urlOf(path), { ...options, headers, cache: 'no-store' });
    if (response.ok) return await dataOf(response);
    refusal = await response.json();
  } catch {
    throw new CallError(0, whenSilent);
  }
  throw new CallError(response.status, refusal.message);
}

export const read = (path) => call(path, { signal: AbortSignal.timeout(readTimeoutMillis) }, 'This member does not answer.');

export const download = (path) => call(path, {}, 'This member did not send the whole file.', (response) => response.blob());

// Changes some settings. A form that was saved as it was has none, and makes no call.
export const put = async (path, settings) => Object.keys(settings).length > 0 && change('PUT', path, settings);

// It has no timeout, as a failover may take minutes.
export async function change(method, path, body = {}) {
  try {
    return await call(path, { method, body: JSON.stringify(body) },
      'This member did not answer, so the outcome is unknown. Check the state before you try again.');
  } catch (error) {
    if (error.status !== 403 || !token.get() || (scope.caller && scope.caller.role !== 'viewer')) throw error;
    throw new CallError(403, 'This token is read-only, so nothing was changed. Sign out, and sign in with the cluster’s full token.');
  }
}

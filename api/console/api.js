// Calls the member that served the page.

const tokenKey = 'binraft-token';
const readTimeoutMillis = 10_000;

// The status that a member answers with for a moment after its removal.
export const removedStatus = 410;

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

async function call(path, options, whenSilent, dataOf = async (response) => (await response.json()).data) {
  const headers = token.get() ? { Authorization: `Bearer ${asHeader(token.get())}` } : {};
  let response, refusal;
  try {
    response = await fetch(path, { ...options, headers, cache: 'no-store' });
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
    if (error.status !== 403 || !token.get()) throw error;
    throw new CallError(403, 'This token is read-only, so nothing was changed. Sign out, and sign in with the cluster’s full token.');
  }
}

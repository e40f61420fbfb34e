const LIMIT_MS = 15_000;

// A link may bring a token in its fragment, which the browser never sends. The tab keeps it, and the address bar does not.
// Without one, the first 401 has the browser ask for a password.
const linked = new URLSearchParams(location.hash.slice(1)).get('token');
if (linked) {
  sessionStorage.setItem('token', linked);
  history.replaceState(null, '', location.origin + location.pathname);
}
const token = sessionStorage.getItem('token');

/** Resolves to the status and the body. The status is 0 if the server did not answer. */
export async function request(path, options) {
  try {
    // Relative, for a proxy that adds a prefix; and without the password that the page's address may hold, which fetch refuses.
    const response = await fetch(new URL(path, location.origin + location.pathname), {
      ...options,
      headers: { ...options?.headers, ...(token && { authorization: `Bearer ${token}` }) },
      signal: AbortSignal.timeout(LIMIT_MS),
    });
    if (response.status === 401) sessionStorage.removeItem('token');
    return { status: response.status, body: await response.json() };
  } catch {
    return { status: 0, body: { error: 'The server does not answer.' } };
  }
}

/** Asks for `path()` again `everyMs` after each answer, while the tab is visible. Returns a function that asks at once. */
export function poll(path, everyMs, onAnswer) {
  let timer;
  let latest = 0;
  async function ask() {
    clearTimeout(timer);
    const turn = ++latest;
    const answer = await request(path());
    if (turn !== latest) return;
    // Each further 401 would bring the browser's prompt back.
    if (answer.status !== 401 && !document.hidden) timer = setTimeout(ask, everyMs);
    onAnswer(answer);
  }
  document.addEventListener('visibilitychange', () => document.hidden || ask());
  ask();
  return ask;
}

const LIMIT_MS = 15_000;

/** Resolves to the status and the body. The status is 0 if the server did not answer. */
export async function request(path, options) {
  try {
    // Relative, for a proxy that adds a prefix; and without the password that the page's address may hold, which fetch refuses.
    const response = await fetch(new URL(path, location.origin + location.pathname), {
      ...options,
      signal: AbortSignal.timeout(LIMIT_MS),
    });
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

import { expect } from 'vitest';

/** The token with every scope that `deploy` puts in its config. */
export const API_TOKEN = 'the-token-of-the-tests';

/** `fetch` with that token. */
export const ask = (url, init) => fetch(url, { ...init, headers: { authorization: `Bearer ${API_TOKEN}`, ...init?.headers } });

/** Resolves to the first scrape that matches. On a busy machine one may reach its time limit, and then lacks some gauges. */
export async function scrapeUntil(url, pattern) {
  let metrics;
  await expect.poll(async () => (metrics = await (await ask(`${url}/metrics`)).text())).toMatch(pattern);
  return metrics;
}

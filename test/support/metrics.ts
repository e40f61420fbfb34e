import { expect } from 'vitest';

/** Resolves to the first scrape that matches. On a busy machine one may reach its time limit, and then lacks some gauges. */
export async function scrapeUntil(url, pattern) {
  let metrics;
  await expect.poll(async () => (metrics = await (await fetch(`${url}/metrics`)).text())).toMatch(pattern);
  return metrics;
}

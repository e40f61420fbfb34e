const MIN_CACHE_MS = 2000;

/** A result is cached for this many times as long as the read takes, so that a costly query runs a twentieth of the time. */
const CACHE_TIME_FACTOR = 20;

/** Caches `read`. Concurrent callers share one call. A slower read is cached for longer, up to `maxAgeMs`. */
export function cachedRead<T>(read: () => Promise<T>, maxAgeMs: number): () => Promise<T> {
  let latest: Promise<T> | undefined;
  // The read's cost is the shortest of these, because a single slow read may only have waited for a busy backend.
  let recentDurationsMs = [0, 0, 0];
  const keepFor = (ms: number): void => void setTimeout(() => (latest = undefined), ms).unref();
  return () => {
    if (latest) return latest;
    const began = performance.now();
    latest = read();
    latest.then(
      () => {
        recentDurationsMs = [...recentDurationsMs.slice(1), performance.now() - began];
        keepFor(Math.min(maxAgeMs, Math.max(MIN_CACHE_MS, Math.min(...recentDurationsMs) * CACHE_TIME_FACTOR)));
      },
      () => keepFor(MIN_CACHE_MS),
    );
    return latest;
  };
}

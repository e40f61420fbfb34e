const FRESH_MS = 2000;

/** An answer is kept this many times as long as a reading takes, so that a costly query runs for a twentieth of the time. */
const REST_FACTOR = 20;

/** However many ask, `read` runs once at a time, and the slower it is the less often: but at least every `longestMs`. */
export function sharedReading<T>(read: () => Promise<T>, longestMs: number): () => Promise<T> {
  let latest: Promise<T> | undefined;
  // The quickest of the last few is its cost. One that was slow by itself may only have waited for a busy backend.
  let tookMs = [0, 0, 0];
  const keepFor = (ms: number): void => void setTimeout(() => (latest = undefined), ms).unref();
  return () => {
    if (latest) return latest;
    const began = performance.now();
    latest = read();
    latest.then(
      () => {
        tookMs = [...tookMs.slice(1), performance.now() - began];
        keepFor(Math.min(longestMs, Math.max(FRESH_MS, Math.min(...tookMs) * REST_FACTOR)));
      },
      () => keepFor(FRESH_MS),
    );
    return latest;
  };
}

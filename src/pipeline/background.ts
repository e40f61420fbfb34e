import { every } from '../core/retry.js';
import type { Services } from './services.js';
import type { Stage } from './stage.js';

/** One bounded piece of work, which is safe to repeat. It resolves to whether more may be waiting. */
export type Step = (signal: AbortSignal) => Promise<boolean>;

/** A stage that takes each step, by the name of its work, until there is no more to do, and looks again every `pollMs`. */
export function startSteps({ retryBackend, log }: Services, pollMs: number, steps: Record<string, Step>): Stage {
  const stopping = new AbortController();
  const { signal } = stopping;
  const work = Object.entries(steps).map(([what, step]) => {
    async function finish(): Promise<void> {
      while (!signal.aborted && (await step(signal)));
    }
    const stop = every(pollMs, () =>
      finish().catch((error: unknown) => log.warn({ error }, `${what} failed, and will be tried again`)),
    );
    return { what, finish, stop };
  });
  const stopPolling = (): Promise<unknown> => Promise.all(work.map(({ stop }) => stop()));
  return {
    async catchUp() {
      await stopPolling();
      for (const { what, finish } of work) await retryBackend(what, finish);
    },
    async stop() {
      stopping.abort();
      await stopPolling();
    },
  };
}

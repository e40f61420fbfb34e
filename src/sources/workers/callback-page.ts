// Works out which configured Worker a callback comes from, and writes that into the callback's raw page.
import { aliasesOf, type WorkerOptions } from '../../api/worker/options.js';
import { rawPage, type RawPage } from '../../records/page.js';
import type { LearnedHostnames } from './stored-tasks.js';

/** Returns the name of the configured Worker that `alias` refers to, or undefined if the alias is unknown or ambiguous. */
function configuredName(alias: string, workers: WorkerOptions[], learned: LearnedHostnames): string | undefined {
  const wanted = alias.toLowerCase();
  const matching = workers.filter(
    (worker) =>
      worker.kind === 'worker' && (aliasesOf(worker).includes(wanted) || learned.get(worker.name)?.toLowerCase() === wanted),
  );
  return (matching.find(({ name }) => name.toLowerCase() === wanted) ?? (matching.length === 1 ? matching[0] : undefined))?.name;
}

export interface Callback {
  /** The Worker's name from the request's path, if the path has one. */
  worker?: string;
  /** The host names that the report contains. */
  hostnames: string[];
  body: Buffer;
}

/** Builds a callback's raw page. The page records the sender, so that a replay gives the same events after the config changes. */
export function callbackPage(
  { worker, hostnames, body }: Callback,
  workers: WorkerOptions[],
  learned: LearnedHostnames,
): RawPage {
  if (worker) return rawPage('worker_report', { worker: configuredName(worker, workers, learned) ?? worker }, body);
  const names = hostnames.flatMap((hostname) => {
    const name = configuredName(hostname, workers, learned);
    return name ? [[hostname, name] as const] : [];
  });
  return rawPage('worker_report', { worker: null, names: Object.fromEntries(names) }, body);
}

// Works out which configured Worker a callback comes from, and writes that into the callback's raw page.
import { aliasesOf, type WorkerOptions } from '../../api/worker/options.js';
import { rawPage, type RawPage } from '../../records/page.js';
import type { LearnedHostnames } from './stored-tasks.js';

/** The configured Worker that `alias` means. One that would fit two means neither. */
function configuredName(alias: string, workers: WorkerOptions[], learned: LearnedHostnames): string | undefined {
  const wanted = alias.toLowerCase();
  const fitting = workers.filter(
    (worker) =>
      worker.kind === 'worker' && (aliasesOf(worker).includes(wanted) || learned.get(worker.name)?.toLowerCase() === wanted),
  );
  return (fitting.find(({ name }) => name.toLowerCase() === wanted) ?? (fitting.length === 1 ? fitting[0] : undefined))?.name;
}

export interface Callback {
  /** From the path, if it has one. */
  worker?: string;
  /** From the report. */
  hostnames: string[];
  body: Buffer;
}

/** The page says who sent it, so that it reads the same whatever becomes of the config. */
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

import { z } from 'zod';
import { aliasesOf, type WorkerOptions } from '../api/worker-options.js';
import * as option from '../core/options.js';
import { rawPage, type RawPage } from '../records/page.js';

export const callbackOptions = z
  .strictObject({
    token: option.secret.describe('What the Workers send. It opens only the callback routes.'),
    max_report_mb: option.integer(1, 500).default(128).describe('The largest report, as sent and as inflated.'),
    max_in_flight_mb: option
      .integer(1, 100_000)
      .default(512)
      .describe('Past this much in reports that are being received, more get 503.'),
  })
  .refine(
    ({ max_report_mb, max_in_flight_mb }) => max_in_flight_mb >= max_report_mb,
    'needs max_in_flight_mb to be at least max_report_mb',
  );

export type CallbackOptions = z.infer<typeof callbackOptions>;

/** The host name that each Worker gives in its task list, by its configured name. */
export type LearnedHostnames = Map<string, string>;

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

// A MISP feed of the indicators that TAXII serves.
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { Failure } from '../core/failure.js';
import { sleep } from '../core/retry.js';
import { CATCH_UP_MS, type StoreWriter } from '../intel/store/writer.js';
import { eventText, hashesText, manifest } from '../outputs/misp/documents.js';
import { sortIntoEvents, readEvents } from '../outputs/misp/events.js';
import type { Services } from '../pipeline/services.js';
import { admitToVersions } from './access.js';
import type { Readers } from './readers.js';
import { sendStream } from './streaming.js';

/** How long a request waits for new indicators to be sorted into events. The sorting goes on after it. */
const SORTING_MS = 20_000;

const EVENT_FILE = /^([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})\.json$/i;

export function mispRoutes(server: FastifyInstance, services: Services, readers: Readers, store: StoreWriter): void {
  const { config, backends, shutdown, log } = services;
  const { tlp } = config.intel;
  const stallMs = config.server.readers.stall_limit * 1000;
  let sorting: Promise<void> | undefined;

  async function catchUp(request: FastifyRequest): Promise<void> {
    await readers.answer(async (sql) => {
      admitToVersions(request, await store.state(sql));
      await store.catchUp(AbortSignal.timeout(CATCH_UP_MS), sql);
    });
    sorting ??= sortIntoEvents(backends.database, shutdown.stopping).finally(() => (sorting = undefined));
    const waiting = new AbortController();
    const late = sleep(SORTING_MS, waiting.signal).then(() => {
      throw new Failure('overloaded', 'The indicators are still being sorted into events', { remedy: 'Try again in a minute.' });
    });
    await Promise.race([sorting, late]).finally(() => waiting.abort());
  }

  const route = { config: { access: 'intel' }, preHandler: catchUp } as const;

  server.get('/v1/misp/manifest.json', route, () => readers.answer((sql) => manifest(sql, tlp)));

  server.get('/v1/misp/hashes.csv', route, ({ seesPrivate }, reply) =>
    sendStream(reply.type('text/csv'), hashesText(readers.forStream(), seesPrivate), stallMs, log),
  );

  server.get<{ Params: { file: string } }>('/v1/misp/:file', route, async ({ params, seesPrivate }, reply) => {
    const id = EVENT_FILE.exec(params.file)?.[1];
    const [event] = id ? await readers.answer((sql) => readEvents(sql, id)) : [];
    if (!event) throw new Failure('usage', 'There is no such event', { status: 404, remedy: 'manifest.json lists them.' });
    return sendStream(reply.type('application/json'), eventText(readers.forStream(), event, tlp, seesPrivate), stallMs, log);
  });
}

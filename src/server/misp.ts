// A MISP feed of the indicators that TAXII serves.
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { Failure } from '../core/failure.js';
import { sleep } from '../core/retry.js';
import { CATCH_UP_MS, type StoreWriter } from '../intel/store/writer.js';
import { eventText, hashesText, manifest } from '../outputs/misp/documents.js';
import { sortIntoEvents, readEvents, type MispEvent } from '../outputs/misp/events.js';
import type { Services } from '../pipeline/services.js';
import { admitToVersions } from './access.js';
import { answeredUnchanged, setTag, tagOf } from './entity-tags.js';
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

  /** Answers with a document that is made of these events, unless the client has it. */
  function answer(reply: FastifyReply, events: MispEvent[], send: () => unknown): unknown {
    const { url, seesPrivate } = reply.request;
    const tag = tagOf([url, seesPrivate, tlp, events.map(({ expired_at, ...event }) => event)]);
    return answeredUnchanged(reply, tag) ? reply : (setTag(reply, tag), send());
  }
  const eventsFor = ({ seesPrivate = false }: FastifyRequest, id?: string): Promise<MispEvent[]> =>
    readers.answer((sql) => readEvents(sql, seesPrivate, id));

  server.get('/v1/misp/manifest.json', route, async (request, reply) => {
    const events = await eventsFor(request);
    return answer(reply, events, () => manifest(events, tlp));
  });

  server.get('/v1/misp/hashes.csv', route, async (request, reply) =>
    answer(reply, await eventsFor(request), () =>
      sendStream(reply.type('text/csv'), hashesText(readers.forStream(), request.seesPrivate), stallMs, log),
    ),
  );

  server.get<{ Params: { file: string } }>('/v1/misp/:file', route, async (request, reply) => {
    const id = EVENT_FILE.exec(request.params.file)?.[1];
    const [event] = id ? await eventsFor(request, id) : [];
    if (!event) throw new Failure('usage', 'There is no such event', { status: 404, remedy: 'manifest.json lists them.' });
    return answer(reply, [event], () =>
      sendStream(reply.type('application/json'), eventText(readers.forStream(), event, tlp, request.seesPrivate), stallMs, log),
    );
  });
}

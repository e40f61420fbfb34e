import { finished } from 'node:stream';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { Failure } from '../core/failure.js';
import { DAY } from '../core/time.js';
import { checkNames } from '../intel/names.js';
import { CATCH_UP_MS, type StoreState, type StoreWriter } from '../intel/store/writer.js';
import { exportChanges } from '../outputs/export/changes.js';
import { exportIndicators, requestFor, Shortfall, type Text } from '../outputs/export/export.js';
import { subjectTypeOf, type ExportRequest } from '../outputs/export/filter.js';
import { markingOfChanges, surveyExport } from '../outputs/export/survey.js';
import { FORMAT_NAMES, FORMATS, type FormatName } from '../outputs/formats/index.js';
import type { Services } from '../pipeline/services.js';
import { PEER_HEADER } from '../records/relay.js';
import { admitToVersions, lacksPrivate } from './access.js';
import { answeredUnchanged, setTag, tagOf } from './entity-tags.js';
import { exportQuery } from './intel-requests.js';
import type { Readers } from './readers.js';
import { sendStream } from './streaming.js';

/**
 * What changes with the indicators and the allowances that an export may hold. Files go by the store's number, because the Workers'
 * harmless files change their stamp all the time.
 */
function stampsOf({ last_seq, type_stamps: { file, ...others } }: StoreState, { type }: ExportRequest): unknown {
  const own = type && subjectTypeOf(type);
  return own === undefined ? [last_seq, others] : own === 'file' ? last_seq : others[own];
}

/** Makes a whole list before any of it is sent, so that the headers can say what it lacks. */
async function gathered(text: Text, shortfall: Shortfall, reply: FastifyReply): Promise<Buffer[]> {
  const parts: Buffer[] = [];
  for await (const part of text) {
    if (reply.raw.destroyed) break;
    parts.push(Buffer.from(part));
  }
  const omitted = Array.from(shortfall.omitted, ([reason, count]) => `${count} (${reason})`).join(', ');
  void reply.headers({ ...(shortfall.isCut && { 'x-truncated': 'true' }), ...(omitted && { 'x-omitted': omitted }) });
  return parts;
}

export function exportRoute(server: FastifyInstance, { config, log }: Services, readers: Readers, store: StoreWriter): void {
  const { intel } = config;
  const limits = config.server.readers;
  let openExports = 0;

  function admit(reply: FastifyReply): void {
    if (openExports >= limits.exports) throw readers.refuse('busy');
    openExports++;
    finished(reply.raw, () => openExports--);
  }

  async function changes(name: FormatName, after: number, request: ExportRequest, reply: FastifyReply): Promise<Text> {
    const state = await readers.answer(async (sql) => {
      admitToVersions(reply.request, await store.state(sql));
      return store.catchUp(AbortSignal.timeout(CATCH_UP_MS), sql);
    });
    const [sql, { seesPrivate = false }] = [readers.forStream(), reply.request];
    const text = exportChanges(sql, state, name, after, request, seesPrivate);
    admit(reply);
    const tlp = await markingOfChanges(sql, state, after, request, seesPrivate);
    void reply.headers({ 'x-tlp': `TLP:${tlp}`, 'x-next-cursor': state.last_seq, 'x-more': String(state.queued_up_to !== null) });
    return text;
  }

  /** Resolves to nothing if it has answered that the client's copy is current. */
  async function everything(name: FormatName, request: ExportRequest, reply: FastifyReply): Promise<Text | Buffer[] | undefined> {
    const sql = readers.forStream();
    const state = await store.help(sql);
    // The day renews the times that some formats write, and mends a tag that was made while the clock was wrong.
    const today = Math.floor(Date.now() / 1000 / DAY);
    const tag =
      state && tagOf([name, request, reply.request.seesPrivate, intel.active_for, intel.tlp, today, stampsOf(state, request)]);
    if (tag && answeredUnchanged(reply, tag)) return undefined;
    admit(reply);
    const { tlp, untilMs } = await surveyExport(sql, request, intel);
    const shortfall = new Shortfall();
    const text = exportIndicators(sql, store, name, { ...request, announcedTlp: tlp }, intel, shortfall);
    const mayLack = request.limit ?? FORMATS[name].mayOmit?.some((type) => type === request.type);
    const parts = mayLack ? await gathered(text, shortfall, reply) : text;
    if (tag) setTag(reply, tag, untilMs);
    void reply.header('x-tlp', `TLP:${tlp}`);
    return parts;
  }

  const route = { config: { access: 'intel' } } as const;
  server.get<{ Params: { format: string } }>(
    '/v1/export/:format',
    route,
    async ({ params, query, headers, seesPrivate }, reply) => {
      const name = FORMAT_NAMES.find((known) => known === params.format);
      if (!name)
        throw new Failure('usage', 'There is no such format', { status: 404, remedy: `Choose from ${FORMAT_NAMES.join(', ')}.` });
      const { after, ...filter } = exportQuery.parse(query);
      if (filter.include_private && !seesPrivate) throw lacksPrivate('Leave out include_private.');
      if (filter.family ?? filter.actor) await readers.answer((sql) => checkNames(sql, filter));
      const request = requestFor(name, { ...filter, isForPeer: PEER_HEADER in headers });
      const parts = await (after === undefined ? everything(name, request, reply) : changes(name, after, request, reply));
      return parts ? sendStream(reply.type(FORMATS[name].mediaType), parts, limits.stall_limit * 1000, log) : reply;
    },
  );
}

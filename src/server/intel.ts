import { finished } from 'node:stream';
import type { FastifyInstance, FastifyReply } from 'fastify';
import type { ExportFilter } from '../config/export-filter.js';
import { upTo } from '../core/collections.js';
import { Failure } from '../core/failure.js';
import { nestsDeeperThan, stringifyJson } from '../core/json.js';
import { resolveTime } from '../core/time.js';
import { exportChanges } from '../outputs/export/changes.js';
import { exportIndicators } from '../outputs/export/export.js';
import { checkFamilies } from '../intel/families.js';
import { CATCH_UP_MS, type StoreWriter } from '../intel/store/writer.js';
import { listFindings } from '../intel/findings/list.js';
import { FORMAT_NAMES, FORMATS, type FormatName } from '../outputs/formats/index.js';
import { LakeHistory } from '../lake/history/history.js';
import { flaggedLater, lookUp, type LookupResult } from '../intel/lookup.js';
import type { Services } from '../pipeline/services.js';
import { PEER_HEADER } from '../records/relay.js';
import { admitToVersions, lacksPrivate } from './access.js';
import {
  exportQuery,
  findingsQuery,
  flaggedQuery,
  historyQuery,
  lookupBody,
  lookupQuery,
  MAX_BODY_BYTES,
} from './intel-requests.js';
import { openApiDocument } from './openapi.js';
import type { Readers } from './readers.js';
import { sendStream } from './streaming.js';

const MAX_BODY_DEPTH = 20;

function parseBody(text: string): unknown {
  try {
    const body: unknown = JSON.parse(text);
    if (!nestsDeeperThan(body, MAX_BODY_DEPTH)) return body;
  } catch {
    // The parser's message would quote the body.
  }
  throw new Failure('usage', 'The body is not JSON, or nests too deep', { remedy: 'Send {"indicators": […]}.' });
}

export function intelRoutes(server: FastifyInstance, services: Services, readers: Readers, store: StoreWriter): void {
  const { config, log } = services;
  const { intel } = config;
  const limits = config.server.readers;
  const route = { config: { access: 'intel' } } as const;
  const past = new LakeHistory(services, services.catalog.kinds);
  const privateRoute = { config: { access: 'intel', isPrivate: true } } as const;
  const lookUpAll = (values: unknown[], seesPrivate = false, history = false): Promise<LookupResult[]> =>
    readers.answer((sql) =>
      lookUp(sql, values, { active_for: intel.active_for, private: seesPrivate, history: history ? past.open(sql) : undefined }),
    );

  server.get('/v1/openapi.json', { config: { access: ['intel', 'usage'], worksWhileBehind: true } }, openApiDocument);

  server.get('/v1/lookup', route, async ({ query, seesPrivate }, reply) => {
    const { q, history } = lookupQuery.parse(query);
    const [result] = await lookUpAll([q], seesPrivate, history);
    return reply.code(result?.error ? 400 : 200).send(result);
  });

  // This route has its own Fastify scope, which reads any body as JSON, because curl labels bodies as forms by default.
  void server.register((scope, _, done) => {
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', { parseAs: 'string', bodyLimit: MAX_BODY_BYTES }, (_request, text, parsed) =>
      parsed(null, text),
    );
    scope.post<{ Body?: string }>('/v1/lookup', route, async ({ body = '', query, seesPrivate }) => {
      const { indicators, history = historyQuery.parse(query).history } = lookupBody.parse(parseBody(body));
      return { results: await lookUpAll(indicators, seesPrivate, history) };
    });
    done();
  });

  async function changesOf(
    name: FormatName,
    after: number,
    filter: ExportFilter,
    reply: FastifyReply,
  ): Promise<AsyncIterable<string>> {
    const state = await readers.answer(async (sql) => {
      admitToVersions(reply.request, await store.state(sql));
      return store.catchUp(AbortSignal.timeout(CATCH_UP_MS), sql);
    });
    const text = exportChanges(readers.forStream(), state, name, after, filter, reply.request.seesPrivate ?? false);
    void reply.headers({ 'x-next-cursor': state.last_seq, 'x-more': String(state.queued_up_to !== null) });
    return text;
  }

  let openExports = 0;
  server.get<{ Params: { format: string } }>('/v1/export/:format', route, async (request, reply) => {
    const { params, query, headers, seesPrivate } = request;
    const name = FORMAT_NAMES.find((known) => known === params.format);
    if (!name)
      throw new Failure('usage', 'There is no such format', { status: 404, remedy: `Choose from ${FORMAT_NAMES.join(', ')}.` });
    const { after, ...filter } = { ...exportQuery.parse(query), isForPeer: PEER_HEADER in headers };
    if (filter.include_private && !seesPrivate) throw lacksPrivate('Leave out include_private.');
    if (filter.family) await readers.answer((sql) => checkFamilies(sql, filter));
    const parts =
      after === undefined
        ? exportIndicators(readers.forStream(), store, name, filter, intel)
        : await changesOf(name, after, filter, reply);
    if (openExports >= limits.exports) throw readers.refuse('busy');
    openExports++;
    finished(reply.raw, () => openExports--);
    void reply.type(FORMATS[name].mediaType).header('x-tlp', `TLP:${intel.tlp}`);
    return sendStream(reply, parts, limits.stall_limit * 1000, log);
  });

  server.get('/v1/findings', privateRoute, async ({ query }, reply) => {
    const { after = 0, limit } = findingsQuery.parse(query);
    const list = await readers.answer((sql) => upTo(limit, (most) => listFindings(sql, after, most)));
    return reply.type('application/json').send(stringifyJson(list));
  });

  server.get('/v1/flagged-later', privateRoute, async ({ query }, reply) => {
    const { since = { at: 0 }, limit } = flaggedQuery.parse(query);
    const from = resolveTime(since, Date.now() / 1000);
    const list = await readers.answer((sql) => upTo(limit, (most) => flaggedLater(sql, from, most)));
    return reply.type('application/json').send(stringifyJson(list));
  });
}

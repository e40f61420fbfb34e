import { fastify } from 'fastify';
import { describe, Failure } from '../core/failure.js';
import type { FeedWriter } from '../intel/feed-writer.js';
import { Stalls } from '../monitoring/stalls.js';
import { readStatus } from '../monitoring/status.js';
import type { Services } from '../pipeline/services.js';
import { guard } from './access.js';
import { billingRoutes } from './billing.js';
import { cachedRead } from './cached-read.js';
import { callbackRoutes } from './callbacks.js';
import { consoleRoutes } from './console.js';
import { explainError } from './errors.js';
import { healthRoutes } from './health.js';
import { icebergRoutes } from './iceberg.js';
import { intelRoutes } from './intel.js';
import { metricsRoute } from './metrics.js';
import { mispRoutes } from './misp.js';
import { openReaders, readingThrough } from './readers.js';
import { taxiiRoutes } from './taxii.js';

export interface Server {
  url: string;
  close(): Promise<void>;
}

const CLOSE_LIMIT_MS = 10_000;
const RETRY_AFTER_SECONDS = 5;

/** The longest time for which a judgement of health is kept. */
const HEALTH_MS = 15_000;

/** `isStarted` tells whether the pipeline has started. The server listens before that, so that it can take callbacks in an outage. */
export async function startServer(services: Services, feed: FeedWriter, isStarted: () => boolean): Promise<Server> {
  const { config } = services;
  const server = fastify({ requestTimeout: 300_000, routerOptions: { ignoreTrailingSlash: true, maxParamLength: 1000 } });
  server.addHook('onRequest', guard(config));
  server.addHook('onSend', (_, reply, payload, next) => {
    if (reply.statusCode === 503) void reply.header('retry-after', RETRY_AFTER_SECONDS);
    next(null, payload);
  });
  server.setNotFoundHandler((_, reply) => reply.code(404).send({ error: 'There is no such route.' }));
  server.setErrorHandler((error, _, reply) => {
    const { status, message } = explainError(error, services.log);
    return reply.code(status).type('application/json').send({ error: message });
  });
  healthRoutes(server, services, isStarted);
  const { readers, scrapers } = openReaders(services);
  intelRoutes(server, services, readers, feed);
  if (config.intel.taxii) for (const addRoutes of [taxiiRoutes, mispRoutes]) addRoutes(server, services, readers, feed);
  billingRoutes(server, services, readers);
  if (config.lake.tables) icebergRoutes(server, services);
  const stalls = new Stalls(services.sources.polled);
  const monitored = readingThrough(scrapers.database, services);
  const health = cachedRead(() => readStatus(monitored, stalls), HEALTH_MS);
  metricsRoute(server, monitored, stalls, health);
  consoleRoutes(server, readingThrough(readers.database, services), stalls, health);
  callbackRoutes(server, services);
  const url = await server.listen(config.server.listen).catch((error: unknown) => {
    throw new Failure('refused', `The server cannot start: ${describe(error)}`, {
      remedy: 'Choose another address in server.listen.',
    });
  });
  async function close(): Promise<void> {
    // Fastify's `close` alone would wait for ever on a stalled upload, and for a minute on a connection that becomes idle.
    const began = performance.now();
    const closeConnections = setInterval(
      () => server.server[performance.now() - began < CLOSE_LIMIT_MS ? 'closeIdleConnections' : 'closeAllConnections'](),
      100,
    );
    await server.close().finally(() => clearInterval(closeConnections));
  }
  return { url, close };
}

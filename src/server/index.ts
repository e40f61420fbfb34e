import { fastify } from 'fastify';
import { describe, Failure } from '../core/failure.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { Stalls } from '../pipeline/stalls.js';
import { guard } from './access.js';
import { callbackRoutes } from './callbacks.js';
import { consoleRoutes } from './console.js';
import { explainError } from './errors.js';
import { healthRoutes } from './health.js';
import { intelRoutes } from './intel.js';
import { metricsRoute } from './metrics.js';
import { taxiiRoutes } from './taxii.js';

export interface Server {
  url: string;
  close(): Promise<void>;
}

const CLOSE_LIMIT_MS = 10_000;

export async function startServer(pipeline: Pipeline): Promise<Server> {
  const { config } = pipeline;
  const server = fastify({ requestTimeout: 300_000, routerOptions: { ignoreTrailingSlash: true, maxParamLength: 1000 } });
  server.addHook('onRequest', guard(config));
  server.setNotFoundHandler((_, reply) => reply.code(404).send({ error: 'There is no such route.' }));
  server.setErrorHandler((error, _, reply) => {
    const { status, message } = explainError(error, pipeline.log);
    return reply.code(status).type('application/json').send({ error: message });
  });
  healthRoutes(server, pipeline);
  intelRoutes(server, pipeline);
  if (config.intel.taxii) taxiiRoutes(server, pipeline);
  const stalls = new Stalls(pipeline.sources.sources);
  metricsRoute(server, pipeline, stalls);
  consoleRoutes(server, pipeline, stalls);
  if (config.sources.worker_callback) callbackRoutes(server, pipeline, config.sources.worker_callback);
  const url = await server.listen(config.server.listen).catch((error: unknown) => {
    throw new Failure('refused', `The server cannot start: ${describe(error)}`, {
      remedy: 'Choose another address in server.listen.',
    });
  });
  async function close(): Promise<void> {
    // By itself it would wait for ever on a stalled upload, and for a minute on a connection that falls idle.
    const began = performance.now();
    const cut = setInterval(
      () => server.server[performance.now() - began < CLOSE_LIMIT_MS ? 'closeIdleConnections' : 'closeAllConnections'](),
      100,
    );
    await server.close().finally(() => clearInterval(cut));
  }
  return { url, close };
}

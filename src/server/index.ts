import { fastify } from 'fastify';
import { describe, Failure } from '../core/failure.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { guard } from './access.js';
import { callbackRoutes } from './callbacks.js';
import { healthRoutes } from './health.js';
import { metricsRoute } from './metrics.js';

export interface Server {
  url: string;
  close(): Promise<void>;
}

export async function startServer(pipeline: Pipeline): Promise<Server> {
  const { config } = pipeline;
  const server = fastify({ requestTimeout: 300_000, routerOptions: { ignoreTrailingSlash: true, maxParamLength: 1000 } });
  server.addHook('onRequest', guard(config));
  server.setNotFoundHandler((_, reply) => reply.code(404).send({ error: 'There is no such route.' }));
  healthRoutes(server, pipeline);
  metricsRoute(server, pipeline);
  if (config.sources.worker_callback) callbackRoutes(server, pipeline, config.sources.worker_callback);
  const url = await server.listen(config.server.listen).catch((error: unknown) => {
    throw new Failure('refused', `The server cannot start: ${describe(error)}`, {
      remedy: 'Choose another address in server.listen.',
    });
  });
  return { url, close: () => server.close() };
}

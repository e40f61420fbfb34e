import { CATALOG } from '../../src/config/catalog.js';
import { configSchema } from '../../src/config/schema.js';
import { prepareBackends } from '../../src/pipeline/prepare.js';
import { closeServices, openServices } from '../../src/pipeline/services.js';
import { silentLog } from './backends.js';

/** Archives and publishes raw pages, as a source would. The next run stores them, and a replay restores them. */
export function publishPages({ config, withBackends }, ...pages) {
  return withBackends(async (backends) => {
    const services = openServices({ config: configSchema.parse(config), catalog: CATALOG, backends, log: silentLog, once: true });
    await prepareBackends(services);
    await services.publisher.publish({ source: 'test', stream: 'test', pages }).finally(() => closeServices(services));
  });
}

// A broken build: the runner does not wait for a page to be published, and so saves its checkpoint first.
import { override } from './override.js';

await override('pipeline/publishing/publisher.js', 'Publisher', 'publish', async (publish, ...args) => {
  setImmediate(() => publish(...args).catch(() => undefined));
  return 0;
});

// The Postgres sink alone, as a consumer group of its own. It prints the seconds that it took to drain the topics.
import { randomUUID } from 'node:crypto';
import { loadConfig } from '../../dist/config/index.js';
import { createLog } from '../../dist/core/log.js';
import { sleep } from '../../dist/core/retry.js';
import { openBackends } from '../../dist/pipeline/backends.js';
import { Drain } from '../../dist/pipeline/drain.js';
import { Pipeline } from '../../dist/pipeline/pipeline.js';
import { SINKS } from '../../dist/pipeline/sinks.js';

const config = loadConfig(process.argv[2]);
const log = createLog('warn');
const backends = await openBackends(config, log);
const { shared } = new Pipeline(config, backends, log, { roles: [], once: true });
const sink = Object.assign(SINKS.postgres(backends, config), { name: randomUUID() });
const topic = backends.qualify({ name: 'detections' });

const began = performance.now();
const drain = new Drain(sink, shared);
while ((await backends.topics.lag(backends.qualify(sink), [topic]))[topic] > 0) await sleep(100);
console.log((performance.now() - began) / 1000);
await drain.stop();
await backends.close();
